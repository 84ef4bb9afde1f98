"""Seeded random sequences of actions against the document, without a window."""

import numpy as np
import pytest
from editing_tools import Bench, rippled
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from shapes import ball

from napari_shapefit import InputError
from napari_shapefit.editing import structures
from napari_shapefit.editing.arrays.sparse import shown
from napari_shapefit.editing.operations.reshaping import Change
from napari_shapefit.editing.saving.work_file import Work
from napari_shapefit.editing.state import Aim, Structure

SHAPE = (3, 64, 96)
LOCKED = np.stack([ball(SHAPE[1:], (44, 48), 9)] * 3)
IMAGE = rippled(LOCKED | ball(SHAPE[1:], (24, 24), 13) | ball(SHAPE[1:], (26, 72), 11))
voxels = st.tuples(
    st.integers(0, 2), st.sampled_from(range(14, 54, 6)), st.sampled_from(range(12, 88, 6))
)


def contents(state):
    """What a user would miss."""
    arrays = (
        shown(it).astype(int).tobytes() for it in (state.labels, state.pinned, state.unpainted)
    )
    return *arrays, state.seeds.points.tolist(), state.structures, state.outlines.keys()


@pytest.mark.parametrize("shape", ["free", "ball"])
def test_no_sequence_of_actions_loses_or_harms_work(shape, tmp_path):
    class Use(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.bench = bench = Bench()
            bench.open(IMAGE, "TYX", labels=200 * LOCKED.astype(np.uint8))
            bench.update(shape=shape)
            bench.select(1)
            self.first, self.errors = contents(bench.state), []
            bench.document.describe(0, {200: Structure("bone", locked=True)})
            bench.fits.failed.connect(self.errors.append)

        @rule(voxel=voxels, inside=st.booleans(), number=st.integers(1, 3))
        def click(self, voxel, inside, number):
            self.bench.inside = inside
            self.bench.select(number)
            self.bench.click(voxel, finish=False)

        @rule(voxel=voxels, label=st.integers(0, 3))
        def paint(self, voxel, label):
            mask = ball(SHAPE, voxel, 3, (9, 1, 1))
            self.bench.paint(mask, label)
            assert (self.bench.labels[mask & ~LOCKED] == label).all()
            assert shown(self.bench.state.pinned)[mask & ~LOCKED].all()

        @rule(index=st.integers(0, 9))
        def delete_seed(self, index):
            if count := len(seeds := self.bench.state.seeds):
                self.bench.set_seeds(seeds[np.arange(count) != index % count])

        @rule(name=st.sampled_from(["refit", "anew", "on", "back", "delete", "release", "cancel"]))
        def command(self, name):
            bench = self.bench
            actions = {"refit": lambda: bench.fit(Aim.REFIT), "anew": lambda: bench.fit(Aim.ANEW)}
            actions |= {"on": lambda: bench.propagate(1), "back": lambda: bench.propagate(-1)}
            actions |= {
                "delete": lambda: structures.delete(bench, [bench.key]),
                "release": bench.release_pins,
                "cancel": bench.cancel,
            }
            try:
                actions[name]()
            except InputError as error:
                self.errors.append(error)

        @rule(change=st.sampled_from([*Change, None, "snap"]), every=st.booleans())
        def operate(self, change, every):
            bench = self.bench
            bench.finish()
            pinned, before, bench.every = shown(bench.state.pinned), bench.labels, every
            if change == "snap":
                structures.snap(bench)
            elif change:
                structures.reshape(bench, change)
            else:
                structures.merge(bench, [(0, bench.number % 3 + 1)])
            bench.finish()
            np.testing.assert_array_equal(bench.labels[pinned] > 0, before[pinned] > 0)

        @rule(how=st.sampled_from(["hold", "stop", "one", "all"]))
        def let_fits_run(self, how):
            """A fit changes no pinned voxel, and none of an object that it is not for."""
            bench, state, before = self.bench, self.bench.state, self.bench.labels
            if how == "all":
                bench.finish()
            else:
                pace = 0 if how == "one" else 1e9
                bench.run_until(
                    lambda: (
                        bench.state is not state or bench.display.preview or not bench.fits.busy
                    ),
                    pace,
                )
            if how == "stop":
                bench.fits.stop()
            own = [0, *(number for _, number in state.tasks)]
            own += [it.operation.keywords["merged"] for it in state.tasks.values() if it.operation]
            kept = shown(state.pinned) | ~np.isin(before, own)
            np.testing.assert_array_equal(bench.labels[kept], before[kept])
            splitting = any(it.operation for it in state.tasks.values())  # takes its click back
            assert splitting or bench.state.seeds == state.seeds

        @rule(count=st.integers(1, 3))
        def undo_and_redo(self, count):
            document, before = self.bench.document, contents(self.bench.state)
            for _ in range(sum(document.undo() for _ in range(count))):
                document.redo()
            assert contents(self.bench.state) == before

        @rule()
        def undo(self):
            self.bench.display.undo()
            if not self.bench.state.structures:
                self.bench.display.redo()

        @rule()
        def save_and_load(self):
            self.bench.work().save(tmp_path / "a.shapefit-work")
            loaded, state = (
                Work.load(tmp_path / "a.shapefit-work").documents[0].maps[0],
                self.bench.state,
            )
            assert contents(loaded) == contents(state)
            assert loaded.tasks.keys() == {
                key for key, task in state.tasks.items() if not task.source
            }

        @invariant()
        def the_array_shows_the_document_and_the_lock_holds(self):
            display = self.bench.display
            np.testing.assert_array_equal(
                display.array, shown((display.preview or display.state).labels)
            )
            np.testing.assert_array_equal(self.bench.labels == 200, LOCKED)

        def teardown(self):
            self.bench.finish()
            assert all(isinstance(error, InputError) for error in self.errors), self.errors
            while self.bench.document.undo():
                pass
            assert contents(self.bench.state) == self.first

    chosen = settings(
        max_examples=25,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Use, settings=chosen)
