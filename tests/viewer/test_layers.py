"""Whatever the geometry, the axes and the kind of array, the labels lie on the object."""

from itertools import permutations

import dask.array as da
import numpy as np
import pytest
import zarr
from qtpy.QtTest import QTest
from shapes import ball, dice
from viewer_tools import CONTROL, DISC_A, DISC_B, DISCS, A, B, noisy, wait

from napari_shapefit.editing.arrays.sparse import SparseLabels
from napari_shapefit.viewer import launch
from napari_shapefit.viewer.layers import geometry

CENTRE = (9, 22, 30)
BALL = ball((20, 44, 56), CENTRE, 12, spacing=(2, 1, 1))


@pytest.mark.parametrize(
    "transform",
    [
        {"scale": (-0.5, 0.5), "translate": (300, -20)},
        {"rotate": 30, "shear": [0.1]},
        {"affine": [[0, 2, 5], [2, 0, -7], [0, 0, 1]], "units": "mm"},
    ],
)
def test_a_transformed_image(user, transform):
    image = user.open(**transform)
    user.click(A)
    np.testing.assert_allclose(user.labels.data_to_world(A), image.data_to_world(A))
    assert dice(user.data, DISC_A) > 0.95


def test_layers_follow_a_scale_that_is_set_later(user):
    image = user.open()
    user.click(A)
    image.scale, image.translate = (0.1, 0.1), (4, 4)
    user.seeds.translate = user.seeds.translate  # fires events, and moves nothing
    user.viewer.reset_view()
    user.key("N")
    user.click(B)
    assert geometry.same_grid(image, user.labels)
    assert dice(user.data, DISC_A | DISC_B) > 0.95


def test_a_seeds_layer_with_its_own_scale(user):
    user.open()
    user.seeds.scale = (3, 0.5)
    user.click(A)
    assert dice(user.data, DISC_A) > 0.95


def test_every_axis_order_of_an_anisotropic_volume(user):
    user.open(noisy(BALL), scale=(2, 1000, 1000), translate=(5, 0, 0), units=("um", "nm", "nm"))
    assert user.link.grid.geometry.spacing == pytest.approx((2000, 1000, 1000))
    assert user.link.grid.geometry.unit == "nm"
    for order in permutations(range(3)):
        user.viewer.dims.order = order
        user.viewer.reset_view()
        user.click(CENTRE)
        assert dice(user.data, BALL) > 0.9
        assert len(user.seeds._view_indices) == 1
        user.key("Z", CONTROL)
        assert not user.data.any()


def test_napari_s_tools_beside_an_image_with_a_smaller_unit(user):
    user.open(scale=(0.1, 0.1), units="um")
    user.open(noisy(BALL), scale=(2, 1, 1), units="mm")
    user.press("Brush")
    user.click((9, 5, 5))
    assert np.abs(np.argwhere(user.data).mean(0) - (9, 5, 5)).max() < 1
    assert str(user.seeds.units[-1]) == "micrometer"  # or the seeds are drawn too small to see
    user.press("Box")
    user.drag((9, 8, 14), (9, 20, 30), (9, 36, 46))
    corners = user.state.rectangles
    np.testing.assert_allclose(corners, [[(9, 8, 14), (9, 36, 46)]], atol=0.5)
    user.click(CENTRE)
    np.testing.assert_allclose(user.state.seeds.points, [CENTRE], atol=0.5)
    assert dice(user.data == 2, BALL) > 0.9


@pytest.mark.parametrize("used", [False, True])
def test_the_next_image_comes_into_view_and_replaces_an_unused_sample(user, used):
    launch.fill(user.viewer)
    wait(lambda: user.link)
    if used:
        user.labels.paint((5, 5), 1)
    image = user.viewer.add_image(noisy(BALL), scale=(2, 1, 1), units="mm")
    wait(lambda: user.image is image)
    assert ("cell" in user.viewer.layers) == used
    assert user.link.position[0] == 9
    assert user.canvas.rect().contains(user.pixel((9, 43, 55)))
    assert (user.pixel((9, 43, 55)) - user.pixel((9, 0, 0))).x() > 100


