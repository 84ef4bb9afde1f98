"""The commands for many images: learn, batch and sample."""

from contextlib import closing
from pathlib import Path

from click import IntRange, argument, command, option
from click.exceptions import Exit

from ..core.errors import InputError
from . import options as opt


@command()
@option(
    "--masks",
    type=opt.PATH,
    multiple=True,
    required=True,
    metavar="FILE...",
    help="One or more examples.",
)
@option("--output", "-o", type=opt.PATH, required=True, help="The template file, NAME.shapefit.")
@option(
    "--images",
    type=opt.PATH,
    multiple=True,
    metavar="FILE...",
    help="Their images, by name or in order, to learn appearance too.",
)
@option("--template", type=opt.PATH, help=f"The shape to start from. {opt.TEMPLATE}")
@option("--start", type=opt.PATH, help="A learnt template, whose examples these join.")
@option("--modes", type=int, help="How many modes of variation to keep.")
@opt.overwrite
def learn(
    masks: tuple[Path, ...],
    output: Path,
    images: tuple[Path, ...],
    template: Path | None,
    start: Path | None,
    modes: int | None,
    overwrite: bool,
) -> None:
    """Learn a template and its modes from labelled examples."""
    from ..io.formats import suffix
    from ..workflows import pipeline
    from ..workflows.examples import from_files, learn_steps
    from ..workflows.outputs import check_outputs

    check_outputs([output], [*masks, *images, template, start], overwrite)
    if suffix(output):
        raise InputError(f"{output} would pass for an image: end a template's name in .shapefit")
    examples = from_files(masks, images)
    ndim = len(examples[0].spacing)
    shape, earlier = (pipeline.load_template(it, ndim) if it else None for it in (template, start))
    with opt.progress(1) as show:
        for step in learn_steps(examples, template=shape, start=earlier, modes=modes):
            show(step.fraction, step.stage)
    for note in step.notes:
        opt.warn(note)
    step.template.save(output)
    shares = step.template.variance_explained
    explained = f"{len(shares)} modes explain {sum(shares):.0%} of the variance in shape"
    print(f"{output}: {explained if len(shares) else 'a shape without modes'}")


@command()
@argument("cases", type=opt.PATH)
@option("--output", "-o", type=opt.PATH, required=True, help="The folder for the results.")
@option("--template", type=opt.PATH, help=f"{opt.TEMPLATE} Without it, grow.")
@option(
    "--examples",
    type=opt.PATH,
    help="A template file whose objects to find, all of them, without seeds.",
)
@opt.threshold
@option(
    "--seeds", type=opt.PATH, help="The folder of seed files, if they are not beside the images."
)
@option("--pattern", default="*", help="Which files are images, such as '*/t2.nii.gz'.")
@option("--format", "mask_format", help="The masks' suffix; by default it suits each image.")
@opt.each
@opt.propagate
@opt.stiffness
@opt.mirror
@opt.axes
@opt.spacing
@opt.resample
@option("--workers", type=IntRange(0), help="Local processes; one per core by default, 0 for none.")
@option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster instead.")
@option("--overwrite", is_flag=True, help="Redo finished cases; corrected masks move to replaced/.")
@option("--redo-outdated", is_flag=True, help="Redo what another release fitted, unless corrected.")
def batch(
    cases: Path,
    output: Path,
    template: Path | None,
    examples: Path | None,
    threshold: float | None,
    seeds: Path | None,
    pattern: str,
    mask_format: str | None,
    each: bool,
    propagate: bool,
    stiffness: float,
    mirror: bool,
    axes: str | None,
    spacing: str | None,
    resample: bool,
    workers: int | None,
    scheduler: str | None,
    overwrite: bool,
    redo_outdated: bool,
) -> None:
    """Segment many cases. Run it again to resume, or to measure corrected masks.

    CASES: A folder of images, or a CSV table with a column 'image'.
    """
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


@command()
@argument("folder", type=opt.PATH)
@option("--count", type=IntRange(1, 1000), default=24, help="How many cases.")
def sample(folder: Path, count: int) -> None:
    """Write a generated study to try the commands on.

    FOLDER: A new folder.
    """
    if folder.exists():
        raise InputError(f"{folder} exists: name a new folder")
    from ..workflows import samples

    samples.write_study(folder, samples.population(count))
    print(f"{folder}: {count} cases in images, seeds and masks")
