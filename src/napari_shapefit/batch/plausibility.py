"""How odd a fit looks beside the others of its study, without knowing the truth."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage as ndi

from ..analysis.measurements import Row
from ..analysis.meshing import Object, objects_in
from ..core import boxes
from ..core.fit import Fit
from ..io import Image

# Each trait is a logarithm. What it means when low and when high; None where that is no fault.
_MEANINGS = {
    "size": ("small", "large"),
    "roughness": (None, "ragged"),
    "elongation": ("stubby", "elongated"),
    "contrast": ("weak edges", None),
}
_MIN_SPREAD = 0.05  # so that a few per cent never count as odd in a uniform study
_HIGHEST_DOUBT = 100.0
# What a fit says of itself, each of which gives the highest doubt.
_FAULTS = {
    "unmet": "seeds not honoured",
    "cut_off": "part of the template is cut off",
    "noted": "unlike the template's examples",
}


def traits(fits: Mapping[int, Fit], image: Image, rows: Sequence[Row]) -> dict[str, float]:
    """Numbers to compare between cases: 'TRAIT LABEL' for each object, and a few counts."""
    found = defaultdict(list)
    ndim = image.geometry.ndim
    objects = ((frame, obj) for frame, fit in fits.items() for obj in objects_in(fit))
    by_object = {(row.get("frame", 0), row["label"]): row for row in rows}
    for frame, obj in objects:
        row = by_object[frame, obj.label]
        size, border = (
            (row["area"], row["perimeter"]) if ndim == 2 else (row["volume"], row["surface"])
        )
        values = {
            "size": size,
            "roughness": border / size ** (1 - 1 / ndim),
            "elongation": row["axis_1"] / row[f"axis_{ndim}"],
            "contrast": _contrast(obj, image, frame),
        }
        for trait, value in values.items():
            found[f"{trait} {obj.label}"].append(np.log(value))
    counts = {
        "unmet": sum(len(fit.unmet) for fit in fits.values()),
        "cut_off": sum(len(fit.cut_off) for fit in fits.values()),
        "noted": sum(len(fit.notes) for fit in fits.values()),
        "found": sum(hasattr(fit, "scores") for fit in fits.values()),
    }
    return {key: float(np.mean(values)) for key, values in found.items()} | counts


def doubts(study: Sequence[Mapping[str, float]], by_label: bool) -> list[tuple[float, str]]:
    """For each case's `traits`, how far it lies from the study's middle, and the main reason.

    `by_label` compares each label with the same label elsewhere, and otherwise all are alike.
    """
    by_label &= not any(case.get("found") for case in study)  # their numbers mean nothing

    def group(key: str) -> str:
        return key if by_label else key.split()[0]

    pooled = defaultdict(list)
    for case in study:
        for key, value in case.items():
            pooled[group(key)].append(value)
    middle = {key: np.median(values) for key, values in pooled.items()}
    spread = {
        key: max(1.48 * np.median(abs(np.array(values) - middle[key])), _MIN_SPREAD)
        for key, values in pooled.items()
    }
    results = []
    for case in study:
        odd: dict[str, dict[str, float]] = defaultdict(dict)
        for key in sorted(key for key in case if " " in key):
            trait, label = key.split()
            score = float((case[key] - middle[group(key)]) / spread[group(key)])
            if meaning := _MEANINGS[trait][score > 0]:
                odd[label][f"label {label}: {meaning}"] = abs(score)
        fault = next((reason for key, reason in _FAULTS.items() if case.get(key)), None)
        if fault or not odd:
            results.append((_HIGHEST_DOUBT, fault if fault and odd else "nothing found"))
            continue
        worst = max(odd.values(), key=lambda scores: np.hypot.reduce([*scores.values()]))
        reason = max(worst, key=worst.__getitem__)
        total = float(np.hypot.reduce([*worst.values()]))
        results.append((total, reason if worst[reason] > 2 else ""))
    return results


def _contrast(obj: Object, image: Image, frame: int) -> float:
    """The step in intensity across the border over the variation beside it, in the best channel."""
    box = boxes.padded(obj.box, 2, boxes.whole(image.geometry.shape))
    inside = np.zeros(boxes.shape(box), bool)
    inside[boxes.within(obj.box, box)] = obj.mask
    reach = (1, 5, 5)[-inside.ndim :]  # in the plane, as slices may be thick
    rims = inside & ~ndi.minimum_filter(inside, reach), ~inside & ndi.maximum_filter(inside, reach)
    data = np.nan_to_num(np.asarray(image.channels_first(frame)[(slice(None), *box)], np.float32))
    if not rims[1].any():
        return 0.1
    within, without = (data[:, rim] for rim in rims)
    noise = np.sqrt((within.var(1) + without.var(1)) / 2).clip(1e-12)
    return float((abs(within.mean(1) - without.mean(1)) / noise).max().clip(0.1, 10))
