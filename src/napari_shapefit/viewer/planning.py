"""From what the viewer shows to the jobs that bring the labels in line with it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..analysis.propagation import propagate
from ..core import boxes
from ..core.errors import InputError
from ..core.fit import Fit
from ..editing.frames import Frame
from ..editing.state import Clicks
from . import guides, masks
from .chunked import Chunked, viewable
from .job import Aim, Job
from .session import Session
from .settings import Method, template_of


def changed_objects(session: Session, old: Clicks, new: Clicks) -> dict[Frame, list[int]]:
    """The objects, by frame, whose seeds differ. Seeds outside the image do not count."""
    found: dict[Frame, set[int]] = {}
    rows = np.array(sorted(old.marks ^ new.marks)).reshape(-1, session.labels.ndim + 2)
    spatial = session.spatial
    for row in rows[boxes.contains(boxes.whole(session.axes.shape), rows[:, :-2])].tolist():
        found.setdefault(Frame.through(row[:-2], spatial), set()).add(row[-1])
    return {frame: sorted(numbers) for frame, numbers in found.items()}


def method_for(session: Session, frame: Frame, number: int) -> Method:
    """The chosen method for the current object and for new ones; any other keeps its own."""
    outline = session.ledger.state.outlines.get((frame, number))
    if number != session.number and outline and outline.model is not None:
        return session.settings.method_with(template_of(outline.model))
    return session.settings.method(len(frame.axes))


def together(session: Session, frame: Frame, numbers: list[int]) -> list[int]:
    """The first of `numbers`, with those that can compete with it in one fit."""
    if len(numbers) == 1 or isinstance(session.labels.data, Chunked):
        return numbers[:1]
    grown = [n for n in numbers if method_for(session, frame, n).template is None]
    return grown if numbers[0] in grown and not _rectangles(session, frame) else numbers[:1]


def plan(session: Session, frame: Frame, numbers: list[int], clicks: Clicks, aim: Aim) -> Job:
    """The job that fits the objects `numbers`, given all the seeds that there are."""
    if not viewable(session.labels.data, session.viewer.dims.ndisplay):
        raise InputError("these labels are too large for 3D display: switch to 2D, and press Fit")
    deleting = aim is Aim.DELETE
    method = Method(None) if deleting else method_for(session, frame, numbers[0])
    objects = {number: _labels(session, frame, number, method) for number in numbers}
    session.ledger.make_room(max(max(labels) for labels in objects.values()))
    options: dict[str, Any] = {}
    if method.template is not None:
        options = _probability(session, frame)
        pose = guides.pose(session.viewer, session.labels, frame)
        if pose is not None and numbers == [session.number]:
            options["pose"], aim = pose, Aim.ANEW
    return Job(
        session.view(frame),
        session.channels(frame),
        session.spacing(frame)[0],
        method,
        objects,
        clicks[clicks.of(frame, [] if deleting else numbers)],
        session.ledger.state,
        aim,
        _rectangles(session, frame),
        options,
    )


def onward(session: Session, step: int) -> tuple[list[Job], list[list[Job]]]:
    """Jobs for the objects on show, and for each of these, one per frame that lies ahead.

    Objects that the next frame has already stay as they are, but for the current one.
    """
    frame, state = session.frame, session.ledger.state
    axis = travel_axis(session)
    if axis is None:
        raise InputError("there are no further frames; for slices, tick 'This slice only'")
    at = int(session.position[axis])
    ahead = range(at + step, session.axes.shape[axis] if step > 0 else -1, step)
    if not ahead:
        raise InputError(f"this is the {'last' if step > 0 else 'first'} frame")
    frames, owners = [frame.moved(axis, to) for to in ahead], state.owners(frame)
    here, there = (
        {owners.get(label, label) for label in masks.extents(session.view(at))}
        for at in (frame, frames[0])
    )
    numbers = sorted(here - (there - {session.number}))
    if not numbers:
        raise InputError("there is nothing to propagate: outline or pick an object in this frame")
    images = [session.channels(to) for to in frames]
    jobs = []
    while numbers:
        group = together(session, frame, numbers)
        numbers = sorted(set(numbers) - set(group))
        jobs.append(plan(session, frame, group, state.clicks, Aim.FOLLOW))
    return jobs, [
        [
            replace(
                job,
                view=session.view(to),
                image=image,
                clicks=state.clicks[state.clicks.of(to, list(job.objects))],
                rectangles=[],
                options=_probability(session, to) if job.method.template else {},
            )
            for to, image in zip(frames, images, strict=True)
        ]
        for job in jobs
    ]


def propagated(firsts: list[Job], ahead: list[list[Job]]) -> Iterator[tuple[Job, Fit]]:
    """The result in each frame ahead, until the objects vanish."""
    for first, jobs in zip(firsts, ahead, strict=True):
        for job, fit in propagate(first.present_fit(), jobs, Job.steps):
            if fit.converged:
                yield job, fit


def travel_axis(session: Session) -> int | None:
    """The axis that Propagate follows: the last one with several frames that is not space."""
    spatial = session.spatial
    others = [a for a, size in enumerate(session.axes.shape) if size > 1 and a not in spatial]
    return others[-1] if others else None


def _rectangles(session: Session, frame: Frame) -> list[boxes.Box]:
    return guides.confines(session.viewer, session.labels, frame)


def _probability(session: Session, frame: Frame) -> dict[str, Any]:
    if (layer := session.settings.probability) is None:
        return {}
    return {"probability": next(iter(session.axes.views(layer, frame).values()))}


def _labels(session: Session, frame: Frame, number: int, method: Method) -> tuple[int, ...]:
    """An object's labels. A template of several structures takes a row of them."""
    own = session.labels_of(frame, number)
    if method.template is None:
        return own
    labels = tuple(label + method.offset(number) for label in method.template.labels)
    if wanted := [label for label in labels if label not in own]:
        fitted = set(wanted) & set(session.ledger.state.owners(frame))
        # A mask with the template's own labels, such as a result of a batch, is one object.
        present = masks.extract(session.view(frame), [number]).labels.size
        reopened = labels == method.template.labels and present
        if fitted or (not reopened and masks.extract(session.view(frame), wanted).labels.size):
            raise InputError(
                f"this template needs the labels {', '.join(map(str, labels))}, and other objects "
                "have some of them: press 'Next object' first"
            )
    return labels


def template_labels(session: Session) -> tuple[int, ...]:
    """The chosen template's own labels; none if there is no template that suits the image."""
    settings = replace(session.settings, mirror=False)
    try:
        template = settings.method(len(session.spatial)).template
    except InputError:
        return ()
    return template.labels if template else ()
