import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.special import expit, log_expit
from shapes import ball, noisy

from napari_shapefit.core import boxes
from napari_shapefit.evidence import cues, prediction
from napari_shapefit.nn import unet, weights
from napari_shapefit.nn.weights import network, trained, weights_file
from training import crops, loss, manifest, masks, pool, prompts, rounds, scenes, train, validation
from training.checkpoint import Checkpoint
from training.learner import Learner

both = pytest.mark.parametrize("ndim", [2, 3])
each_network = pytest.mark.parametrize("correcting", [False, True])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A pool of one 2D and one 3D kind, whose images share their names."""
    path, entries = tmp_path_factory.mktemp("pool"), []
    for kind, shape in (("discs", (60, 70)), ("balls", (30, 40, 44))):
        for index in range(8):
            labels = 5 * ball(shape, np.divide(shape, 2), 7 + index / 2).astype(np.uint8)
            files = [f"{kind}-{index}-{part}.nii.gz" for part in ("image", "label")]
            for values, name in zip((noisy(labels, seed=index), labels), files, strict=True):
                sitk.WriteImage(sitk.GetImageFromArray(values), path / name)
            entry = {"name": f"case {index}", "kind": kind, "spacing": [1] * len(shape)}
            entries.append(entry | {"images": files[:1], "label": files[1]})
    (path / "tasks").mkdir()
    (path / "tasks" / "open.json").write_text(json.dumps({"train": entries}))
    return path


def test_a_name_is_on_one_side_of_the_split_in_every_kind(folder):
    held_out = pool.load(folder).validation
    widths = [
        [boxes.shape(case.extents[5])[-1] for case in held_out if case.kind == kind]
        for kind in ("discs", "balls")
    ]
    assert 0 < len(widths[0]) < 4
    assert widths[0] == widths[1]


@pytest.mark.parametrize("kind", ["discs", "balls"])
def test_a_crop_moves_its_labels_with_its_image(folder, kind, monkeypatch):
    monkeypatch.setattr(crops, "_repainted", lambda rng, image, *_: image)
    rng = np.random.default_rng(0)
    case = next(case for case in pool.load(folder).training if case.kind == kind)
    for _ in range(8):
        scene = crops.labelled(rng, case)
        inside = scene.masks[scene.targets[0]].on(boxes.whole(scene.image.shape[1:]))
        brightest = scene.image[0] >= np.sort(scene.image[0], None)[-inside.sum()]
        assert brightest[inside].mean() > 0.9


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
    monkeypatch.setitem(rounds.GUESSED, 2, 1)
    rng = np.random.default_rng(0)
    scene_rounds = (
        rounds.rounds(rng, scenes.generated(rng, 2), network(2, False)) for _ in range(80)
    )
    firsts = [first for examples in scene_rounds if (first := next(examples, None))]
    firsts = [first for first in firsts if first.network_input.target.scene.guess]
    guessed = np.median([truth.dice(shown.cues[8] > 0) for shown, truth in firsts])
    found = np.median([truth.dice(network(2, False)(shown.cues)[0] > 0) for shown, truth in firsts])
    assert 0.5 < guessed < 0.85 < found


def test_a_simulated_correction_goes_against_the_last_answer_and_improves_it():
    rng, gains = np.random.default_rng(0), []
    while len(gains) < 30:
        for shown, truth in rounds.rounds(rng, scenes.generated(rng, 2), network(2, False)):
            if shown.target.missed:
                assert shown.cues[13].any()
                gains.append(
                    truth.dice(network(2, False)(shown.cues)[0] > 0) - truth.dice(shown.cues[8] > 0)
                )
    assert np.mean(np.array(gains) > 0) > 0.7


def test_the_network_for_corrections_is_shown_nothing_else():
    rng = np.random.default_rng(0)
    users = (
        rounds.correction_rounds(rng, scenes.generated(rng, 2), network(2, False)) for _ in range(8)
    )
    shown = [example.network_input for examples in users for example in examples]
    assert len(shown) > 8
    assert all(it.target.missed and it.cues[8].any() for it in shown)


def test_a_redrawn_border_is_near_the_true_one_and_agrees_with_the_seeds():
    rng, dices = np.random.default_rng(0), []
    for _ in range(30):
        target, truth = prompts.prompted(rng, scenes.generated(rng, 2))
        redrawn, seeds = masks._redrawn(rng, target, truth), target.scene.seeds
        assert (redrawn.at(seeds.points) == (seeds.labels == target.label)).all()
        dices.append(masks.dice(redrawn, truth))
    assert 0.8 < min(dices) < np.median(dices) < 0.99


def test_the_losses_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    outputs, truth = rng.normal(size=(3, 6, 7)), rng.random((6, 7))
    wanted = loss.Truth(truth, truth.sum())
    outline, score, confidence = wanted.slopes(outputs)
    truth, step = truth**2 * (3 - 2 * truth), 1e-6 * np.eye(42).reshape(42, 6, 7)
    dice, votes = wanted.dice(outputs[0] > 0), prediction.votes(expit(outputs[0]))

    def entropy(logits, wanted):
        return -np.sum(wanted * log_expit(logits) + (1 - wanted) * log_expit(-logits))

    def outline_loss(logits):
        overlap = np.sum(expit(logits) * truth) / (np.sum(expit(logits) + truth) + 1)
        weight = loss.ENTROPY / (truth.sum() + 0.03 * truth.size)
        return weight * entropy(logits, truth) - loss.OVERLAP * overlap

    def score_loss(merits):
        right = np.interp(dice, [loss.WRONG, loss.RIGHT], [0, 1])
        return loss.SCORE * entropy(np.sum(votes * merits), right)

    def confidence_loss(estimates):
        return loss.CONFIDENCE * entropy(np.sum(votes * estimates), dice)

    first, second, third = (
        np.array([term(at + s) - term(at - s) for s in step]) / 2e-6
        for term, at in zip((outline_loss, score_loss, confidence_loss), outputs, strict=True)
    )
    np.testing.assert_allclose(outline.ravel(), first / (8 * (abs(first).sum() + 0.02)), 1e-3)
    np.testing.assert_allclose(score.ravel(), second, 1e-3)
    np.testing.assert_allclose(confidence.ravel(), third, 1e-3)


def test_training_learns():
    rng = np.random.default_rng(0)
    first = unet.initial(rng, cues.COUNT, prediction.OUTPUTS, (8, 8), 2)
    state = Checkpoint(first, first, first, {}, {"steps": 0, "examples": 0})
    dices = [Learner(2, [], [], 0).advance(state, [0.03] * steps) for steps in (1, 24, 5)]
    assert dices[-1] > max(0.5, dices[0] + 0.1)


def test_a_run_that_is_killed_and_resumed_ends_like_an_unbroken_one(folder, tmp_path, monkeypatch):
    def run(name):
        files = ["--checkpoint", tmp_path / f"{name}-run.npz", "--output", tmp_path / f"{name}.npz"]
        options = ["--steps=2", "--save-every=1", "--validate-every=1", "--objects=2", "--seed=3"]
        train.main(["2", str(folder), *map(str, files), *options, "--widths", "8", "16"])

    def killed(state, path, save=Checkpoint.save):
        save(state, path)
        raise KeyboardInterrupt

    run("whole")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", killed)
        run("broken")
    assert not (tmp_path / "broken.npz").exists()
    run("broken")

    whole, broken = (Checkpoint.load(tmp_path / f"{name}-run.npz") for name in ("whole", "broken"))
    for first, second in zip(whole.weights, broken.weights, strict=True):
        np.testing.assert_array_equal(first, second)
    for found, best in zip(weights.load(tmp_path / "broken.npz"), broken.best, strict=True):
        np.testing.assert_allclose(found, best, atol=2e-3)
    record = json.loads((tmp_path / "broken.json").read_text())
    assert [(part["seed"], part["from_step"]) for part in record["runs"]] == [(3, 0), (3, 1)]
    assert record["validation_score"] == max(record["validation"].values())
    assert record["started_from"] is None
    assert [len(weight) for weight in broken.weights[:4]] == [8, 8, 16, 16]
    assert set(record["data"]["training"]) == {"discs", "balls"}


def test_the_network_for_corrections_starts_from_the_one_that_outlines(tmp_path):
    files = [f"--checkpoint={tmp_path / 'run.npz'}", f"--output={tmp_path / 'new.npz'}"]
    train.main(["2", "--corrections", *files, "--steps=1", "--objects=2"])
    record = json.loads((tmp_path / "new.json").read_text())
    assert record["started_from"]["sha256"] == manifest.digest(weights_file(2))
    pairs = zip(weights.load(tmp_path / "new.npz"), trained(2, False), strict=True)
    assert 0 < max(abs(new - old).max() for new, old in pairs) < 0.05


def test_validating_corrections_leaves_the_first_outline_to_the_package():
    scene = scenes.generated(np.random.default_rng(1), 2)
    blank = [0 * weight for weight in trained(2, False)]
    usual = validation.dices(trained(2, False), False, scene, 0)[0]
    assert validation.dices(blank, True, scene, 0)[0] == pytest.approx(usual, abs=0.01)
    assert validation.dices(blank, False, scene, 0)[0] < usual - 0.05


def test_appended_cues_channels_and_outputs_leave_the_answers_as_they_were():
    rng = np.random.default_rng(0)
    old, inputs = unet.initial(rng, 5, 2, (8, 8), 2), noisy(np.zeros((cues.COUNT, 12, 12)), 1)
    wider = train.widened(old, unet.initial(rng, cues.COUNT, 3, (12, 16), 2))
    found = unet.Pass(wider, inputs).outputs
    np.testing.assert_allclose(found[:2], unet.Pass(old, inputs[:5]).outputs, atol=1e-5)


@both
@each_network
def test_the_packages_weights_are_of_the_network_that_is_trained(ndim, correcting):
    rng = np.random.default_rng(0)
    first = unet.initial(rng, cues.COUNT, prediction.OUTPUTS, train.WIDTHS[ndim], ndim)
    assert [w.shape for w in trained(ndim, correcting)] == [w.shape for w in first]
    assert weights_file(ndim, correcting).stat().st_size < 15e6 / 4


@both
@each_network
def test_the_packages_weights_were_trained_on_the_present_inputs(ndim, correcting):
    record = json.loads(weights_file(ndim, correcting).with_suffix(".json").read_text())
    assert record["sha256"] == manifest.digest(weights_file(ndim, correcting))
    advice = "the network's inputs have changed: train it again, as docs/training.md says"
    np.testing.assert_allclose(manifest.inputs(ndim), record["inputs"], 5e-3, 2e-3, err_msg=advice)
