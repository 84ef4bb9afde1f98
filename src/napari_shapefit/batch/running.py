"""Spreading cases over processes or a cluster."""

import logging
import os
import shutil
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from ..core.errors import InputError
from ..io.formats import suffix
from ..io.units import parsed_spacing
from ..workflows.outputs import protect_inputs
from ..workflows.pipeline import load_template
from . import layout, report
from .cases import Case, check_names
from .worker import Outcome, Settings, failure, run_case

# With a worker on every core, Dask's watching of itself takes time from the cases.
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def run_batch(
    cases: Sequence[Case],
    output: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    redo_outdated: bool = False,
) -> Generator[Outcome]:
    """Segment many cases into a folder, or resume doing so.

    The tables and the contact sheet are written once the last outcome has been taken.

    Parameters
    ----------
    cases : sequence of Case
        As `find_cases` gives them.
    output : path
        The folder for the results. No input is ever replaced.
    settings : Settings, optional
        What is done to every case. By default its seeds are grown.
    workers : int, optional
        Local processes, each on one core. By default as many as there are cores; with 0 the cases
        run in this process.
    scheduler : str, optional
        The address of a Dask cluster to use instead. Its workers must see the same files.
    overwrite : bool, optional
        Redo the cases that an earlier run has finished. A mask that was corrected by hand moves
        to the folder `replaced`.
    redo_outdated : bool, optional
        Redo the cases that another release or other weights fitted, unless they were corrected.

    Yields
    ------
    Outcome
        One for each case, as it finishes. A case that fails does not stop the others.

    Raises
    ------
    InputError
        If the settings cannot be used, or a result would replace an input.
    """
    output = Path(output).absolute()
    check_names(list(cases))
    settings = _checked(settings or Settings(), cases)
    _prepare(output, cases, settings, overwrite)
    run = partial(
        run_case, output=output, settings=settings, overwrite=overwrite, redo_outdated=redo_outdated
    )
    serial = workers == 0 and scheduler is None
    outcomes = []
    for outcome in map(run, cases) if serial else _on_dask(run, cases, workers, scheduler):
        outcomes.append(outcome)
        yield outcome
    for part in (layout.MASKS, layout.RECORDS):
        for leftover in (output / part).glob(f"{layout.DRAFTS}*"):  # of killed workers
            shutil.rmtree(leftover, ignore_errors=True)
    report.write(output, sorted(outcomes), by_label=settings.template is not None)


def _prepare(output: Path, cases: Sequence[Case], settings: Settings, overwrite: bool) -> None:
    """Make the folders, unless the results would replace an input or someone else's tables."""
    inputs = [path for case in cases for path in (*case.images, case.seeds, case.table)]
    summaries = layout.summaries(output)
    results = layout.case_files(output, (case.name for case in cases))
    protect_inputs([*summaries, *results], [*inputs, settings.template, settings.examples])
    if not overwrite and not layout.holds_batch(output):
        for path in filter(Path.exists, summaries):
            raise InputError(f"{path} exists: name another folder for the results")
    try:
        for part in (layout.MASKS, layout.RECORDS):
            (output / part).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {output}: {error.strerror}") from error


def _checked(settings: Settings, cases: Sequence[Case]) -> Settings:
    """Refuse at once what would make every case fail."""
    if settings.spacing is not None:
        parsed_spacing(settings.spacing)
    if settings.mask_format is not None:
        settings = replace(settings, mask_format="." + settings.mask_format.lower().lstrip("."))
        if settings.mask_format not in layout.MASK_FORMATS:
            raise InputError(f"the masks' format must be one of {', '.join(layout.MASK_FORMATS)}")
    if settings.examples is not None:
        if settings.template is not None:
            raise InputError("give --template to deform one object or --examples to find all")
        if suffix(settings.examples) or not load_template(settings.examples, 2).profile:
            raise InputError(
                f"{settings.examples} does not tell how objects look in other images: give a "
                "template from `shapefit find --save-template` or `shapefit learn --images`"
            )
        return replace(settings, examples=Path(settings.examples).absolute())
    if settings.template is None:
        if not any(case.seeds for case in cases):
            raise InputError(
                "no case has a seeds file: put NAME.csv beside each image, name their folder "
                "with --seeds, or give --template or --examples"
            )
        return settings

    loaded = load_template(settings.template, 2)
    if loaded.profile and not (loaded.has_appearance or any(case.seeds for case in cases)):
        # It came from finding, and could not be deformed without seeds.
        return _checked(replace(settings, template=None, examples=settings.template), cases)
    template = Path(settings.template)
    return replace(settings, template=template.absolute() if template.exists() else template)


def _on_dask(
    run: Callable[[Case], Outcome],
    cases: Sequence[Case],
    workers: int | None,
    scheduler: str | None,
) -> Iterator[Outcome]:
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, KilledWorker, LocalCluster, as_completed

    local = scheduler is None
    with ExitStack() as stack:
        if local:
            stack.enter_context(dask.config.set(_QUIET))
            cluster = LocalCluster(
                n_workers=min(workers or CPU_COUNT, len(cases)),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.CRITICAL,
                env={"NUMBA_NUM_THREADS": "1"},
                memory_limit=0,  # one large case may have all the memory that is free
            )
            scheduler = stack.enter_context(cluster).scheduler_address
        try:
            # Not the default client: a lazy image is read where it is needed.
            client = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from error
        if local:  # Ctrl+C reaches the workers too, but it is for this process to stop them
            client.run(_ignore_interrupts)

        # No case waits in a worker's queue, so one that kills its worker takes no other with it.
        waiting = iter(cases)
        running: dict[object, str] = {}
        finished = as_completed(loop=client.loop)
        while True:
            free = max(sum(client.nthreads().values()), 1) - len(running)
            for case in islice(waiting, max(free, 0)):
                future = client.submit(_run_in_worker, run, case, pure=False)
                running[future] = case.name
                finished.add(future)
            if not running:
                return
            future = next(finished)
            name = running.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                yield Outcome(name, "failed", "its worker died each time: is memory short?")
            except Exception as error:
                yield failure(name, error)


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run_in_worker(run: Callable[[Case], Outcome], case: Case) -> Outcome:
    """Run a case in a worker, without sending the chunks of a lazy image round the cluster."""
    import dask

    with dask.config.set(scheduler="synchronous"):
        return run(case)
