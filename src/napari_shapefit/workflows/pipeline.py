"""From files to fits and numbers: what the commands and a batch's workers both do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..analysis import propagation
from ..core import boxes
from ..core.errors import InputError
from ..core.fit import Fit, Patch, last
from ..core.seeds import nearest_voxels
from ..io.alignment import resampled
from ..io.formats import blocks, stem, suffix
from ..io.views import view

type Steps = Callable[..., Iterator[Fit]]


def load(
    paths: Sequence[Path],
    axes: str | None = None,
    spacing: str | None = None,
    resample: bool = False,
) -> io.Image:
    """One image whose channels are those of all the files, if need be by `resample`."""
    image, *others = (io.read_image(path, axes=axes) for path in paths)
    if others:
        parts, names = [], []
        for path, part in zip(paths, [image, *others], strict=True):
            data = _channel(part, image.geometry, path, resample).data
            parts.append(data if part.channels else view(data, [*range(len(data.shape)), None]))
            names += [f"{stem(path)} {name}".strip() for name in part.channels or [""]]
        image = io.Image(_stacked(parts), image.geometry, tuple(names))
    if spacing is not None:
        image = replace(image, geometry=image.geometry.with_spacing(spacing))
    return image


def _channel(part: io.Image, grid: io.Geometry, path: Path, resample: bool) -> io.Image:
    try:
        return part.on(grid, path)
    except InputError as error:
        if resample:
            return resampled(part, grid, path)
        placed = part.geometry.unit and grid.unit
        raise InputError(f"{error}{'; --resample interpolates it' * bool(placed)}") from error


def _stacked(parts: list[Any]) -> Any:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts, -1)
    import dask.array as da

    return da.concatenate([da.from_array(part, name=False) for part in parts], -1)


def method(template: Path | str | None, ndim: int, **options: Any) -> Steps:
    """`grow_steps`, or `deform_steps` with a template file, a mask file or a built-in shape."""
    if template is None:
        from ..dnsm.fitting import grow_steps

        return partial(grow_steps, **options)
    from ..template.fitting import deform_steps

    return partial(deform_steps, template=load_template(template, ndim), **options)


def load_template(source: Path | str, ndim: int) -> Any:
    from ..template.template import Template

    if str(source) in Template.BUILT_IN and not Path(source).is_file():
        return Template.BUILT_IN[str(source)](ndim)
    if suffix(source):
        mask = io.read_labels(source)
        return Template.from_labels(np.asarray(mask.data), mask.spacing, segments=mask.segments)
    return Template.load(source)


def segments_of(template: Path | str | None, ndim: int) -> Mapping[int, io.Segment]:
    """The names, colours and parents that a template gives to its results."""
    return {} if template is None else load_template(template, ndim).segments


def load_probability(path: Path, geometry: io.Geometry) -> Any:
    """A probability map on the grid `geometry`, with any channel per structure first."""
    if geometry.frames is not None:
        raise InputError("a probability map can be used for a still image only")
    image = io.read_image(path).on(geometry, path)
    return image.channels_first() if image.channels else image.data


def segment(
    image: io.Image,
    seeds: Path | None,
    steps: Steps,
    *,
    each: bool = False,
    propagate: bool = False,
) -> dict[int, Fit]:
    """The fit of every frame that has seeds or, without a seeds file, of every frame.

    With `each`, every seed that is not background is an object of its own. With `propagate`,
    objects go on to the frames up to the next that has seeds, and from the first back to the start.
    """
    geometry = image.geometry
    count = geometry.frames or 1
    if propagate and geometry.frames is None:
        raise InputError("only a time series can be propagated; name its axes with --axes")
    points, labels = np.empty((0, geometry.ndim)), np.empty(0, int)
    if seeds is not None:
        points, labels = io.read_seeds(seeds, geometry)
    if each:
        labels = np.cumsum(labels > 0) * (labels > 0)
    frames = np.zeros(len(points), int)
    if points.shape[1] > geometry.ndim:
        frames, points = nearest_voxels(points[:, 0]), points[:, 1:]

    def on(frame: int, **more: Any) -> Iterator[Fit]:
        return steps(
            image.frame(frame),
            seeds=points[frames == frame],
            labels=labels[frames == frame],
            spacing=image.spacing,
            channel_axis=image.channel_axis,
            **more,
        )

    starts = np.unique(frames).tolist() or list(range(1 if propagate else count))
    fits = {frame: last(on(frame)) for frame in starts}
    if propagate:
        spans = [range(a + 1, b) for a, b in zip(starts, [*starts[1:], count], strict=True)]
        for span in [*spans, range(starts[0] - 1, -1, -1)]:
            carried = propagation.propagate(fits[span.start - span.step], span, on)
            fits |= {frame: fit for frame, fit in carried if fit.converged}
    return dict(sorted(fits.items()))


def fit_of(mask: io.Image, frame: int = 0, *, merge: bool = False) -> Fit:
    """One frame of a mask as a `Fit`; with `merge`, all its labels are 1."""
    data, box = mask.frame(frame), boxes.whole(mask.geometry.shape)
    if not isinstance(data, np.ndarray):
        box = boxes.union(Patch(*block).bounds for block in blocks(data))
    crop = np.asarray(data[box])
    inner = Fit.from_labels((crop > 0).view(np.uint8) if merge else crop).patch
    patch = Patch(boxes.moved(inner.box, boxes.low(box)), inner.labels)
    return Fit(mask.geometry.shape, mask.spacing, lambda: patch)


def fits_of(mask: io.Image) -> dict[int, Fit]:
    return {frame: fit_of(mask, frame) for frame in range(mask.geometry.frames or 1)}


def overlaid(layers: Sequence[io.Image]) -> io.Image:
    """A mask's layers as one, in which the later cover the earlier."""
    data = layers[0].data
    for layer in layers[1:]:
        data = np.where(top := np.asarray(layer.data), top, data)
    return replace(layers[0], data=data)


def mask_table(
    layers: Sequence[io.Image], image: io.Image, usual: Mapping[int, io.Segment] | None = None
) -> list[dict[str, Any]]:
    """`table` for all the layers of a mask, which has the `usual` segments if it names none."""
    segments = {label: it for layer in layers for label, it in (layer.segments or {}).items()}
    rows = [row for layer in layers for row in table(fits_of(layer), image, segments or usual)]
    return sorted(rows, key=lambda row: (row.get("frame", 0), row["label"]))


def table(
    fits: Mapping[int, Fit], image: io.Image, segments: Mapping[int, io.Segment] | None = None
) -> list[dict[str, Any]]:
    """The measurements of each object in each frame. `image.data` may be None."""
    from ..analysis.measurements import measure, when

    return [
        when(frame, image.geometry) | row
        for frame, fit in fits.items()
        for row in measure(
            fit,
            None if image.data is None else image.frame(frame),
            channel_axis=image.channel_axis,
            channels=image.channels,
            geometry=image.geometry,
            segments=segments,
        )
    ]
