"""The document and its editor, without a window."""

import time

import numpy as np
import pytest
from editing_tools import Bench, rippled
from shapes import ball, dice

from napari_shapefit import InputError
from napari_shapefit.editing import results, structures
from napari_shapefit.editing.arrays.sparse import shown
from napari_shapefit.editing.state import Aim, Structure

A, B = (40, 36), (60, 92)
DISC_A, DISC_B = ball((96, 128), A, 18), ball((96, 128), B, 15)
DISCS = rippled(DISC_A | DISC_B)


@pytest.fixture
def bench():
    return Bench()


def test_a_preview_is_on_show_and_nowhere_else(bench):
    bench.open(DISCS)
    bench.click(A, finish=False)
    bench.hold()
    assert bench.display.array.any()
    assert not bench.labels.any() and not bench.display.committed().any()
    assert not bench.work().documents[0].maps[0].labels.tiles
    assert not list(results.measurements(bench.document.snapshot, (0, 1)))


def test_a_request_is_untouched_by_later_edits_and_then_cannot_be_committed(bench):
    bench.open(DISCS)
    bench.click(A, finish=False)
    request = bench.document.next_request()
    bench.paint(ball(DISCS.shape, (40, 46), 6), 9)
    result = request.result(list(request.steps())[-1])
    assert dice(shown(result.labels) == 1, DISC_A) > 0.95 and 9 not in result.labels.values
    bench.document.commit(result)
    assert bench.state.labels.values == {9}
    bench.finish()
    np.testing.assert_array_equal(bench.labels == 9, ball(DISCS.shape, (40, 46), 6))
    assert bench.labels[A] == 1


def test_undo_takes_back_one_waiting_click_and_redo_brings_it_back(bench):
    centres = [(15, column) for column in range(15, 240, 30)]
    bench.open(rippled(sum(ball((30, 240), centre, 9) for centre in centres)))
    for centre in centres:
        bench.next_object()
        bench.click(centre, finish=False)
    bench.display.undo()
    bench.finish()
    assert bench.state.labels.values == set(range(1, 8)) and len(bench.state.seeds) == 7
    bench.display.redo()
    bench.finish()
    assert bench.state.labels.values == set(range(1, 9))


def test_a_click_during_a_fit_is_an_undo_step_of_its_own(bench):
    bench.open(DISCS)
    bench.click(A, finish=False)
    bench.hold()
    bench.next_object()
    bench.click(B)
    first = bench.labels == 1
    bench.display.undo()
    assert not bench.fits.busy
    np.testing.assert_array_equal(bench.display.array, first)


def test_what_a_script_writes_into_the_array_is_a_barrier_and_can_be_undone(bench):
    bench.open(DISCS)
    bench.display.array[:, 44:50] = 5
    bench.click(A)
    assert (bench.labels[:, 44:50] == 5).all() and bench.labels[A] == 1
    assert not bench.state.pinned.count
    bench.display.undo()
    assert 5 not in bench.display.array


def test_history_is_limited_and_shares_what_did_not_change(bench):
    bench.open(np.zeros((600, 600), np.float32))
    for n in range(120):
        bench.paint(np.arange(600 * 600).reshape(600, 600) == n, 1)
    assert sum(bench.document.undo() for _ in range(120)) == 100
    assert bench.state.labels.count == 20


# Structures


def test_a_locked_structure_is_changed_by_nothing(bench):
    bench.open(DISCS)
    bench.click(A)
    bench.document.describe(0, {1: Structure("kidney", locked=True)})
    before, errors = bench.labels, []
    bench.fits.failed.connect(lambda error: errors.append(str(error)))
    bench.paint(ball(DISCS.shape, (40, 54), 8), 0)
    bench.paint(ball(DISCS.shape, (80, 20), 8), 1)
    bench.click(B)
    with pytest.raises(InputError, match="kidney is locked"):
        structures.delete(bench, [bench.key])
    assert errors == ["kidney is locked"]
    np.testing.assert_array_equal(bench.labels, before)
    np.testing.assert_array_equal(bench.display.array, before)


def test_structures_in_two_maps_overlap_and_a_child_stays_in_its_parent(bench):
    half = np.zeros(DISCS.shape, np.uint8)
    half[:, :44] = 3
    document = bench.open(DISCS, labels=half).document
    bench.new_map(document)
    bench.click(A)
    assert dice(bench.labels, DISC_A) > 0.95
    document.describe(1, {1: Structure("core", parent=(0, 3))})
    bench.fit(Aim.ANEW)
    bench.finish()
    assert not bench.labels[:, 44:].any() and dice(bench.labels, DISC_A & (half > 0)) > 0.9
    np.testing.assert_array_equal(shown(document[0].labels), half)
    for map_id, label, parent in ((0, 3, (1, 1)), (1, 2, (1, 1)), (1, 2, (7, 1))):
        with pytest.raises(InputError, match=r"inside itself|another of"):
            document.describe(map_id, {label: Structure(parent=parent)})
    bench.remove(bench.displays[0])
    document.remove_map(0)
    assert bench.state.structures == {1: Structure("core")}


