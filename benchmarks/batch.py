"""Throughput and memory of `shapefit batch` on generated 3D cases.

    python benchmarks/batch.py [--cases 200] [--workers 1 2]

Each line is one whole command, from its start to its exit. Memory is the peak of the command and
its workers together; a last run on a quarter of the cases shows whether it grows with their number.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from scipy import ndimage

from napari_shapefit import io
from napari_shapefit.workflows import samples

SHAPE = (155, 240, 240)
DISTINCT = 4  # heads; generating one takes longer than segmenting it


def head(seed: int) -> samples.Sample:
    """The sample tumour on the grid of a clinical scan."""
    image, labels, seeds = samples.tumour(seed)
    zoom = np.divide(SHAPE, labels.shape)
    voxels, labels = (ndimage.zoom(array, zoom, order=0) for array in (image.data, labels))
    grid = io.Geometry.regular(SHAPE, image.spacing / zoom, unit="mm", patient=True)
    return samples.Sample(io.Image(voxels, grid), labels, seeds * zoom)


def run(study: Path, cases: int, workers: int) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    names = [f"case{n % DISTINCT + 1:02}" for n in range(cases)]
    rows = [
        {"name": f"n{n}", "image": f"images/{name}.nii.gz", "seeds": f"seeds/{name}.csv"}
        for n, name in enumerate(names)
    ]
    io.write_table(study / "cases.csv", rows)
    with TemporaryDirectory() as output:
        command = [sys.executable, "-m", "napari_shapefit", "batch", study / "cases.csv"]
        command += ["-o", output, "--workers", str(workers)]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):  # looking more often would slow the workers
                process.wait(1)
        seconds = time.perf_counter() - start
        if len(list(Path(output, "masks").iterdir())) != cases:
            sys.exit("the batch failed")
    return seconds, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        study = Path(folder)
        samples.write_study(study, [head(seed) for seed in range(DISTINCT)])
        run(study, 1, 0)  # compiles the kernels, if that is still to do
        runs = [(options.cases, workers) for workers in options.workers]
        print("cases  workers  seconds  cases/s  speed-up  peak MB")
        rates = []
        for cases, workers in [*runs, (options.cases // 4, options.workers[-1])]:
            seconds, megabytes = run(study, cases, workers)
            rates.append(cases / seconds)
            print(
                f"{cases:5}  {workers:7}  {seconds:7.1f}  {rates[-1]:7.2f}  "
                f"{rates[-1] / rates[0]:8.2f}  {megabytes:7.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
