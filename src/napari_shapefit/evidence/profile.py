"""What a few examples say about their kind of object, and how like them an outline is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from ..core.errors import InputError
from ..core.fit import Patch
from ..core.volume import Volume
from .descriptors import AXES, Descriptor, Looks, describe, stacked

MOST = 256  # examples, and as many rejected objects; the latest count
_STRAY = 0.25  # a piece of a label that is so much smaller than its largest is no object
_SHRINKAGE = 0.1  # the share of the mean variance that is added to each
_TEXTURED = 0.85  # the least share of the contrast that lies in the roughness
_ROUGHNESS_VARIANCE = 4  # it counts for so much less than a channel, as the network hardly sees it


@dataclass(frozen=True, eq=False)
class Profile:
    """The sizes, shapes and looks of some examples, and of objects that the user has rejected."""

    descriptors: Descriptor
    wanted: np.ndarray  # for each of them, whether it is an example
    ndim: int
    nested: bool = False  # whether a click in one gives a part of it, as a nucleus is of its cell
    margin: float = 0.0  # how far the examples reach beyond the outlines that clicks in them give

    @classmethod
    def of(cls, looks: Looks, masks: Sequence[Patch], rejected: Sequence[Patch] = ()) -> Profile:
        """Each separate piece of each mask is one object."""
        good, bad = objects_in(masks[-MOST:]), objects_in(rejected[-MOST:])
        descriptors = stacked([describe(looks, mask) for mask in good + bad])
        return cls(descriptors, np.arange(len(good + bad)) < len(good), looks.volume.ndim)

    def joined(self, other: Profile) -> Profile:
        """With the objects of another image that has the same axes and channels."""
        wanted = np.r_[self.wanted, other.wanted]
        later = np.where(wanted, wanted[::-1].cumsum()[::-1], (~wanted)[::-1].cumsum()[::-1])
        pairs = zip(self.descriptors, other.descriptors, strict=True)
        descriptors = Descriptor(*(np.concatenate(pair)[later <= MOST] for pair in pairs))
        return replace(self, descriptors=descriptors, wanted=wanted[later <= MOST])

    def check(self, volume: Volume) -> None:
        """Refuse an image with other axes, channels or units than those of the examples."""
        channels = self.descriptors.inside.shape[1] - 1
        if (volume.ndim, volume.channels) != (self.ndim, channels):
            raise InputError(
                f"the examples were {self.ndim}D with {channels} channel(s), but the image is "
                f"{volume.ndim}D with {volume.channels}"
            )
        width, extent = 2 * self.typical.radius, max(volume.shape * volume.spacing)
        if not volume.spacing.min() / 2 < width < 3 * extent:
            raise InputError(
                f"the examples are {width:.3g} wide, but the image is {extent:.3g} wide with "
                f"voxels of {volume.spacing.min():.3g}: give both their spacing in the same unit"
            )

    @cached_property
    def examples(self) -> Descriptor:
        return Descriptor(*(values[self.wanted] for values in self.descriptors))

    @cached_property
    def typical(self) -> Descriptor:
        return Descriptor(*(np.median(values, 0) for values in self.examples))

    @cached_property
    def contrast(self) -> np.ndarray:
        """How the examples differ from their surroundings, in each value."""
        return (self.examples.inside - self.examples.round_about).mean(0)

    @cached_property
    def _precision(self) -> np.ndarray:
        """The inverse of the values' covariance, scaled so that `contrast` has the length 1."""
        spread = (self.examples.spread + self.examples.spread_about).mean(0)
        spread[-1, :-1] = spread[:-1, -1] = 0
        spread += np.eye(len(spread)) * (_SHRINKAGE * np.trace(spread) / len(spread) + 1e-12)
        spread[-1, -1] *= _ROUGHNESS_VARIANCE
        precision = np.linalg.inv(spread)
        return precision / (self.contrast @ precision @ self.contrast + 1e-12)

    @cached_property
    def direction(self) -> np.ndarray:
        """Fisher's discriminant: along it, the examples lie 1 above their surroundings."""
        return self._precision @ self.contrast

    @property
    def by_texture(self) -> bool:
        """Whether the examples stand out by their roughness rather than by their values."""
        return bool(self.direction[-1] * self.contrast[-1] > _TEXTURED)

    def traits(self, found: Descriptor) -> np.ndarray:
        """(objects, traits) of stacked descriptors, on scales where 1 is a clear difference."""
        along = self.direction

        def deviation(spread: np.ndarray) -> np.ndarray:
            return np.sqrt((spread * self._precision)[:, :-1, :-1].sum((1, 2)).clip(0))

        def log(values: np.ndarray, floor: float) -> np.ndarray:
            return np.log(np.maximum(values, 0) + floor)

        return np.transpose(
            [
                np.log(found.radius),
                np.log(found.thickness),
                found.inside @ along,
                found.round_about @ along,
                log(found.inside[:, -1], 0.02),
                np.log(found.elongation),
                0.5 * log(1 - found.fill, 0.02),
                2 * found.compactness.clip(0, 1.5),
                log((found.inside - found.round_about) @ along, 0.1),
                (found.core - found.inside) @ along,
                log(found.jump @ along, 0.03),
                2 * found.evenness @ (along * self.contrast),
                log(deviation(found.spread), 0.08),
                log(deviation(found.spread_about), 0.08),
            ]
        )

    def differences(self, found: Descriptor) -> np.ndarray:
        """(objects, descriptors, traits + 1). The last is that of the colour inside."""
        colour = found.inside[:, None] - self.descriptors.inside
        colour -= (colour @ self.direction)[..., None] * self.contrast
        across = np.sqrt((colour @ self._precision * colour)[..., :-1].sum(2).clip(0))
        return np.dstack([self.traits(found)[:, None] - self._traits, across]).clip(-3, 3)

    @cached_property
    def _traits(self) -> np.ndarray:
        return self.traits(self.descriptors)

    def to_arrays(self) -> dict[str, np.ndarray]:
        rest = ("wanted", "ndim", "nested", "margin")
        return self.descriptors._asdict() | {name: np.array(getattr(self, name)) for name in rest}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Profile:
        """Raises KeyError or ValueError unless `to_arrays` gave them."""
        found = Descriptor(*(arrays[name].astype(float) for name in Descriptor._fields))
        wanted, shape = arrays["wanted"].astype(bool), found.spread.shape
        if not (
            shape == (*wanted.shape, shape[-1], shape[-1])
            and wanted.ndim == 1
            and wanted.any()
            and [values.shape for values in found] == [shape[:axes] for axes in AXES]
            and all(np.isfinite(values).all() for values in (*found, arrays["margin"]))
            and min(found.radius.min(), found.thickness.min(), found.elongation.min()) > 0
        ):
            raise ValueError("the examples' sizes and looks do not fit together")
        return cls(
            found, wanted, int(arrays["ndim"]), bool(arrays["nested"]), float(arrays["margin"])
        )


def objects_in(masks: Sequence[Patch]) -> list[Patch]:
    """The separate pieces of the masks, without stray voxels; at most `MOST`."""
    found = []
    for mask in masks:
        pieces = ndi.label(mask.labels, np.ones((3,) * mask.labels.ndim))[0]
        sizes = np.bincount(pieces.ravel(), minlength=2)
        least = _STRAY * sizes[1:].max()
        found += [p for k, p in Patch(mask.box, pieces).masks().items() if sizes[k] >= least]
    return found[-MOST:]
