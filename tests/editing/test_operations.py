"""Structures, and the changes to them that fit no model."""

import numpy as np
import pytest
from editing_tools import Bench, document_of, rippled
from numpy.testing import assert_array_equal
from scipy import ndimage as ndi
from shapes import ball, dice

from napari_shapefit import InputError
from napari_shapefit.editing import listing, results, structures
from napari_shapefit.editing.arrays.frames import Frame
from napari_shapefit.editing.arrays.sparse import shown
from napari_shapefit.editing.arrays.tiles import TiledArray
from napari_shapefit.editing.operations import morphology
from napari_shapefit.editing.operations.reshaping import Change
from napari_shapefit.editing.state import PART_OF, Aim, Structure
from napari_shapefit.editing.status import size_text, status
from napari_shapefit.io import Geometry

SHAPE = (80, 120)
LEFT, RIGHT = ball(SHAPE, (40, 40), 16), ball(SHAPE, (40, 69), 15) & ~ball(SHAPE, (40, 40), 16)


@pytest.fixture
def bench():
    bench = Bench()
    bench.errors = []
    bench.fits.failed.connect(lambda error: bench.errors.append(str(error)))
    return bench


def opened(bench, labels, image=None):
    bench.open(rippled(labels > 0) if image is None else image, labels=labels.astype(np.uint8))
    bench.select(1)


def reshaped(bench, change, voxels=1):
    bench.margin_voxels = voxels
    structures.reshape(bench, change)
    bench.finish()
    return bench.labels


@pytest.mark.parametrize("spacing, margin", [((1, 1), 1), ((0.7, 1.3), 4), ((5, 1, 1.5), 5.2)])
def test_margins_are_physical_distances(spacing, margin):
    noise = np.random.default_rng(0).normal(size=(12, 40, 40)[-len(spacing) :])
    mask, limit = ndi.gaussian_filter(noise, 3) > 0, 1.01 * margin
    grown = morphology.grown(mask, np.zeros(0, bool), margin, spacing)
    assert_array_equal(grown, ndi.distance_transform_edt(~mask, spacing) <= limit)
    shrunk = morphology.shrunk(mask, margin, spacing)
    assert_array_equal(shrunk, ndi.distance_transform_edt(mask, spacing) > limit)


def test_each_press_is_one_undo_step_however_fast_they_come(bench):
    opened(bench, LEFT)
    for _ in range(3):
        structures.reshape(bench, Change.GROW)
    bench.finish()
    for count in (3, 2, 1):
        assert_array_equal(bench.labels, ndi.binary_dilation(LEFT, iterations=count))
        bench.display.undo()
        bench.finish()
    assert_array_equal(bench.labels, LEFT)


def test_growing_all_shares_the_gap_and_spares_pins_and_locks(bench):
    labels = np.zeros(SHAPE, int)
    labels[20:60, 20:40], labels[20:60, 46:66], labels[62:70, 20:66] = 1, 2, 3
    opened(bench, labels)
    structures.describe(bench, [(0, 3)], locked=True)
    bench.paint(pin := ball(SHAPE, (17, 30), 1), 0)
    bench.every = True
    grown = reshaped(bench, Change.GROW, 5)
    assert grown[40, 38:48].tolist() == [1] * 5 + [2] * 5
    assert_array_equal(grown == 3, labels == 3)
    assert not grown[pin].any() and grown[17, 35] == 1
    assert "2 structures" in status(bench)[1]


def test_holes_specks_and_spikes_go_and_the_size_stays(bench):
    rough = LEFT & ~ball(SHAPE, (40, 40), 3) | ball(SHAPE, (10, 100), 3)
    rough[40, 56:64] = True
    opened(bench, rough)
    assert reshaped(bench, Change.FILL)[40, 40] == 1
    size = reshaped(bench, Change.LARGEST).sum()
    assert size == LEFT.sum() + 8
    smooth = reshaped(bench, Change.SMOOTH, 2)
    assert not smooth[40, 59:].any() and abs(int(smooth.sum()) - int(size)) <= 8
    assert not bench.errors


def test_a_change_that_does_nothing_says_so_and_is_no_undo_step(bench):
    opened(bench, LEFT)
    assert_array_equal(reshaped(bench, Change.SHRINK, 30), LEFT)
    assert "would leave nothing" in bench.errors.pop()
    assert not bench.document.edited


