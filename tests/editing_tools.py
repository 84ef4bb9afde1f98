"""Documents and an editor without a window, and the images of the saved work of version 1."""

import time
from pathlib import Path

import numpy as np
from shapes import ball

from napari_shapefit.editing.arrays import sparse
from napari_shapefit.editing.arrays.tiles import TiledArray
from napari_shapefit.editing.display import Display
from napari_shapefit.editing.document import Document
from napari_shapefit.editing.editor import Editor
from napari_shapefit.editing.grid import Grid, plain_letters
from napari_shapefit.editing.images import SourceImage
from napari_shapefit.editing.state import LabelMap, SeedPoints, Snapshot

VERSION_1 = Path(__file__).parent / "editing/saving/version_1"


def rippled(mask):
    """With a noise that no release of numpy changes."""
    ripple = (np.arange(mask.size).reshape(mask.shape) ** 2 * 7919) % 13
    return (100 * mask + ripple).astype(np.float32)


def version_1_images():
    discs = ball((96, 128), (40, 36), 18) | ball((96, 128), (60, 92), 15)
    film = np.stack([ball((48, 64), (24, 20 + 3 * t), 10) for t in range(5)])
    organ = ball((12, 40, 44), (6, 20, 22), 9, (2, 1, 1))
    stack = np.stack([rippled(organ), rippled(~organ)], 1)
    return {"discs": rippled(discs), "t2": rippled(~discs), "film": rippled(film), "stack": stack}


def document_of(image, letters=None, name="image", spacing=None):
    ndim = image.ndim
    matrix = np.diag([*(spacing or [1] * ndim), 1.0])
    grid = Grid(letters or plain_letters(ndim), image.shape, matrix, ("pixel",) * ndim)
    origin = {"name": name, "path": None, "sample": None}
    return Document(Snapshot(SourceImage(origin, image.shape, image), grid))


class Bench(Editor):
    """An editor with a user's actions. Fits run only when asked to."""

    def open(self, image, letters=None, labels=None, name="image"):
        return self.new_map(document_of(image, letters, name), labels)

    def new_map(self, document, labels=None):
        zeros = np.zeros(document.grid.shape, np.uint8)
        state = LabelMap.of(TiledArray.of(zeros if labels is None else labels))
        self.display = Display.in_memory(document, document.add_map(state, {"name": "labels"}))
        self.add(self.display)
        self.select(state.free_label())
        return self.display

    document = property(lambda self: self.display.document)
    state = property(lambda self: self.display.state)
    labels = property(lambda self: sparse.shown(self.display.state.labels))

    def click(self, voxel, finish=True):
        self.display.position = np.array(voxel)
        label, number = self.kind_of_seed()
        seed = SeedPoints(np.array([voxel], float), np.array([label]), np.array([number]))
        self.set_seeds(self.state.seeds + seed)
        if finish:
            self.finish()

    def paint(self, mask, label):
        self.display.array[mask] = label
        self.display.extend_stroke(np.argwhere(mask), label)
        self.display.end_stroke()

    def run_until(self, condition, pace=0):
        end = time.monotonic() + 300  # the first fit may have to compile
        while not condition():
            assert time.monotonic() < end, "timed out"
            self.fits.advance(pace)
            time.sleep(0.001)

    def finish(self):
        self.fits.paused = False
        self.run_until(lambda: not self.fits.busy)

    def hold(self):
        """Run a fit as far as its first outline."""
        self.run_until(lambda: self.display.preview, pace=1e9)
