"""Small files of the kinds that users have, written without the package's own writers."""

import csv
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation


def lps_affine(direction, spacing=(0.5, 0.7, 2.0), origin=(10.0, -20.0, 30.0)):
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.multiply(direction, spacing), origin
    return affine


DIRECTIONS = {
    "axial": np.eye(3),
    "ras": np.diag([-1.0, -1, 1]),
    "left-handed": np.diag([1.0, -1, 1]),
    "sagittal": np.array([[0.0, 0, -1], [1, 0, 0], [0, -1, 0]]),
    "coronal": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "oblique": Rotation.from_euler("xyz", (17, -9, 25), degrees=True).as_matrix(),
}


def write_itk(path, array, affine):
    image = sitk.GetImageFromArray(array, isVector=False)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    sitk.WriteImage(image, path)
    return path


def write_dicom(folder, array, affine, series=1, description="T2", skip=()):
    """`array` is (frames, slices, rows, columns). Files are named out of order, with no suffix."""
    folder.mkdir(exist_ok=True)
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    writer = sitk.ImageFileWriter()
    writer.SetImageIO("GDCMImageIO")
    writer.KeepOriginalImageUIDOn()
    for number, (frame, k) in enumerate(np.ndindex(array.shape[:2]), 1):
        if k in skip:
            continue
        image = sitk.GetImageFromArray(array[frame, k])
        image.SetSpacing(spacing.tolist())
        tags = {
            "0008|0060": "MR",
            "0008|103e": description,
            "0020|000d": "1.2.3",
            "0020|000e": f"1.2.3.{series}",
            "0020|0013": str(number),
            "0020|0032": "\\".join(f"{x:.6f}" for x in (affine @ (0, 0, k, 1))[:3]),
            "0020|0037": "\\".join(f"{x:.8f}" for x in (affine[:3, :2] / spacing).T.ravel()),
        }
        for key, value in tags.items():
            image.SetMetaData(key, value)
        writer.SetFileName(str(folder / f"IM{series}_{number * 37 % 101}"))
        writer.Execute(image)
    return folder


def write_points(path, points, labels=None):
    """napari's Points CSV."""
    names = ["index", *(f"axis-{n}" for n in range(len(points[0]))), *["label"] * bool(labels)]
    rows = [[n, *point, *([labels[n]] if labels else [])] for n, point in enumerate(points)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [names, *rows]))
    return path


def noisy(mask, seed=0):
    return (np.where(mask, 160, 60) + np.random.default_rng(seed).normal(0, 6, mask.shape)).astype(
        np.uint8
    )


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@contextmanager
def room_for(size):
    """Make the system refuse to write a file beyond `size` bytes, as a full disk does."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def rows(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