@pytest.mark.parametrize("click, part", [((38, 71), RIGHT), ((42, 38), LEFT)])
def test_a_new_objects_click_splits_a_merged_pair_and_merge_joins_it(bench, click, part):
    opened(bench, LEFT | RIGHT, rippled(LEFT + 0.6 * RIGHT))
    bench.next_object()
    bench.click(click)
    assert dice(bench.labels == 2, part) > 0.97
    assert_array_equal(bench.labels > 0, LEFT | RIGHT)
    structures.describe(bench, [(0, 2)], name="twin")
    bench.select(1)
    structures.merge(bench, [(0, 2)])
    bench.finish()
    assert_array_equal(bench.labels, LEFT | RIGHT)
    assert not bench.state.structures and bench.state.seeds.labels.tolist() == [1]
    for _ in range(3):
        bench.display.undo()
    assert_array_equal(bench.labels, LEFT | RIGHT)
    assert not len(bench.state.seeds)


def test_one_object_is_split_only_by_a_second_click(bench):
    opened(bench, LEFT)
    bench.next_object()
    bench.click((40, 47))
    assert "looks like one object" in bench.errors.pop()
    assert_array_equal(bench.labels, LEFT)
    assert not len(bench.state.seeds) and not bench.document.edited
    bench.click((40, 48))
    assert bench.labels[40, [30, 48]].tolist() == [1, 2] and not bench.errors


def test_a_border_in_the_image_splits_a_pair_without_a_waist(bench):
    first, second = np.zeros((2, *SHAPE), bool)
    first[25:55, 30:60], second[25:55, 60:90] = True, True
    opened(bench, first | second, rippled(first + 2.0 * second))
    bench.next_object()
    bench.click((40, 75))
    assert dice(bench.labels == 2, second) > 0.95


def nested(bench, outer, inner, parents):
    """Open two maps, the first in hand. `parents` has the label that each inner one lies in."""
    opened(bench, outer)
    displays = bench.display, bench.new_map(bench.document, inner.astype(np.uint8))
    bench.document.describe(1, {n: Structure(parent=(0, it)) for n, it in parents.items()})
    bench.display = displays[0]
    bench.select(1)
    return displays[1]


def test_the_nuclei_of_a_split_pair_go_with_their_cells(bench):
    nuclei = 2 * ball(SHAPE, (40, 36), 5) + 3 * ball(SHAPE, (40, 70), 5)
    inner = nested(bench, LEFT | RIGHT, nuclei, {2: 1, 3: 1})
    bench.next_object()
    bench.click((40, 78))
    assert dice(bench.labels == 4, RIGHT) > 0.95 and (bench.labels[nuclei == 3] == 4).all()
    assert [inner.state.structure(n).parent for n in (2, 3)] == [(0, 1), (0, 4)]
    bench.display.undo()
    assert inner.state.structure(3).parent == (0, 1)


@pytest.mark.parametrize("label", [0, 9])
def test_what_a_stroke_takes_from_a_parent_it_takes_from_its_children(bench, label):
    cores = 2 * ball(SHAPE, (40, 33), 5) + 3 * ball(SHAPE, (40, 47), 5)
    inner = nested(bench, LEFT, cores, {2: 1, 3: 1})
    bench.document.describe(1, {3: Structure(parent=(0, 1), locked=True)})
    stroke = np.zeros(SHAPE, bool)
    stroke[40:] = True
    bench.paint(stroke, label)
    assert_array_equal(inner.array, cores * (~stroke | (cores == 3)))
    assert_array_equal(bench.display.array == 1, LEFT & ~stroke | (cores == 3))
    bench.display.undo()
    assert_array_equal(inner.array, cores)


def test_a_deleted_core_is_outlined_again_inside_its_parent(bench):
    bench.display = nested(bench, LEFT, 2 * ball(SHAPE, (40, 40), 5), {2: 1})
    bench.select(2)
    structures.delete(bench, [bench.key])
    bench.click((40, 40))
    assert bench.state.structure(2).parent == (0, 1)


def test_a_painted_inner_structure_finds_its_parent_and_is_told_of_its_border(bench):
    bench.display = nested(bench, 1 * LEFT + 2 * RIGHT, 3 * ball(SHAPE, (40, 40), 5), {3: 1})
    bench.next_object()
    bench.paint(stroke := ball(SHAPE, (40, 82), 6), 4)
    assert bench.state.structure(4).parent == (0, 2)
    assert_array_equal(bench.labels == 4, stroke & RIGHT)
    assert "parent's border" in bench.message


def test_a_templates_inner_structure_and_its_whole_change_without_a_gap(bench):
    core = ball(SHAPE, (40, 40), 6)
    opened(bench, 1 * LEFT + core)
    bench.document.describe(0, {1: Structure("a"), 2: Structure("b", features={PART_OF: 1})})
    whole = ndi.binary_erosion(LEFT)
    assert_array_equal(reshaped(bench, Change.SHRINK), 1 * whole + core)
    bench.select(2)
    assert_array_equal(reshaped(bench, Change.SHRINK), 1 * whole + ndi.binary_erosion(core))
    assert (reshaped(bench, Change.GROW, 3)[core] == 2).all()


