"""The window through which an image is seen."""

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from . import geometry
from .image import file_geometry, plane_of

CT_WINDOWS = {  # width and level, in Hounsfield units
    "Soft tissue": (400, 40),
    "Liver": (150, 60),
    "Brain": (80, 40),
    "Lung": (1500, -600),
    "Bone": (1800, 400),
}
_OPENED = "shapefit_window"  # in the metadata of an image that has had its first window


def is_ct(layer: Image) -> bool:
    """A scan whose values reach from air to beyond water."""
    grid, (low, high) = file_geometry(layer), layer.contrast_limits_range
    return bool(grid and grid.patient) and not layer.rgb and -10_000 < low <= -900 and high > 100


def show_first(layer: Image) -> None:
    """Show a CT's soft tissue, unless the user has chosen a window."""
    untouched = np.allclose(layer.contrast_limits, layer.contrast_limits_range)
    if not layer.metadata.get(_OPENED) and untouched and is_ct(layer):
        layer.metadata[_OPENED] = True
        show_ct(layer, "Soft tissue")


def show_ct(layer: Image, name: str) -> None:
    width, level = CT_WINDOWS[name]
    layer.contrast_limits = level - width / 2, level + width / 2


def show_slice(viewer: ViewerModel, layer: Image) -> None:
    """Span all but the darkest and the brightest half percent of the slice on show."""
    values = plane_of(
        layer, geometry.position(viewer, layer), geometry.shown_axes(viewer, layer)[-2:]
    )
    low, high = np.nanpercentile(np.asarray(values, float), [0.5, 99.5])
    if low < high:
        layer.contrast_limits = low, high


def show_all(layer: Image) -> None:
    layer.contrast_limits = layer.contrast_limits_range
