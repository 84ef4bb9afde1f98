"""Templates in the Segment widget."""

import numpy as np
import pytest
from shapes import ball, dice
from viewer_tools import DISC_A, DISC_B, DISCS, A, B, noisy, wait

import napari_shapefit as sf
from napari_shapefit.core.topology import topology
from napari_shapefit.template import fitting
from napari_shapefit.viewer.layers import geometry, navigation, roles

RING = ball(DISCS.shape, A, 22) & ~ball(DISCS.shape, A, 13)


def cell(centre):
    shape = DISCS.shape
    return (ball(shape, centre, 20).astype(np.uint8) + ball(shape, centre, 9)) % 3


def test_a_built_in_template_streams_and_keeps_its_topology(user):
    user.open(noisy(RING))
    user.choose(user.widget.mouse.shape, "Template: shell or ring")
    assert user.widget.template.isVisible()
    user.start((40, 54))
    assert user.data.any()
    user.finish()
    assert dice(user.data, RING) > 0.9
    user.key("Q")
    user.seeds.add([(40, column) for column in range(128)])  # would cut the ring, and undo a click
    user.settle()
    assert topology(user.data > 0) == topology(RING)
    assert (user.seeds.face_color[:, :3] == [1, pytest.approx(0.816, abs=0.01), 0]).all(1).any()
    assert "yellow seed" in user.status


def test_a_dropped_template_of_two_structures_takes_a_row_of_labels(user, tmp_path, notices):
    sf.Template.from_labels(cell(A)).save(tmp_path / "cell.shapefit")
    other = (60, 96)
    user.open(noisy(cell(A) + cell(other)))
    user.viewer.open(tmp_path / "cell.shapefit", plugin="napari-shapefit")
    wait(lambda: user.widget.mouse.shape.currentText() == "Template: cell")
    for centre in (A, other):
        user.press("New")
        user.choose(user.widget.template.structure, "Structure 2")
        user.click(centre)
    for label, truth in enumerate([cell(A) == 1, cell(A) == 2, cell(other) == 1, cell(other) == 2]):
        assert dice(user.data == label + 1, truth) > 0.85
    assert [(it.label, it.model_label) for it in user.regions()] == [
        (1, 1),
        (2, 2),
        (3, 1),
        (4, 2),
    ]
    user.choose(user.widget.mouse.shape, "Any shape")
    user.press("Pick")
    user.click(other)
    assert (user.editor.number, user.editor.structure) == (3, 1)
    assert user.editor.settings.template.labels == (1, 2)


def test_an_outlined_object_becomes_a_template_that_follows_a_probability(user, monkeypatch):
    user.open(noisy(DISC_A), name="image")
    user.click(A)
    user.viewer.add_image(DISC_B.astype(np.float32), name="classifier")
    user.choose(user.widget.mouse.shape, "From layer: image labels")
    user.choose(user.widget.more.probability, "classifier")
    user.widget.template.fields["stiffness"].value = 0.5
    user.widget.template.fields["mirror"].value = True
    calls, real = [], fitting.deform_steps
    monkeypatch.setattr(fitting, "deform_steps", lambda *a, **k: calls.append(k) or real(*a, **k))
    user.key("N")
    user.click(B)
    assert calls[0]["stiffness"] == 0.5
    assert dice(user.data == 2, DISC_B) > 0.9


@pytest.mark.parametrize("neighbour", ["mm", "um"])
def test_a_template_is_dragged_into_place(user, neighbour):
    user.open(units=neighbour)
    user.open(scale=(2, 2), translate=(10, -30), units="mm")
    navigation.bring_into_view(user.viewer, user.link)
    user.choose(user.widget.mouse.shape, "Template: ball or disc")
    user.press("Place by hand")
    layer = roles.find(user.viewer, "Template")
    user.drag((48, 64), (54, 80), B)
    centre = geometry.apply(geometry.between(layer, user.labels), np.argwhere(layer.data).mean(0))
    assert np.abs(centre - B).max() < 2
    user.press("Fit")
    assert dice(user.data, DISC_B) > 0.9
    assert layer not in user.viewer.layers


def test_a_handle_turns_and_scales_a_template(user):
    organ = ball((15, 96, 128), (7, 48, 64), 22, spacing=(4, 1, 1))
    user.open(noisy(organ), scale=(4, 1, 1))
    user.choose(user.widget.mouse.shape, "Template: ball or disc")
    user.press("Place by hand")
    layer = roles.find(user.viewer, "Template")
    before = geometry.between(layer, user.labels)
    middle = np.subtract(layer.data.shape, 1) / 2
    centre = geometry.apply(before, middle)
    arm = 0.96 * (geometry.apply(before, (middle[0], -0.5, -0.5)) - centre)  # just off a corner
    turn = 1.5 * np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    user.drag(centre + arm, centre + arm / 2, centre + turn @ arm)
    after = geometry.between(layer, user.labels)
    np.testing.assert_allclose(after[:3, :3] @ np.linalg.inv(before[:3, :3]), turn, atol=0.05)
    np.testing.assert_allclose(geometry.apply(after, middle), centre, atol=1e-6)
    user.press("Fit")
    assert dice(user.data, organ) > 0.9


def test_unsuitable_templates_are_refused(user, notices, tmp_path):
    user.open(np.stack([DISCS] * 5))
    (tmp_path / "bad.shapefit").write_text("no template")
    user.viewer.open(tmp_path / "bad.shapefit", plugin="napari-shapefit")
    wait(lambda: notices)
    assert "not a shapefit template" in notices.pop()
    user.editor.use_template(sf.Template.ball(2), "disc")
    user.click((2, *A))
    assert "This slice only" in notices.pop()
    user.editor.update(slice_only=True)
    user.press("Fit")
    assert dice(user.data[2], DISC_A) > 0.9
