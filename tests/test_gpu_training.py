"""The code for a GPU, run by torch on the processor."""

import json

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from napari_shapefit.nn import unet  # noqa: E402
from napari_shapefit.nn.optimiser import Optimiser  # noqa: E402
from training import loss, train  # noqa: E402
from training.gpu import learner, workers  # noqa: E402
from training.gpu.network import Network  # noqa: E402
from training.gpu.replay import Replay  # noqa: E402

CPU = torch.device("cpu")


def examples(rng, shapes):
    windows = [rng.random((*shape, workers.CHANNELS)).astype(np.float16) for shape in shapes]
    blocks = np.concatenate([window.reshape(-1, workers.CHANNELS) for window in windows])
    sizes = np.array([[np.prod(shape), 9, 5] for shape in shapes])
    return windows, workers.Examples(blocks, np.array(shapes), sizes)


def unpadded(batch):
    """The cues and the truth of each window."""
    for index, valid in enumerate(batch.valid[..., 0].numpy()):
        box = tuple(slice(n + 1) for n in np.argwhere(valid).max(0))
        shares = batch.shares[index].reshape(valid.shape)[box].numpy()
        truth = loss.Truth(shares, *batch.sizes[:, index, 0].tolist())
        yield batch.cues[index][box].float().movedim(-1, 0).numpy(), truth


@pytest.mark.parametrize("shapes", [[(9, 13), (16, 10)], [(5, 9, 11), (8, 12, 10)]])
def test_a_padded_batch_gives_the_gradient_that_the_package_gives(shapes):
    rng, ndim = np.random.default_rng(0), len(shapes[0])
    weights = unet.initial(rng, workers.CHANNELS - 1, 3, (8, 12, 8, 4), ndim)
    replay = Replay(ndim, 5000, CPU)
    replay.add(examples(rng, shapes)[1])
    batch = next(replay.batches(rng, 5))
    network = Network(list(map(torch.tensor, weights)), ndim, torch.float32)
    learner.learn(network, batch)
    each = []
    for cues, truth in unpadded(batch):
        run = unet.Pass(weights, cues)
        each.append(run.gradients(truth.slopes(run.outputs)))
    for found, *parts in zip(network.gradients(), *each, strict=True):
        np.testing.assert_allclose(found, sum(parts), atol=1e-3 * abs(sum(parts)).max())


def test_the_replay_shows_recent_windows_in_every_mirror_image():
    rng, replay, seen = np.random.default_rng(0), Replay(2, 100, CPU), set()
    for _ in range(3):  # the ring is overwritten, and the last window wraps round its end
        (window,), made = examples(rng, [(6, 8)])
        replay.add(made)
    turns = [np.rot90(it, k) for it in (window[..., -1], window[..., -1].T) for k in range(4)]
    for _, truth in unpadded(next(replay.batches(rng, 80))):
        seen.add([np.array_equal(truth.shares, turn) for turn in turns].index(True))
    assert len(seen) == 8


def test_the_optimiser_steps_as_it_does_in_numpy():
    rng = np.random.default_rng(0)
    plain = unet.initial(rng, 4, 3, (4,), 2)
    other, optimisers = list(map(torch.tensor, plain)), (Optimiser(2), learner._Optimiser(2))
    for _ in range(3):
        gradients = [rng.standard_normal(weight.shape, np.float32) for weight in plain]
        plain = optimisers[0].step(plain, gradients, 0.01)
        other = optimisers[1].step(other, list(map(torch.tensor, gradients)), 0.01)
    for found, wanted in zip(other[:-1], plain, strict=False):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_a_run_learns_and_can_be_resumed(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(learner.BATCH, 2, 8)
    monkeypatch.setitem(learner.STORED, 2, 10**7)
    files = [f"--checkpoint={tmp_path / 'run.npz'}", f"--output={tmp_path / 'network.npz'}"]
    for steps in (2, 60):
        options = ["--device=cpu", "--workers=1", "--objects=20", "--rate=0.04"]
        train.main(["2", *files, *options, f"--steps={steps}", "--widths", "8", "8"])
    record = json.loads((tmp_path / "network.json").read_text())
    assert [run["from_step"] for run in record["runs"]] == [0, 2]
    assert record["validation"]["60"] > record["validation"]["2"] + 0.1