def test_2d_and_3d_images_in_one_viewer_keep_their_own_work(user):
    volume = user.open(noisy(BALL), scale=(2, 1, 1), name="volume")
    user.click(CENTRE)
    first = user.labels
    user.open(name="plane")
    user.click(A)
    assert dice(user.data, DISC_A) > 0.95
    user.choose(user.widget.source.image, "volume")
    assert user.image is volume and user.labels is first
    assert user.seeds.data.round().tolist() == [list(CENTRE)]
    assert dice(first.data, BALL) > 0.9


def test_two_planes_are_channels_and_axes_can_be_named(user, notices):
    user.open(np.stack([noisy(0 * DISC_A), DISCS]))
    user.click(A)
    assert dice(user.data, DISC_A) > 0.9
    field = user.widget.more.axes
    field.setText("CCX")
    field.editingFinished.emit()
    assert "one letter for each" in notices.pop()
    field.setText("tyx")
    field.editingFinished.emit()
    user.click((1, *B))
    assert not user.data[0].any()
    assert dice(user.data[1], DISC_B) > 0.95


def test_channels_between_the_spatial_axes(user):
    user.open(np.stack([noisy(0 * BALL), noisy(BALL)], 1), scale=(2, 1, 1, 1))
    assert user.link.grid.letters == "ZCYX"
    user.click((9, 0, 22, 30))
    assert dice(user.data[:, 0], BALL) > 0.85


def test_in_4d_only_the_seeded_frame_changes(user):
    user.open(np.stack([noisy(BALL)] * 3), scale=(1, 2, 1, 1))
    user.click((2, *CENTRE))
    assert not user.data[:2].any()
    assert dice(user.data[2], BALL) > 0.9


def test_object_256_widens_a_uint8_layer(user):
    user.open()
    user.workspace.use_labels(user.viewer.add_labels(255 * DISC_B.astype(np.uint8)))
    user.click(A)
    assert user.data[A] == 256 and user.data[B] == 255
    user.key("Z", CONTROL)
    np.testing.assert_array_equal(user.data, 255 * DISC_B)


def _read_only(mask):
    data = mask.astype(np.uint8)
    data.flags.writeable = False
    return data


@pytest.mark.parametrize(
    "kind",
    [
        lambda mask: {"data": mask},
        lambda mask: {"data": mask.astype(np.int32), "visible": False},
        lambda mask: {"data": _read_only(mask)},
        lambda mask: {"data": da.from_array(mask.astype(np.uint8), 32)},
        lambda mask: {"data": [mask.astype(np.uint8), mask[::2, ::2].astype(np.uint8)]},
        lambda mask: {"data": mask[::2, 20::2].astype(int), "scale": (2, 2), "translate": (0, 20)},
    ],
    ids=["boolean", "hidden", "read-only", "lazy", "multiscale", "another grid"],
)
def test_any_kind_of_labels_can_be_worked_on(user, kind):
    user.open()
    mask = DISC_B.copy()
    user.viewer.add_labels(**kind(mask), name="theirs")
    user.choose(user.widget.source.labels, "theirs")
    user.click(A)
    assert user.labels.visible
    assert dice(user.data == 2, DISC_A) > 0.95
    assert dice(user.data == 1, DISC_B) > 0.93
    np.testing.assert_array_equal(mask.view(np.uint8), DISC_B)


