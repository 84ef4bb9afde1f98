from pathlib import Path

import numpy as np
import pytest
from template_tools import ellipsoid, picture

import napari_shapefit as sf
from napari_shapefit.workflows.examples import paired

MASKS = [ellipsoid((60, 90), 12 + i, (30, 25 + 15 * i)) for i in range(3)]
IMAGES = [picture(3 * mask, seed=i) for i, mask in enumerate(MASKS)]


def test_swapped_images_are_refused_by_name():
    with pytest.raises(sf.InputError, match=r"example 2 follows no edge .* fits that of example 3"):
        sf.learn(MASKS, [IMAGES[0], IMAGES[2], IMAGES[1]])


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_mask_on_nothing_is_refused(noise):
    with pytest.raises(sf.InputError, match="blank there"):
        sf.learn(MASKS[:1], [picture(0 * MASKS[0], noise)])


def test_a_file_without_a_partner_is_named_if_the_order_would_mix_up_the_others():
    masks = [Path(f"case{n}_seg.tif") for n in (1, 2, 3)]
    with pytest.raises(sf.InputError, match=r"case1_seg.tif has no partner"):
        paired(masks, [Path(f"case{n}.tif") for n in (2, 3, 4)])
    images = [Path(f"case{n}.tif") for n in (1, 2, "3b")]
    assert paired(masks, images) == images


def test_an_object_without_an_edge_is_only_named():
    shading = np.indices((60, 90))[0] / 60
    with pytest.warns(UserWarning, match="example 3 follows no edge in its image, unlike"):
        sf.learn(MASKS, [*IMAGES[:2], shading], effort=1e-9)


def test_an_object_that_differs_only_in_texture_is_taken():
    grain = np.random.default_rng(0).normal(size=(60, 90)) * (1 + 2 * MASKS[1])
    assert sf.learn(MASKS[1:2], [grain], effort=1e-9).has_appearance


@pytest.mark.parametrize(
    ("masks", "images", "order"),
    [
        ("img10_seg.tif img11_seg.tif img1_seg.tif", "img1.tif img10.tif img11.tif", [1, 2, 0]),
        ("gt/la_3.nii.gz gt/la_1.nii", "ct/LA_001_0000.nii.gz ct/LA_003_0000.nii.gz", [1, 0]),
        ("bo/label.nrrd al/label.nrrd", "al/t1.nrrd bo/t1.nrrd", [1, 0]),
        ("b.tif a.tif", "x.tif y.tif", [0, 1]),
        ("b.tif a.tif", "a.tif a.tif", [0, 1]),
    ],
)
def test_files_are_paired_by_name_or_else_by_order(masks, images, order):
    masks, images = ([Path(name) for name in names.split()] for names in (masks, images))
    assert paired(masks, images) == [images[i] for i in order]
