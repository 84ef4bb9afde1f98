"""The commands for many images: learn, batch and sample."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..core.errors import InputError
from . import options as opt


def learn(
    masks: Annotated[list[Path], Option(metavar="FILE...", help="One or more examples.")],
    output: Annotated[Path, Option("--output", "-o", help="The template file, NAME.shapefit.")],
    images: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Their images in the same order, to learn appearance too."),
    ] = None,
    template: Annotated[
        Path | None, Option(help=f"The shape to start from. {opt.TEMPLATE}")
    ] = None,
    start: Annotated[
        Path | None, Option(help="A learnt template, whose examples these join.")
    ] = None,
    modes: Annotated[int | None, Option(help="How many modes of variation to keep.")] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Learn a template and its modes from labelled examples."""
    from ..io.formats import suffix
    from ..workflows import pipeline
    from ..workflows.examples import from_files, learn_steps
    from ..workflows.outputs import check_outputs

    check_outputs([output], [*masks, *(images or []), template, start], overwrite)
    if suffix(output):
        raise InputError(f"{output} would pass for an image: end a template's name in .shapefit")
    examples = from_files(masks, images or [])
    ndim = len(examples[0].spacing)
    shape, earlier = (pipeline.load_template(it, ndim) if it else None for it in (template, start))
    with opt.progress(1) as show:
        for step in learn_steps(examples, template=shape, start=earlier, modes=modes):
            show(step.fraction, step.stage)
    for note in step.notes:
        opt.warn(note)
    step.template.save(output)
    shares = step.template.variance_explained
    print(f"{output}: {len(shares)} modes explain {sum(shares):.0%} of the variance in shape")


def batch(
    cases: Annotated[
        Path,
        Argument(metavar="CASES", help="A folder of images, or a CSV table with a column 'image'."),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the results.")],
    template: Annotated[Path | None, Option(help=f"{opt.TEMPLATE} Without it, grow.")] = None,
    examples: Annotated[
        Path | None,
        Option(help="A template file whose objects to find, all of them, without seeds."),
    ] = None,
    threshold: opt.Threshold = None,
    seeds: Annotated[
        Path | None, Option(help="The folder of seed files, if they are not beside the images.")
    ] = None,
    pattern: Annotated[str, Option(help="Which files are images, such as '*/t2.nii.gz'.")] = "*",
    mask_format: Annotated[
        str | None, Option("--format", help="The masks' suffix; by default it suits each image.")
    ] = None,
    each: opt.Each = False,
    propagate: opt.Propagate = False,
    stiffness: opt.Stiffness = 1.0,
    mirror: opt.Mirror = False,
    axes: opt.Axes = None,
    spacing: opt.Spacing = None,
    resample: opt.Resample = False,
    workers: Annotated[
        int | None, Option(min=0, help="Local processes; one per core by default, 0 for none.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use this Dask cluster instead.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Redo finished cases; corrected masks move to replaced/.")
    ] = False,
    redo_outdated: Annotated[
        bool, Option("--redo-outdated", help="Redo what another release fitted, unless corrected.")
    ] = False,
) -> None:
    """Segment many cases. Run it again to resume, or to measure corrected masks."""
    from ..batch import Settings, find_cases, run_batch
    from ..batch.layout import CASES, REPLACED, SHEET
    from ..batch.report import left_out

    found = find_cases(cases, pattern, seeds, output)
    settings = Settings(
        template,
        stiffness,
        mirror,
        each,
        propagate,
        axes,
        spacing,
        mask_format,
        resample,
        examples,
        threshold,
    )
    running = run_batch(
        found,
        output,
        settings,
        workers=workers,
        scheduler=scheduler,
        overwrite=overwrite,
        redo_outdated=redo_outdated,
    )
    outcomes, replaced_before = [], set((output / REPLACED).glob("*"))
    with closing(running), opt.progress(len(found)) as show:
        for done, outcome in enumerate(running, 1):
            show(done, f"{done}/{len(found)} {outcome.name}: {outcome.status}")
            outcomes.append(outcome)
    failures = sorted(f"{name}: {error}" for name, _, error in outcomes if error)
    for failure in failures:
        opt.warn(failure)
    if outdated := sorted(name for name, status, _ in outcomes if status == "outdated"):
        opt.warn(
            f"another release or other weights fitted {opt.listed(outdated)}: give --redo-outdated "
            "to fit them again, which leaves corrected masks alone"
        )
    if others := left_out(output, [case.name for case in found]):
        opt.warn(f"not among these cases, so left out of the measurements: {opt.listed(others)}")
    if replaced := set((output / REPLACED).glob("*")) - replaced_before:
        opt.warn(f"{len(replaced)} corrected or foreign mask(s) moved to {output / REPLACED}")
    done = len(found) - len(failures)
    print(f"{done} of {len(found)} cases done: see {output / CASES} and {output / SHEET}")
    if failures:
        raise Exit(1)


def sample(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A new folder.")],
    count: Annotated[int, Option(min=1, max=1000, help="How many cases.")] = 24,
) -> None:
    """Write a generated study to try the commands on."""
    if folder.exists():
        raise InputError(f"{folder} exists: name a new folder")
    from ..workflows import samples

    samples.write_study(folder, samples.population(count))
    print(f"{folder}: {count} cases in images, seeds and masks")
