"""Images, masks, seeds, tables and meshes in the formats that users have."""

from .formats import read_image, read_labels, write_labels
from .geometry import Geometry
from .image import Image, Segment
from .meshes import write_mesh
from .seeds import read_seeds
from .tables import write_table

__all__ = [
    "Geometry",
    "Image",
    "Segment",
    "read_image",
    "read_labels",
    "read_seeds",
    "write_labels",
    "write_mesh",
    "write_table",
]
