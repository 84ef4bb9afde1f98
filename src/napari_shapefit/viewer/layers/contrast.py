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
_SAMPLES = 200_000  # voxels from which a scan's first window is judged
_OPENED = "shapefit_window"  # in the metadata of an image that has had its first window


def is_ct(layer: Image) -> bool:
    """A scan whose values reach from air to beyond water."""
    grid, (low, high) = file_geometry(layer), layer.contrast_limits_range
    return bool(grid and grid.patient) and not layer.rgb and -10_000 < low <= -900 and high > 100


def show_first(layer: Image) -> None:
    """Unless the user has chosen a window: a CT's soft tissue, or another scan's usual values."""
    untouched = np.allclose(layer.contrast_limits, layer.contrast_limits_range)
    grid = file_geometry(layer)
    if layer.metadata.get(_OPENED) or not (untouched and grid and grid.patient) or layer.rgb:
        return
    layer.metadata[_OPENED] = True
    if is_ct(layer):
        show_ct(layer, "Soft tissue")
    elif isinstance(data := layer.data, np.ndarray):  # a few bright vessels would darken the rest
        step = max(round((data.size / _SAMPLES) ** (1 / data.ndim)), 1)
        values = data[(slice(None, None, step),) * data.ndim].astype(float)
        low, top = layer.contrast_limits_range
        if (values := values[np.isfinite(values) & (values != low)]).size:
            high = np.percentile(values, 99.9)
            layer.contrast_limits = low, high if low < high < top else top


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
