import numpy as np
import pytest
import trimesh
from file_tools import DIRECTIONS, lps_affine
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose
from shapes import ball
from skimage.measure import points_in_poly

import napari_shapefit as sf
from napari_shapefit.core import boxes
from napari_shapefit.core.fit import Patch

CENTRE, RADIUS = (12.3, 11.8, 12.1), 8.4


class Sphere:
    def implicit(self, label, box):
        return RADIUS - np.linalg.norm(np.mgrid[box].T - CENTRE, axis=-1).T


def fitted(mask):
    patch = Patch(boxes.whole(mask.shape), mask.astype(np.uint8))
    return sf.Fit(mask.shape, (1.0,) * 3, lambda: patch, Sphere())


def errors(mesh):
    return np.linalg.norm(mesh.vertices - CENTRE, axis=1) - RADIUS


def test_a_fits_surface_is_its_implicit_functions():
    assert abs(errors(sf.surfaces(fitted(ball((25,) * 3, CENTRE, RADIUS)))[1])).max() < 0.06


def test_a_plain_mask_is_smoothed_without_shrinking():
    error = errors(sf.surfaces(ball((25,) * 3, CENTRE, RADIUS))[1])
    assert abs(error.mean()) < 0.02 and error.std() < 0.1  # voxel steps give 0.2


def test_a_correction_by_hand_is_in_the_surface_and_the_rest_stays_exact():
    mask = ball((25,) * 3, CENTRE, RADIUS)
    mask[10:14, 10:14, 18:] = True
    mesh = sf.surfaces(fitted(mask))[1]
    assert 24 < mesh.vertices[:, 2].max() < 25
    assert abs(errors(mesh)[mesh.vertices[:, 2] < 15]).max() < 0.06
    assert trimesh.Trimesh(*mesh).is_watertight


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    arrays(
        np.uint8,
        array_shapes(min_dims=3, max_dims=3, max_side=6),
        elements=st.integers(0, 2),
        fill=st.nothing(),
    )
)
def test_any_mask_gives_closed_outward_surfaces(labels):
    for mesh in sf.surfaces(labels).values():
        assert trimesh.Trimesh(*mesh).is_volume


@settings(max_examples=50, deadline=None, derandomize=True)
@given(arrays(bool, (7, 8), fill=st.nothing()))
def test_outlines_enclose_exactly_the_pixels(mask):
    centres = np.argwhere(np.ones_like(mask))
    crossings = sum(points_in_poly(centres, line) for line in sf.outlines(mask).get(1, []))
    assert (crossings % 2 == mask.ravel()).all()


@pytest.mark.parametrize("name", ["m.stl", "m.PLY"])
@pytest.mark.parametrize("direction", ["oblique", "left-handed"])
def test_files_are_watertight_and_in_world_coordinates(tmp_path, name, direction):
    labels = ball((25,) * 3, CENTRE, RADIUS).astype(np.uint32)
    labels[13:] *= 4_000_000_000  # two halves that touch
    affine = lps_affine(DIRECTIONS[direction])
    sf.write_mesh(tmp_path / name, sf.surfaces(labels), sf.Geometry(labels.shape, affine))
    mesh = trimesh.load(tmp_path / name)
    assert mesh.is_volume and mesh.body_count == 2
    assert_allclose(mesh.center_mass, (affine @ (*CENTRE[::-1], 1))[:3], atol=0.1)
    assert_allclose(mesh.volume, 4 / 3 * np.pi * RADIUS**3 * 0.7, rtol=0.04)


def test_the_wrong_number_of_axes_is_named():
    with pytest.raises(sf.InputError, match="3D mask"):
        sf.surfaces(np.ones((3, 3)))


def test_slabs_give_the_mesh_of_the_whole(monkeypatch):
    mask = ball((20, 20, 20), (9, 9, 9), 7) & ~ball((20, 20, 20), (9, 9, 9), 3)
    whole = sf.surfaces(mask)[1]
    monkeypatch.setattr("napari_shapefit.analysis.meshing._SLAB", 1000)
    parts = sf.surfaces(mask)[1]
    np.testing.assert_allclose(parts.vertices, whole.vertices, atol=1e-5)
    assert sorted(parts.faces.tolist()) == sorted(whole.faces.tolist())
