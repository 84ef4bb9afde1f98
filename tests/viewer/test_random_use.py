"""Seeded random sequences of actions against the real widget."""

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from qtpy.QtTest import QTest
from shapes import ball
from viewer_tools import DISC_A, DISC_B, DISCS, A, noisy, wait

from napari_shapefit.editing.arrays.sparse import shown

OTHER = ball(DISCS.shape, (60, 62), 12)
voxels = st.sampled_from([(y, x) for y in range(24, 76, 7) for x in range(22, 110, 9)])
shapes = st.sampled_from(["free", "ball"])


@pytest.mark.drawn
def test_pins_and_other_objects_survive_anything(user, notices):
    user.open(noisy(DISC_A | DISC_B | OTHER))

    class Use(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            old = user.labels
            user.workspace.use_labels(user.viewer.add_labels(9 * OTHER.astype(np.uint8)))
            if old in user.viewer.layers:
                user.viewer.layers.remove(old)
            user.editor.update(pace=0.05)
            user.labels.brush_size = 5
            self.painted = np.zeros(DISCS.shape, bool)

        @initialize(shape=shapes)
        def outline_one(self, shape):
            user.editor.update(shape=shape)
            user.click(A)

        @rule(voxel=voxels, inside=st.booleans(), patient=st.booleans())
        def click(self, voxel, inside, patient):
            user.widget.tools.take("inside" if inside else "outside")
            user.click(voxel, settle=False)
            if patient:
                wait(lambda: user.controller.idle or user.editor.fits.paused)

        @rule(voxel=voxels, erase=st.booleans())
        def paint(self, voxel, erase):
            if not OTHER[voxel[0] - 3 : voxel[0] + 4, voxel[1] - 3 : voxel[1] + 4].any():
                label = 0 if erase else user.editor.number
                user.labels.paint(voxel, label)
                user.link.end_stroke()
                dab = ball(DISCS.shape, voxel, 2.5)
                self.painted |= dab
                assert (shown(user.state.labels)[dab] == label).all()
                assert shown(user.state.pinned)[dab].all()

        @rule(name=st.sampled_from(["Undo", "Redo", "Fit", "Start over", "New"]))
        def press(self, name):
            if name in ("Undo", "Redo", "New") or user.editor.number in user.data:
                user.press(name, settle=False)

        @rule(name=st.sampled_from(["toggle_pause", "step", "stop", "cancel"]))
        def control(self, name):
            getattr(user.editor if name == "cancel" else user.editor.fits, name)()

        @rule(index=st.integers(0, 9))
        def delete_seed(self, index):
            if count := len(user.seeds.data):
                user.seeds.remove([index % count])

        @rule(shape=shapes)
        def change_method(self, shape):
            user.editor.update(shape=shape)

        @rule(milliseconds=st.sampled_from([5, 40, 120]))
        def linger(self, milliseconds):
            QTest.qWait(milliseconds)

        @invariant()
        def nothing_is_harmed(self):
            QTest.qWait(5)
            np.testing.assert_array_equal(user.data == 9, OTHER)
            pinned, playback = shown(user.state.pinned), user.editor.fits.playback
            np.testing.assert_array_equal(user.data[pinned], shown(user.state.labels)[pinned])
            assert not (pinned & ~self.painted).any()
            on_show = playback.result if playback and playback.result else user.state
            np.testing.assert_array_equal(user.data, shown(on_show.labels))

        def teardown(self):
            user.editor.fits.paused = False
            user.settle()
            self.nothing_is_harmed()
            assert np.array_equal(user.seeds.data, user.state.seeds.points)
            for _ in range(100):
                user.labels.undo()
            np.testing.assert_array_equal(user.data, 9 * OTHER)
            assert not len(user.seeds.data) and not user.state.pinned.count

    chosen = settings(
        max_examples=8,
        stateful_step_count=30,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Use, settings=chosen)
    notices[:] = [text for text in notices if "nothing to fit" not in text]
