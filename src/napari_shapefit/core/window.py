"""Working grids: a box of the image in blocks of a few voxels, so that cost follows the object."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from . import boxes
from .boxes import Box
from .fit import Patch
from .interpolation import resample


@dataclass(frozen=True, eq=False)
class Window:
    """`box` cut into blocks of `step` voxels. The last block of an axis may reach past the box."""

    box: Box
    step: np.ndarray
    voxel: np.ndarray  # the image's spacing

    @classmethod
    def over(cls, box: Box, spacing: np.ndarray, blocks: float) -> Window:
        """The finest window with at most `blocks` blocks, as near to cubes as may be."""
        size = boxes.shape(box)
        step = np.ones(len(size), int)
        while math.prod(-(-n // s) for n, s in zip(size, step.tolist(), strict=True)) > blocks:
            wider = step + np.where(step < 4, 1, 2)  # even from 4 on, so that `samples` fit
            sides = np.where(step < size, wider * spacing, np.inf)
            step = np.where(sides <= 1.01 * sides.min(), wider, step)
        return cls(box, step, spacing)

    @classmethod
    def of_side(cls, box: Box, spacing: np.ndarray, side: float) -> Window:
        """The window whose blocks are as near as may be to the physical length `side`."""
        voxels = np.maximum(side / spacing, 1)
        step = np.where(voxels < 4, voxels.round(), 2 * (voxels / 2).round())
        return cls(box, step.astype(int), spacing)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple((-(-np.array(boxes.shape(self.box)) // self.step)).tolist())

    @cached_property
    def origin(self) -> np.ndarray:
        """The voxel coordinates of the first block's centre."""
        return boxes.low(self.box) + (self.step - 1) / 2

    @cached_property
    def spacing(self) -> np.ndarray:
        return self.step * self.voxel

    @cached_property
    def side(self) -> float:
        """Of the cube that is as large as a block."""
        return math.prod(self.spacing.tolist()) ** (1 / len(self.box))

    def blocks(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """The index of the blocks that hold the voxels `points`."""
        return tuple(((points - boxes.low(self.box)) // self.step).T)

    def middles(self, blocks: np.ndarray) -> np.ndarray:
        """The voxels in the middle of `blocks`, whose last axis is that of the coordinates."""
        voxels = boxes.low(self.box) + blocks * self.step + self.step // 2
        return np.minimum(voxels, boxes.high(self.box) - 1)

    def marked(self, points: np.ndarray) -> np.ndarray:
        """Which blocks hold one of the voxels `points`."""
        result = np.zeros(self.shape, bool)
        result[self.blocks(points[boxes.contains(self.box, points)])] = True
        return result

    def covering(self, box: Box) -> Box:
        """The blocks that hold voxels of `box`."""
        part = boxes.within(boxes.intersection(box, self.box), self.box)
        return boxes.between(boxes.low(part) // self.step, -(-boxes.high(part) // self.step))

    def voxels(self, blocks: Box) -> Box:
        """The voxels that a box of blocks covers."""
        low = boxes.low(self.box)
        box = boxes.between(
            low + boxes.low(blocks) * self.step, low + boxes.high(blocks) * self.step
        )
        return boxes.intersection(box, self.box)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean in each block of `values`, whose last axes are the voxels of the box."""
        return self.pooled(self.samples(values))

    @cached_property
    def _strides(self) -> list[int]:
        return [1 if step < 4 else step // 2 for step in self.step.tolist()]

    def samples(self, values: np.ndarray) -> np.ndarray:
        """A view with two voxels per axis of each wide block, so that cost follows the blocks."""
        lead = values.ndim - len(self.step)
        pairs = zip(self._strides, values.shape[lead:], strict=True)
        picks = [slice(min(stride // 2, size - 1), None, stride) for stride, size in pairs]
        return values[(slice(None),) * lead + tuple(picks)]

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """The mean of each block's `samples`, as float32 unless they need more digits."""
        dtype, lead = np.result_type(values.dtype, np.float32), values.ndim - len(self.step)
        counts = self.step // self._strides
        for axis, (count, size) in enumerate(zip(counts, self.shape, strict=True)):
            if count > 1:
                rows = values.swapaxes(0, lead + axis)
                full = len(rows) // count
                means = np.empty_like(rows, dtype, shape=(size, *rows.shape[1:]))
                means[:full] = rows[: full * count : count]
                for offset in range(1, count):
                    means[:full] += rows[offset : full * count : count]
                means[:full] *= 1 / int(count)
                if full < size:  # the last block is cut short, perhaps before its first sample
                    means[full] = rows[min(full * count, len(rows) - 1) :].mean(0, dtype)
                values = means.swapaxes(0, lead + axis)
        return values.astype(dtype, order="C")

    def voxel_mask(self, values: np.ndarray) -> Patch:
        """The voxels at which `values`, interpolated linearly, are positive."""
        box = self.voxels(boxes.padded(boxes.bounds(values > 0), 1, boxes.whole(self.shape)))
        return Patch(box, self.resample(values, Window(box, 0 * self.step + 1, self.voxel), -1) > 0)

    def resample(self, values: np.ndarray, target: Window, fill: float) -> np.ndarray:
        """`values` on the blocks of another window, interpolated linearly; `fill` beyond this."""
        coordinates = [
            (target.origin[axis] + target.step[axis] * np.arange(size) - self.origin[axis]) / step
            for axis, (size, step) in enumerate(zip(target.shape, self.step, strict=True))
        ]
        return resample(values, coordinates, fill)
