"""Find the rest, and a template that learns from each finished image."""

from functools import partial

import numpy as np
import pytest
from editing_tools import Bench, rippled
from numpy.testing import assert_array_equal
from shapes import ball

from napari_shapefit import read_layers
from napari_shapefit.editing import listing, results, structures
from napari_shapefit.editing.learning import Learner
from napari_shapefit.editing.state import Aim, Structure
from napari_shapefit.finding import finding
from napari_shapefit.workflows import examples

SHAPE = (72, 144)
CENTRES = [(y, x) for y in (18, 54) for x in (18, 54, 90, 126)]
DISCS = [ball(SHAPE, centre, 9) for centre in CENTRES]
IMAGE = rippled(sum(DISCS))


@pytest.fixture
def bench():
    bench = Bench()
    bench.open(IMAGE, labels=(DISCS[0] + 2 * DISCS[1]).astype(np.uint8))
    return bench


def found(bench, action=structures.find_rest):
    action(bench)
    bench.finish()
    return [int(bench.labels[centre]) for centre in CENTRES]


def test_the_rest_is_one_undo_step_and_serves_the_next_image(bench):
    before = bench.labels
    assert sorted(found(bench)) == list(range(1, 9)) and bench.number == 9
    assert_array_equal(bench.labels[before > 0], before[before > 0])
    bench.display.undo()
    assert_array_equal(bench.labels, before)
    bench.open(IMAGE[::-1].copy())
    assert sorted(found(bench)) == list(range(1, 9))


def test_a_template_that_is_opened_later_counts_before_the_last_search(bench):
    found(bench)
    template = bench.learnt()
    bench.open(IMAGE[::-1].copy())
    bench.use_template(opened := template.without_examples().mirrored(), "other")
    found(bench)
    assert bench.state.found.template is opened


def test_edits_outlast_the_threshold_and_teach_the_next_search(bench, monkeypatch):
    first = found(bench)
    structures.delete(bench, [(0, first[2])])
    bench.paint(ball(SHAPE, (18, 136), 2), first[3])
    assert found(bench, lambda it: structures.set_threshold(it, 1)) == [
        1,
        2,
        0,
        first[3],
        0,
        0,
        0,
        0,
    ]
    assert np.flatnonzero(
        np.equal(found(bench, lambda it: structures.set_threshold(it, 0.2)), 0)
    ) == [2]
    calls, real = [], finding.find_steps
    monkeypatch.setattr(
        finding, "find_steps", lambda *a, **k: calls.append((a, k)) or real(*a, **k)
    )
    again = found(bench)
    (_, given), keywords = calls[0]
    assert set(given.patch.extents()) == {1, 2, first[3]}
    assert keywords["rejected"].labels[CENTRES[2]] and again[:4] == [1, 2, 0, first[3]]


def test_a_click_during_the_search_keeps_its_own_object(bench):
    structures.find_rest(bench)
    bench.fits.advance(0)
    bench.click((36, 72))
    assert not {int(bench.labels[centre]) for centre in CENTRES} & {0, 3}


def test_objects_that_are_found_among_parents_get_theirs():
    bench, cells = Bench(), [ball(SHAPE, centre, 15) for centre in CENTRES[:6]]
    bench.open(IMAGE, labels=sum(n * cell for n, cell in enumerate(cells, 1)).astype(np.uint8))
    bench.new_map(bench.document)
    structures.begin_inside(bench, (0, 1))
    bench.click(CENTRES[0])
    labels = found(bench)
    assert [bench.state.structure(n).parent for n in labels[:6]] == [(0, n) for n in range(1, 7)]
    assert labels[6:] == [0, 0]


def test_a_template_keeps_a_structure_inside_its_parent(monkeypatch, tmp_path):
    monkeypatch.setattr(examples, "learn_steps", partial(examples.learn_steps, effort=0.1))
    bench, outer, inner = Bench(), ball(SHAPE, (36, 70), 22), ball(SHAPE, (36, 72), 10)
    bench.open(image := rippled(1 * outer + inner), labels=outer.astype(np.uint8))
    bench.document.describe(0, {1: Structure("tumour")})
    bench.new_map(bench.document, 2 * inner.astype(np.uint8))
    bench.document.describe(1, {2: Structure("core", parent=(0, 1))})
    list(bench.learner.steps([bench.document.snapshot]))
    bench.open(image[::-1].copy())
    bench.use_template(bench.learner.template, "learnt")
    bench.fit(Aim.ANEW)
    bench.finish()
    snapshot = bench.document.snapshot
    tumour, core = (it.row for it in results.measurements(snapshot, (0, 1)))
    assert (core["name"], core["parent"]) == ("core", 1)
    assert tumour["area"] == pytest.approx(outer.sum(), rel=0.05)
    rows = listing.entries(
        snapshot, {0: bench.display.sizes.of(bench.state.labels, bench.frame)}, None
    )
    assert [(it.voxels, it.depth) for it in rows] == [(tumour["area"], 0), (core["area"], 1)]
    results.write_mask(tmp_path / "a.seg.nrrd", snapshot.grid, snapshot.maps, lambda _: (1, 0, 0))
    assert np.count_nonzero(read_layers(tmp_path / "a.seg.nrrd")[0].data) == tumour["area"]


def test_propagation_can_take_in_an_object_that_appears():
    bench, film = Bench(), np.stack([rippled(sum(DISCS[:n])) for n in (2, 3, 3)])
    bench.open(film, "TYX", labels=np.stack([DISCS[0] + 2 * DISCS[1], *[0 * DISCS[0]] * 2]))
    bench.update(find_new=True)
    bench.propagate(1)
    bench.finish()
    assert bench.labels[:, 18, [18, 54, 90]].tolist() == [[1, 2, 0], [1, 2, 3], [1, 2, 3]]


def test_names_match_structures_and_only_new_images_are_learnt(monkeypatch):
    calls, real = [], examples.learn_steps

    def learn_steps(new, start):
        calls.append((len(new), start and len(start.examples)))
        return real([it._replace(image=None) for it in new], start=start)

    monkeypatch.setattr(examples, "learn_steps", learn_steps)
    bench, learner = Bench(), Learner()
    for size, (wall, lumen) in ((20, (1, 2)), (22, (2, 1))):
        outer, inner = ball(SHAPE, (36, 70), size), ball(SHAPE, (36, 70), 10)
        bench.open(
            rippled(outer), labels=(wall * (outer & ~inner) + lumen * inner).astype(np.uint8)
        )
        bench.document.describe(0, {wall: Structure("Wall"), lumen: Structure("lumen")})
        list(learner.steps([it.snapshot for it in bench.documents]))
    bench.paint(ball(SHAPE, (36, 92), 3), 2)
    list(learner.steps([bench.document.snapshot]))
    assert calls == [(1, None), (1, 1), (1, 1)] and learner.count == 2

    bench.open(rippled(outer + 1 * inner))
    bench.use_template(learner.template, "learnt")
    bench.click((36, 85))
    names = [bench.state.name_of(int(bench.labels[36, x])) for x in (85, 70)]
    assert names == ["Wall", "lumen"]