class Huge:
    """A lazy volume with one ball in it, that counts the voxels read."""

    shape, ndim, size, dtype = (2048, 1024, 1024), 3, 2**31, np.dtype(np.uint8)
    centre = (1030, 500, 515)

    def __init__(self):
        self.read = 0

    def __getitem__(self, key):
        key = (*np.index_exp[key], *[slice(None)] * 3)[:3]
        axes = np.ix_(
            *(np.atleast_1d(np.arange(n)[k]) for n, k in zip(self.shape, key, strict=True))
        )
        squares = sum(
            (a - c).astype(np.float32) ** 2 for a, c in zip(axes, self.centre, strict=True)
        )
        self.read += squares.size * (squares.shape[0] > 1)
        chosen = tuple(slice(None) if isinstance(k, slice) else 0 for k in key)
        return (np.uint8(200) * (squares < 14**2))[chosen]


def test_a_huge_image_is_read_round_the_object_and_its_labels_are_chunked(user, tmp_path):
    image = Huge()
    user.open(image, contrast_limits=(0, 200))
    user.click(Huge.centre)
    assert isinstance(user.data, SparseLabels)
    assert 0 < image.read < image.size / 20
    box = tuple(slice(c - 20, c + 20) for c in Huge.centre)
    fitted = user.data[box]
    assert dice(fitted, image[box]) > 0.9
    user.press("Eraser")
    user.drag(Huge.centre, (1030, 500, 530))
    assert user.data[Huge.centre] == 0
    user.key("Z", CONTROL)
    np.testing.assert_array_equal(user.data[box], fitted)
    user.save_work(tmp_path / "huge.shapefit-work")
    user.key("Z", CONTROL)
    assert user.data.max() == 0
    user.widget.files.open(tmp_path / "huge.shapefit-work")
    np.testing.assert_array_equal(user.data[box], fitted)


@pytest.mark.drawn
def test_chunked_labels_stay_out_of_3d_display(user, notices):
    user.open([zarr.zeros((n, n, n), dtype="u1") for n in (700, 175, 44)], contrast_limits=(0, 1))
    user.viewer.dims.ndisplay = 3
    assert not user.labels.visible
    user.seeds.add((5, 5, 5))
    user.settle()
    assert "too large for 3D display" in notices.pop()
    user.viewer.dims.ndisplay = 2
    assert user.labels.visible


def test_a_multiscale_zarr_image_is_fitted_at_full_resolution(user):
    user.open([zarr.array(DISCS, chunks=(32, 32)), zarr.array(DISCS[::4, ::4])], multiscale=True)
    user.click(A)
    assert dice(user.data, DISC_A) > 0.95


def moving(present):
    return np.stack([ball((64, 96), (32, 24 + 3 * t), 12) * (t < present) for t in range(8)])


@pytest.mark.parametrize("shape", ["free", "ball"])
def test_propagate_follows_an_object_and_is_one_undo_step(user, shape):
    truth = moving(8)
    user.open(noisy(truth), axis_labels=("t", "y", "x"))
    user.editor.update(shape=shape)
    user.click((2, 32, 30))
    user.labels.paint((5, 32, 30), 0)
    erased = user.data[5, 32, 30]
    user.press("Propagate")
    assert not user.data[:2].any()
    assert all(dice(user.data[t], truth[t]) > 0.85 for t in (3, 4, 7))
    assert user.data[5, 32, 30] == erased == 0
    assert user.viewer.dims.point[0] == 7
    user.key("Z", CONTROL)
    assert not user.data[3:].any()


def test_propagate_through_slices_ends_with_the_object_and_can_be_stopped(user, notices):
    user.open(moving(5).astype(np.uint8))
    user.editor.update(slice_only=True)
    user.press("Back")
    assert "nothing to propagate" in notices.pop()
    user.click((0, 32, 24))
    user.press("Propagate")
    assert user.data.any((1, 2)).tolist() == [True] * 5 + [False] * 3
    user.key("Z", CONTROL)
    user.viewer.dims.set_point(0, 0)
    user.editor.propagate(1)
    for done in (2, 3):
        user.editor.fits.step()
        wait(lambda done=done: user.data.any((1, 2)).sum() == done)
    QTest.qWait(100)
    assert user.widget.status.progress.isVisible()
    user.press("Stop")
    assert user.data.any((1, 2)).sum() == 3