def test_a_new_object_does_not_take_the_label_of_an_erased_hidden_one(bench):
    opened(bench, LEFT)
    structures.describe(bench, [bench.key], visible=False)
    bench.paint(LEFT, 0)
    bench.next_object()
    assert bench.number == 2


def test_snapping_follows_an_organ_that_moves_between_thick_slices(bench):
    organ = np.stack([ball(SHAPE, (40, 50 + 2 * (-1) ** z), 16) for z in range(4)])
    straight = np.stack([ball(SHAPE, (40, 50), 16)] * 4)
    bench.new_map(document_of(rippled(organ), spacing=(6, 1, 1)), straight.astype(np.uint8))
    bench.select(1)
    bench.paint(pin := ball(organ.shape, (0, 40, 35), 1, (9, 1, 1)), 1)
    structures.snap(bench)
    bench.finish()
    assert dice(straight, organ) < 0.93 and dice(bench.labels, organ) > 0.98
    assert bench.labels[pin].all()
    bench.display.undo()
    assert_array_equal(bench.labels, straight | pin)


def test_a_locked_structure_is_neither_split_nor_merged(bench):
    opened(bench, 1 * LEFT + 2 * RIGHT)
    structures.describe(bench, [(0, 2)], name="bone", locked=True)
    structures.merge(bench, [(0, 2)])
    bench.next_object()
    bench.click((40, 72))
    assert bench.errors == ["bone is locked"] * 2
    assert_array_equal(bench.labels, 1 * LEFT + 2 * RIGHT)


def test_a_child_stays_in_its_parent_and_the_next_finds_its_own(bench):
    cores = ball(SHAPE, (40, 30), 6), ball(SHAPE, (40, 72), 6)
    opened(bench, 1 * LEFT + 2 * RIGHT, rippled(LEFT + 0.7 * RIGHT + cores[0] + cores[1]))
    outer, inner = bench.display, bench.new_map(bench.document)
    structures.begin_inside(bench, (0, 1))
    bench.click((40, 30))
    assert dice(bench.labels == 3, cores[0]) > 0.9
    bench.paint(ball(SHAPE, (40, 24), 3), 3)
    assert not reshaped(bench, Change.GROW, 3)[~LEFT].any()
    bench.click((5, 5))
    assert "outside Object 1" in status(bench)[1]
    bench.next_object()
    bench.click((40, 72))
    assert bench.state.structure(4).parent == (0, 2)

    bench.display = outer
    bench.select(1)
    assert structures.inner_map(bench) == 1
    assert reshaped(bench, Change.SHRINK, 5)[inner.array == 3].all()
    bench.fit(Aim.ANEW)
    bench.fits.stop()
    sizes = {it.map_id: it.sizes.of(it.state.labels, bench.frame) for it in (outer, inner)}
    rows = listing.entries(bench.document.snapshot, sizes, bench.key)
    assert [(it.key[1], it.depth) for it in rows] == [(1, 0), (3, 1), (2, 0), (4, 1)]
    with pytest.raises(InputError, match="cannot be merged"):
        structures.merge(bench, [(1, 3)])
    structures.merge(bench, [(0, 2)])
    bench.finish()
    assert inner.state.structure(4).parent == (0, 1)
    structures.delete(bench, [(0, 1)])
    assert inner.state.structure(4).parent is None and not bench.labels.any()


def test_a_users_column_of_mother_cells_nests_nothing(bench):
    opened(bench, 1 * LEFT + 2 * RIGHT)
    bench.document.describe(0, {1: Structure("mother"), 2: Structure(features={"parent": 1})})
    rows = [it.row for it in results.measurements(bench.document.snapshot, (0, 1))]
    assert [row["area"] for row in rows] == [LEFT.sum(), RIGHT.sum()]


def test_sizes_follow_the_labels_of_one_frame():
    random, counts = np.random.default_rng(0), listing.Counts(Frame((9, None, None)))
    labels = TiledArray.zeros((12, 100, 150), np.int16)
    for _ in range(20):
        voxels = np.argwhere(ball(labels.shape, random.integers(0, labels.shape), 30))
        labels = labels.with_voxels(voxels, random.integers(-1, 4))
        counts, plane = counts.of(labels), shown(labels)[9]
        assert counts.voxels == dict(
            zip(*np.unique(plane[plane > 0], return_counts=True), strict=True)
        )


def test_sizes_are_in_the_units_that_people_report():
    scan = Geometry.regular((9, 9, 9), (2, 1, 1), unit="mm", patient=True)
    assert size_text(901_634, scan) == "1,803 mL" and size_text(210, scan) == "0.42 mL"
    assert size_text(50, Geometry.regular((9, 9))) == "50 px²"
