"""Images, masks, seeds, tables and meshes in the formats that users have."""

from ..core.segments import Segment
from .formats import read_image
from .geometry import Geometry
from .image import Image
from .masks import read_labels, read_layers, write_labels
from .meshes import write_mesh
from .seeds import read_seeds
from .tables import write_table

__all__ = [
    "Geometry",
    "Image",
    "Segment",
    "read_image",
    "read_labels",
    "read_layers",
    "read_seeds",
    "write_labels",
    "write_mesh",
    "write_table",
]
