"""Triangle meshes as binary STL and PLY."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ..core.atomic import atomic
from ..core.errors import InputError
from .geometry import ITK, Geometry

_SPACE = "napari-shapefit SPACE=LPS"  # 3D Slicer looks for this in either header


def write_mesh(
    path: str | os.PathLike[str],
    meshes: Mapping[int, tuple[np.ndarray, np.ndarray]],
    geometry: Geometry,
) -> None:
    """Write surfaces in world coordinates, replacing `path` only once it is complete.

    Parameters
    ----------
    path : path
        Its suffix picks binary STL or PLY.
    meshes : mapping of int to (vertices, faces)
        In voxel coordinates, as `surfaces` gives them.
    geometry : Geometry
        The grid of the mask that they came from.

    Raises
    ------
    InputError
        If the file cannot be written whole, as on a full disk. An old file then stays.
    """
    check_name(Path(path))
    if not meshes:
        raise InputError(f"there is no object to write to {path}")
    vertices, faces = joined(meshes.values())
    if np.linalg.det(geometry.affine) > 0:  # array order is (z, y, x): a mirror image of the world
        faces = faces[:, ::-1]
    if geometry.patient and geometry.header is not ITK:  # as Slicer shows the scan
        geometry = geometry.in_unit("mm")
    encode = _stl if Path(path).suffix.lower() == ".stl" else _ply
    with atomic(path) as draft:
        draft.write_bytes(encode(geometry.to_world(vertices), faces))


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".stl", ".ply"):
        raise InputError(f"cannot write a mesh as {path.name}: end it in .stl or .ply")


def joined(meshes: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and faces of several meshes as one."""
    vertices, faces = zip(*meshes, strict=True)
    starts = np.cumsum([0, *map(len, vertices[:-1])])
    return np.concatenate(vertices), np.concatenate(list(map(np.add, faces, starts, strict=True)))


def _stl(vertices: np.ndarray, faces: np.ndarray) -> bytes:
    corners = vertices[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    records = np.zeros(len(faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("", "<u2")])
    records["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    records["corners"] = corners
    return _SPACE.encode().ljust(80) + len(faces).to_bytes(4, "little") + records.tobytes()


def _ply(vertices: np.ndarray, faces: np.ndarray) -> bytes:
    header = [
        *["ply", "format binary_little_endian 1.0", f"comment {_SPACE}"],
        *[f"element vertex {len(vertices)}", *(f"property float {axis}" for axis in "xyz")],
        *[f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"],
    ]
    records = np.zeros(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    records["count"], records["corners"] = 3, faces
    return "\n".join(header).encode() + vertices.astype("<f4").tobytes() + records.tobytes()
