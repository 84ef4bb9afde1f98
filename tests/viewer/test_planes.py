"""Seeing a volume: three linked planes, upright, in a useful window."""

import numpy as np
import pytest
from file_tools import DIRECTIONS, lps_affine, write_itk
from napari.layers import Labels
from qtpy.compat import isalive
from qtpy.QtCore import QPointF, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLineEdit
from shapes import ball, dice
from viewer_tools import CONTROL, SHIFT, noisy, reopened, wait

from napari_shapefit import Geometry
from napari_shapefit.viewer.hooks import readers
from napari_shapefit.viewer.views import slices

SHAPE, CENTRE = (30, 48, 56), (12, 20, 34)
ORGAN = ball(SHAPE, CENTRE, 9)


@pytest.fixture
def scan(user, tmp_path):
    def scan(direction="axial", image=None):
        image = noisy(ORGAN) if image is None else image
        affine = lps_affine(DIRECTIONS[direction], (1, 1, 1))
        return reopened(user.viewer, write_itk(tmp_path / "a.nrrd", image, affine))

    return scan


def test_every_prompt_and_the_brush_work_in_the_further_planes(scan):
    user = scan()
    user.key("T", SHIFT)
    coronal, sagittal = user.widget.source.planes.views
    user.in_plane(coronal, CENTRE)
    assert dice(user.data, ORGAN) > 0.9
    middle = sagittal.placement().map(QPointF(17, 15)).toPoint()
    wait(lambda: sagittal.grab().toImage().pixelColor(middle).saturation() > 50)
    user.key("Z", CONTROL)
    user.press("Box")
    user.in_plane(sagittal, (1, 9, 34), (23, 31, 34))
    assert dice(user.data, ORGAN) > 0.9
    user.press("Eraser")
    user.in_plane(coronal, (8, 20, 34), (16, 20, 34))
    assert not user.data[8:17, 20, 34].any() and user.data[12, 21, 34]
    assert user.state.pinned.at(np.array([CENTRE]))[0]
    user.press("Brush")
    user.in_plane(coronal, (2, 20, 2), (2, 20, 12), (12, 20, 2), modifier=SHIFT)
    assert user.data[5, 20, 5] and not user.data[10, 20, 10]
    user.in_plane(coronal, (5, 20, 9), (25, 20, 50), button=Qt.MouseButton.RightButton)
    assert user.link.position.tolist() == [25, 20, 50]
    user.press("Three planes")
    assert user.widget.source.planes is None and not user.widget.gestures.crosshair
    wait(lambda: not isalive(coronal), 5)  # or the garbage collector would do it, on any thread


@pytest.mark.parametrize("direction", ["axial", "sagittal"])
def test_rolling_shows_each_plane_as_radiologists_read_it(scan, direction):
    user, seen = scan(direction), set()
    geometry = user.link.grid.geometry
    for _ in range(3):
        user.viewer.dims.roll()
        ways = []  # in the patient, of right and down on the screen
        for step in np.eye(3)[list(user.link.shown_axes)] * 9:
            moved = user.pixel(CENTRE + step) - user.pixel(CENTRE)
            along = np.diff(geometry.to_world(np.array([CENTRE, CENTRE + step])), axis=0)[0]
            ways.append((moved.x() != 0, tuple(np.sign(along.round() * (moved.x() + moved.y())))))
        seen.add(tuple(way for _, way in sorted(ways)))
    left, back, feet = (1, 0, 0), (0, 1, 0), (0, 0, -1)
    assert seen == {(back, left), (feet, left), (feet, back)}


def test_a_ct_opens_on_soft_tissue_and_at_the_files_slice_numbers(scan):
    user = scan(image=np.where(ORGAN, 3070, -1024).astype(np.int16))
    assert user.image.contrast_limits == [-160, 240]
    user.from_menu(user.widget.source.buttons["window"], "Lung")
    assert user.image.contrast_limits == [-1350, 150]
    user.pixel((3, 0, 0))
    wait(lambda: user.widget.window().findChild(QLineEdit, "shapefit_slice"))
    field = user.widget.window().findChild(QLineEdit, "shapefit_slice")
    wait(lambda: field.text() == "3")
    field.selectAll()
    QTest.keyClicks(field, "21\r")
    assert user.link.position[0] == 21


def test_outlines_in_the_further_planes_are_thinner_than_a_thick_slice():
    labels = np.pad(np.ones((2, 20), np.uint8), 2)
    layer = Labels(labels)
    layer.contour = 1
    picture = slices.of_labels(layer, labels, np.array([8.5, 1.0]))
    column = [picture.pixelColor(10, y).alpha() > 0 for y in range(picture.height())]
    assert len(column) == 48 and np.flatnonzero(column).tolist() == [16, 31]


def test_a_few_bright_voxels_do_not_darken_an_mr_scan(user):
    scan = np.random.default_rng(0).uniform(0, 100, (20, 40, 40))
    scan[3, 3, :5] = 2000
    grid = Geometry.regular(scan.shape, (1, 1, 1), unit="mm", patient=True)
    user.open(scan, contrast_limits=(0, 2000), **readers.placement(grid))
    assert 95 < user.image.contrast_limits[1] <= 100
