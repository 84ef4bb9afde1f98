"""One nucleus in a lazy volume of 2048 x 2048 x 2048 voxels, beside the same in a small crop.

    python benchmarks/lazy.py

The volume is an OME-Zarr on disk. Its chunks are links to those of one block of nuclei, so every
voxel has data to decode and it takes little space. Times are the median of five calls after one.
"""

import statistics
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array
import numpy as np
import psutil
import zarr

import napari_shapefit as sf
from napari_shapefit.workflows import samples

CHUNK, CROP = 64, 128
SEED = np.array([60, 80, 80])  # in the block


def write(path: Path, side: int, axes: str, block: np.ndarray) -> None:
    lead = (1,) * (len(axes) - 3)
    scale = {"type": "scale", "scale": [*lead, 0.6, 0.3, 0.3]}
    datasets = [{"path": "0", "coordinateTransformations": [scale]}]
    described = {"multiscales": [{"axes": [{"name": a} for a in axes], "datasets": datasets}]}
    array = zarr.create_group(path, zarr_format=2, attributes=described).create_array(
        "0", shape=(*lead, side, side, side), chunks=(*lead, *[CHUNK] * 3), dtype=block.dtype
    )
    array[..., :CROP, :CROP, :CROP] = block.reshape(*lead, *block.shape)
    for place in product(range(side // CHUNK), repeat=3):
        own, source = (
            path / "0" / ("0." * len(lead) + ".".join(map(str, index)))
            for index in (place, np.mod(place, CROP // CHUNK))
        )
        if own != source:
            own.hardlink_to(source)


def timed(call) -> float:
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def command(image: Path, seed: np.ndarray) -> tuple[float, float]:
    """Seconds and peak megabytes of `shapefit grow`."""
    seeds = image.with_suffix(".csv")
    sf.write_table(seeds, [{f"axis-{n}": at for n, at in enumerate(seed.tolist())}])
    arguments = ["grow", image, "--seeds", seeds, "-o", image.with_name("m.zarr"), "--overwrite"]
    start, peak = time.perf_counter(), 0
    run = psutil.Popen(
        [sys.executable, "-m", "napari_shapefit", *arguments], stdout=subprocess.PIPE
    )
    while run.poll() is None:
        peak = max(peak, run.memory_info().rss)
        time.sleep(0.01)
    return time.perf_counter() - start, peak / 1e6


def main() -> None:
    block = np.tile(samples.nuclei_3d().image.data, (4, 1, 1))[:CROP, :CROP, :CROP]
    print("side  axes   array   fit (s)  voxels  command (s)  peak MB")
    with TemporaryDirectory() as folder:
        for axes, side in product(("zyx", "tczyx"), (CROP, 2048)):
            path = Path(folder, f"{axes}{side}.zarr")
            write(path, side, axes, block)
            image, seed = sf.read_image(path), SEED + (side > CROP) * 1024
            arrays = {"as read": image.data}
            if axes == "zyx":
                arrays |= {"dask": dask.array.from_zarr(path / "0")}
                arrays |= {"numpy": block} if side == CROP else {}
            for name, array in arrays.items():

                def fit(array=array, seed=seed, spacing=image.spacing):
                    return sf.grow(array, [seed], spacing=spacing).patch.labels

                row = f"{side:4}  {axes:5}  {name:7} {timed(fit):7.3f}  {fit().sum():6}"
                if name == "as read":
                    row += "  {:11.2f}  {:7.0f}".format(*command(path, seed))
                print(row, flush=True)


if __name__ == "__main__":
    main()