# Propagation


def film(count=6):
    return np.stack([ball((64, 96), (32, 24 + 3 * t), 12) for t in range(count)])


class Unreadable:
    """A film whose frame 4 cannot be read."""

    def __init__(self, array):
        self.array, self.shape, self.ndim, self.dtype = array, array.shape, array.ndim, array.dtype

    def __getitem__(self, key):
        if key[0] == 4:
            raise OSError("frame 4 is damaged")
        return self.array[key]


def test_a_read_error_keeps_the_finished_frames_as_one_undo_step(bench, tmp_path):
    bench.open(Unreadable(rippled(film())), "TYX")
    errors = []
    bench.fits.failed.connect(lambda error: errors.append(str(error)))
    bench.click((0, 32, 24))
    bench.propagate(1)
    bench.finish()
    assert errors == ["frame 4 is damaged"]
    assert bench.labels.any((1, 2)).tolist() == [True] * 4 + [False] * 2
    bench.work().save(tmp_path / "a.shapefit-work")
    bench.display.undo()
    assert bench.labels.any((1, 2)).sum() == 1
    bench.display.redo()
    assert bench.labels.any((1, 2)).sum() == 4


def test_propagation_goes_on_while_another_image_is_in_hand(bench):
    first = bench.open(rippled(film()), "TYX")
    bench.click((0, 32, 24))
    bench.propagate(1)
    bench.run_until(lambda: first.array[2].any())
    bench.open(DISCS)
    bench.click(A)
    assert all(dice(first.array[t], mask) > 0.9 for t, mask in enumerate(film()))


def test_two_templates_propagate_alike_however_they_are_timed():
    left = film(4)
    right = np.roll(left, 22, 2) & ~left

    def propagated(delay):
        bench = Bench()
        bench.open(rippled(left + 1.3 * right), "TYX")
        bench.update(shape="ball")
        for column in (24, 48):
            bench.next_object()
            bench.click((0, 32, column))
        bench.propagate(1)
        bench.run_until(lambda: time.sleep(delay) or not bench.fits.busy)
        return bench.labels

    quick = propagated(0)
    np.testing.assert_array_equal(quick, propagated(0.03))
    assert dice(quick[3] == 1, left[3]) > 0.8 and dice(quick[3] == 2, right[3]) > 0.8


def test_propagating_again_keeps_the_object_and_a_piece_added_to_it(bench):
    main, piece = ball((96, 128), (48, 60), 18), ball((96, 128), (48, 100), 7)
    bench.open(np.stack([rippled(main | piece)] * 5), "TYX")
    for voxel in ((0, 48, 60), (2, 48, 100)):
        bench.click(voxel)
        bench.display.position = np.zeros(3, int)
        bench.propagate(1)
        bench.finish()
    assert all(dice(frame, main) > 0.95 for frame in bench.labels[:2])
    assert all(dice(frame, main | piece) > 0.95 for frame in bench.labels[2:])


def test_losing_track_of_an_object_does_not_erase_it_from_the_next_frame(bench):
    truth = np.stack([DISC_A, DISC_B])
    bench.open(np.stack([DISCS, 0 * DISCS]), "TYX", labels=truth.astype(np.uint8))
    bench.select(1)
    bench.propagate(1)
    bench.finish()
    np.testing.assert_array_equal(bench.labels, truth)


def test_undo_does_not_restart_a_propagation_that_was_stopped(bench):
    bench.open(rippled(film()), "TYX")
    bench.click((0, 32, 24))
    bench.propagate(1)
    bench.run_until(lambda: bench.labels[1].any())
    bench.paint(ball(bench.labels.shape, (0, 5, 5), 2), 7)
    bench.fits.stop()
    bench.display.undo()
    assert not bench.fits.busy and bench.labels.any((1, 2)).sum() == 2


def test_deleting_a_seed_refits_the_object_that_it_made_whatever_the_axes_are_now(bench):
    bench.open(rippled(ball((24, 48, 48), (12, 24, 24), 9)))
    bench.click((12, 24, 24))
    bench.update(slice_only=True)
    bench.set_seeds(bench.state.seeds[np.array([False])])
    bench.finish()
    assert not bench.labels.any()
