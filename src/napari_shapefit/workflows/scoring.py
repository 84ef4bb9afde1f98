"""Scores of mask files against their references, with a row for every file."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import io
from ..analysis.evaluation import evaluate
from ..analysis.measurements import Row, when
from ..core.errors import InputError
from ..core.fit import Fit, Patch
from ..io.formats import companions, is_zarr, stem, suffix
from ..io.kinds import is_dicom_mask
from . import pipeline

NO_RESULT, NO_REFERENCE, BOTH_EMPTY = "no result", "no reference", "both masks are empty"


class MaskPair(NamedTuple):
    """The files of one case, of which one may be missing."""

    name: str
    result: Path | None
    reference: Path | None


def pairs_in(results: Path, references: Path) -> list[MaskPair]:
    """Two masks, or the masks of two folders paired by name."""
    folders = [path.is_dir() and not is_zarr(path) for path in (results, references)]
    if not any(folders):
        return [MaskPair(stem(results), results, references)]
    if not all(folders):
        raise InputError(f"{results} and {references} must both be masks or both be folders")
    found, wanted = _masks_in(results), _masks_in(references)
    if not found.keys() & wanted.keys():
        raise InputError(f"no mask in {results} has the name of one in {references}")
    return [MaskPair(name, found.get(name), wanted.get(name)) for name in sorted(found | wanted)]


def scores(pair: MaskPair, merge: bool) -> list[Row]:
    """One row per frame and label. A missing result scores as an empty mask.

    A case that cannot be scored gets one row without a Dice. Either way, `note` says why.
    """
    if pair.reference is None:
        return [{"case": pair.name, "note": NO_REFERENCE}]
    grid = _shared_grid(pair.result, pair.reference) if pair.result else None
    result = io.read_labels(pair.result, on=grid) if pair.result else None
    reference = io.read_labels(pair.reference, on=result.geometry if result else None)
    geometry, rows = reference.geometry, []
    empty = Fit(geometry.shape, geometry.spacing, lambda: Patch.empty(geometry.ndim))
    note = {} if result else {"note": NO_RESULT}
    for frame in range(geometry.frames or 1):
        fit = pipeline.fit_of(result, frame, merge=merge) if result else empty
        case = {"case": pair.name, **when(frame, geometry), "unit": geometry.unit_name}
        truth = pipeline.fit_of(reference, frame, merge=merge)
        rows += [case | row | note for row in evaluate(fit, truth, spacing=geometry.known.spacing)]
    return rows or [{"case": pair.name, "note": BOTH_EMPTY} | note]


def _shared_grid(result: Path, reference: Path) -> io.Geometry | None:
    """None for the result's own. A DICOM mask may leave out its empty slices, so it has none."""
    if not is_dicom_mask(result):
        return None
    grid = io.read_labels(reference).geometry
    if not (is_dicom_mask(reference) and grid.ndim == 3 and grid.header is None):
        return grid
    own = io.read_labels(result).geometry  # two SEGs: all slices from the first to the last of both
    ends = grid.to_voxels(own.to_world(np.array([(0, 0, 0), (own.shape[0] - 1, 0, 0)])))[:, 0]
    first, last = min(round(ends.min()), 0), max(round(ends.max()), grid.shape[0] - 1)
    affine = grid.affine.copy()
    affine[:, 3] += first * affine[:, 2]
    return replace(grid, shape=(last - first + 1, *grid.shape[1:]), affine=affine)


def _masks_in(folder: Path) -> dict[str, Path]:
    masks: dict[str, Path] = {}
    parts: set[Path] = set()
    for path in sorted(folder.iterdir()):
        is_mask = suffix(path) or is_zarr(path) or is_dicom_mask(path)
        is_mask = is_mask and not path.name.startswith(".") and path not in parts
        parts.update(companions(path) if is_mask else ())
        if is_mask and masks.setdefault(stem(path), path) != path:
            raise InputError(f"{folder} has more than one mask named {stem(path)}")
    if not masks:
        raise InputError(f"{folder} holds no masks")
    return masks
