"""Structures as a Labels layer has them: in its table of features, and in its colormap."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Labels
from napari.utils import CyclicLabelColormap, DirectLabelColormap
from skimage.color import hsv2rgb

from ...editing.arrays.tiles import TiledArray
from ...editing.state import Structure

_CYCLE = 49 * 1337  # whole turns of the palette, within the 65,535 colours that napari takes
_SPARE = 256  # labels above the largest that get a colour of their own


def _palette() -> CyclicLabelColormap:
    """Bright hues, each far from the last. napari's own has dark ones, greys and look-alikes."""
    steps = np.arange(49)
    hues, strengths = (0.04 + 0.42 * steps) % 1, np.array([0.95, 0.8, 0.6])[steps // 5 % 3]
    colours = np.ones((50, 4))
    colours[0], colours[1:, :3] = 0, hsv2rgb(np.column_stack([hues, strengths, np.ones(49)]))
    return CyclicLabelColormap(colors=colours)


def colour_of(colormap: Any, label: int) -> tuple[float, ...]:
    """Red, green and blue, also while the layer shows only its selected label."""
    if colormap.use_selection:
        colormap = colormap.model_copy(update={"use_selection": False})
    return tuple(np.ravel(colormap.map(label))[:3].tolist())


def keywords(
    structures: Mapping[int, Structure],
    largest: int = 0,
    shown: Mapping[int, Structure] | None = None,
) -> dict[str, Any]:
    """The `features` and the `colormap` that show `structures`, among labels up to `largest`.

    Either is left out if it is the same as for those `shown`, since napari is slow to take them.
    """
    found, table, looks = dict[str, Any](), _table(structures), _looks(structures)
    if shown is None or table != _table(shown):
        found["features"] = table
    if shown is None or looks != _looks(shown):
        found["colormap"] = _colormap(looks, max([largest, *looks]))
    return found


def _colormap(looks: dict[int, tuple[Any, bool]], largest: int) -> Any:
    """A long cycle of colours if it can be: napari takes a second over its first direct one."""
    palette = _palette()
    if not looks:
        return palette
    cyclic = largest + _SPARE <= _CYCLE and min(looks) > 0
    labels = np.arange(_CYCLE + 1) if cyclic else np.arange(largest + _SPARE)[-16 * _SPARE :]
    table = palette.map(labels)
    colours: Any = table if cyclic else dict(zip(labels.tolist(), table, strict=True))
    for (label, (colour, visible)), usual in zip(
        looks.items(), palette.map(np.array([*looks])), strict=True
    ):
        colours[label] = (*(colour or usual[:3]), float(visible))
    if cyclic:
        return CyclicLabelColormap(colors=table)
    return DirectLabelColormap(color_dict=colours | {None: "orange", 0: "transparent"})


def _table(structures: Mapping[int, Structure]) -> dict[str, list[Any]]:
    listed = {label: it for label, it in structures.items() if it.name or it.features}
    columns = dict.fromkeys(column for it in listed.values() for column in it.features)
    table: dict[str, Any] = {"index": list(listed), "name": [it.name for it in listed.values()]}
    table |= {name: [it.features.get(name) for it in listed.values()] for name in columns}
    return table if listed else {}


def _looks(structures: Mapping[int, Structure]) -> dict[int, tuple[Any, bool]]:
    return {
        n: (it.colour, it.visible) for n, it in structures.items() if it.colour or not it.visible
    }


def read(
    layer: Labels, labels: TiledArray, known: Mapping[int, Structure] | None = None
) -> dict[int, Structure]:
    """`known`, with the names, features and chosen colours that the layer gives to `labels`."""
    found = {label: replace(it, name="", features={}) for label, it in (known or {}).items()}
    rows = json.loads(layer.features.to_json(orient="records", double_precision=15))
    for place, row in enumerate(rows):
        if isinstance(label := row.pop("index", place), int):
            name = str(row.pop("name", None) or "")
            features = {column: value for column, value in row.items() if value is not None}
            found[label] = replace(found.get(label, Structure()), name=name, features=features)
    chosen = getattr(layer.colormap, "color_dict", None)
    if chosen is None and len(table := layer.colormap.colors) == _CYCLE + 1:
        chosen = {n: table[n] for n in found.keys() | labels.values if 0 < n <= _CYCLE}
    if chosen:
        palette = _palette()
        for label in (found.keys() | labels.values) & chosen.keys():
            *colour, alpha = np.ravel(chosen[label]).tolist()
            old = found.get(label, Structure())
            if not np.allclose(colour, old.colour or colour_of(palette, label), atol=1e-3):
                old = replace(old, colour=tuple(colour))
            found[label] = replace(old, visible=alpha > 0)
    return {label: it for label, it in found.items() if label in (known or ()) or it != Structure()}
