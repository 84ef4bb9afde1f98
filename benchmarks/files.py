"""How long files take to open, and a whole `shapefit grow` from a cold process.

python benchmarks/files.py
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import SimpleITK as sitk

import napari_shapefit as sf


def best(work, repeats=5):
    """The least wall time and the least processor time, child processes included."""

    def clocks():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(repeats):
        start = clocks()
        work()
        times.append(np.subtract(clocks(), start))
    return np.min(times, 0)


def write_series(folder, count=600):
    """Slices of 512 x 512 under a real CT's header, from pydicom's examples."""
    file = pydicom.examples.ct
    file.set_pixel_data(
        np.random.default_rng(0).integers(0, 3000, (512, 512), np.int16), "MONOCHROME2", 16
    )
    folder.mkdir()
    for n in range(count):
        file.SOPInstanceUID, file.InstanceNumber = pydicom.uid.generate_uid(), n + 1
        file.ImagePositionPatient = [0, 0, n]
        file.save_as(folder / f"{n * 7 % count}.dcm")


def write_head(path):
    """155 x 240 x 240, with a bright ball in a noisy head and nothing round it."""
    z, y, x = np.ogrid[:155, :240, :240]
    head = ((z - 77) / 62) ** 2 + ((y - 120) / 85) ** 2 + ((x - 120) / 68) ** 2 < 1
    ball = (z - 80) ** 2 + (y - 100) ** 2 + (x - 140) ** 2 < 20**2
    voxels = head * (400 + 400 * ball + np.random.default_rng(0).normal(0, 30, head.shape))
    nib.Nifti1Image(voxels.astype(np.int16).T, np.eye(4)).to_filename(path)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_series(series := folder / "ct")
        write_head(folder / "head.nii.gz")
        (folder / "seeds.csv").write_text("axis-0,axis-1,axis-2\n80,100,140\n")
        grow = "-m napari_shapefit grow head.nii.gz --seeds seeds.csv -o mask.nii.gz --overwrite"
        names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames
        jobs = {
            "600 DICOM slices": lambda: sf.read_image(series),
            "  with SimpleITK": lambda: sitk.ReadImage(names(str(series))),
            "shapefit grow": lambda: subprocess.check_output(
                [sys.executable, *grow.split()], cwd=folder
            ),
        }
        for job, work in jobs.items():
            print("{:18} {:.2f} s, {:.2f} s of processor time".format(job, *best(work)))


if __name__ == "__main__":
    main()
