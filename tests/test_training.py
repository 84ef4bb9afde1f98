import numpy as np
import pytest
from scipy.special import expit, log_expit

from napari_shapefit.core import archive
from napari_shapefit.evidence import cues, prediction
from napari_shapefit.nn import unet
from napari_shapefit.nn.weights import trained
from training import lessons, prompts, scenes, train


@pytest.mark.parametrize(("ndim", "count"), [(2, 40), (3, 4)])
def test_seeds_lie_in_their_object_and_its_box(ndim, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        scene = scenes.generated(rng, ndim)
        target, truth = prompts.prompted(rng, scene)
        seeds = target.scene.seeds
        assert np.isfinite(scene.image).all()
        assert (truth.at(seeds.points) == (seeds.labels == target.label)).all()
        assert len(seeds[seeds.labels == target.label].inside(target.scene.box)) == len(
            target.points
        )


def test_a_guess_is_near_its_object_but_not_on_it(monkeypatch):
    monkeypatch.setitem(lessons.GUESSED, 2, 1)
    rng = np.random.default_rng(0)
    firsts = [next(lessons.lessons(rng, scenes.generated(rng, 2), trained(2))) for _ in range(20)]
    guessed = np.median([lesson.dice(lesson.cues[8] > 0) for lesson, _ in firsts])
    found = np.median([lesson.dice(run.outputs[0] > 0) for lesson, run in firsts])
    assert 0.5 < guessed < 0.85 < found


def test_the_losses_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    outputs, truth = rng.normal(size=(2, 6, 7)), rng.random((6, 7))
    lesson = lessons.Lesson(None, truth, truth.sum(), True)
    outline, score = lesson.slopes(outputs)
    truth, step = truth**2 * (3 - 2 * truth), 1e-6 * np.eye(42).reshape(42, 6, 7)

    def entropy(logits, wanted):
        return -np.sum(wanted * log_expit(logits) + (1 - wanted) * log_expit(-logits))

    def outline_loss(logits):
        overlap = np.sum(expit(logits) * truth) / (np.sum(expit(logits) + truth) + 1)
        weight = lessons.ENTROPY / (truth.sum() + 0.03 * truth.size)
        return weight * entropy(logits, truth) - lessons.OVERLAP * overlap

    def score_loss(merits):
        right = np.interp(lesson.dice(outputs[0] > 0), [lessons.WRONG, lessons.RIGHT], [0, 1])
        return lessons.SCORE * entropy(np.sum(prediction.votes(expit(outputs[0])) * merits), right)

    first, second = (
        np.array([loss(at + s) - loss(at - s) for s in step]) / 2e-6
        for loss, at in zip((outline_loss, score_loss), outputs, strict=True)
    )
    np.testing.assert_allclose(outline.ravel(), first / (8 * (abs(first).sum() + 0.02)), 1e-3)
    np.testing.assert_allclose(score.ravel(), second, 1e-3)


def test_training_learns_and_writes_weights_that_load(tmp_path):
    rng = np.random.default_rng(0)
    first = unet.initial(rng, cues.COUNT, 2, (8, 8), 2)
    weights, dices = zip(*train.training(rng, first, 2, np.full(40, 0.03)), strict=True)
    assert np.mean(dices[-10:]) > max(0.5, dices[0] + 0.1)
    train.save(tmp_path / "unet.npz", weights[-1])
    loaded = archive.load(tmp_path / "unet.npz", "network", 1, dict)
    for found, saved in zip(loaded.values(), weights[-1], strict=True):
        np.testing.assert_allclose(found, saved, atol=2e-3)


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_packages_weights_are_of_the_network_that_is_trained(ndim):
    first = unet.initial(np.random.default_rng(0), cues.COUNT, 2, train.WIDTHS[ndim], ndim)
    assert [w.shape for w in trained(ndim)] == [w.shape for w in first]
