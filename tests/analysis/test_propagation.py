from functools import partial

import numpy as np
import pytest
from shapes import ball, dice, noisy

import napari_shapefit as sf
from napari_shapefit.workflows import samples


def test_cells_keep_their_labels_and_one_that_vanishes_is_dropped():
    image, truth, seeds = samples.moving_cells()
    first = sf.grow(image.data[0], seeds[:, 1:], [1, 2, 3], spacing=image.spacing)
    fits = [fit for _, fit in sf.propagate(first, image.data[1:]) if fit.converged]
    assert len(fits) == 11
    for fit, expected in zip(fits, truth[1:], strict=True):
        assert min(row["dice"] for row in sf.evaluate(fit, expected)) > 0.9


@pytest.mark.parametrize("name", ["ball", "shell"])
def test_a_template_keeps_following_over_many_frames(name):
    def frame(time):
        hole = ball((60, 160), (30, 25 + 3 * time), 8 * (name == "shell"))
        return ball((60, 160), (30, 25 + 3 * time), 15) & ~hole

    template = getattr(sf.Template, name)(2)
    first = sf.deform(noisy(frame(0)), template, [(19, 25) if name == "shell" else (30, 25)])
    frames = (noisy(frame(time), seed=time) for time in range(1, 36))
    *_, (_, last) = sf.propagate(first, frames, partial(sf.deform_steps, template=template))
    assert dice(last.labels, frame(35)) > 0.95


def test_each_frame_starts_from_the_last_and_an_empty_one_ends_it():
    def shrink(frame, guess):
        yield sf.Fit.from_labels(np.pad(guess.labels[:, 1:], ((0, 0), (0, 1))))

    start = sf.Fit.from_labels(np.array([[1, 1, 1, 0]]))
    steps = sf.propagate(start, "abcde", shrink)
    assert [(frame, fit.labels.sum()) for frame, fit in steps] == [("a", 2), ("b", 1), ("c", 0)]


@pytest.mark.parametrize("column", [92, 112])
def test_a_seed_on_a_second_piece_adds_to_the_object_that_is_followed(column):
    main, second = ball((96, 128), (48, 60), 18), ball((96, 128), (48, column), 7)
    image = 100 * (main | second) + np.random.default_rng(0).normal(0, 4, main.shape)
    both = sf.grow(image, [(48, column)], guess=sf.Fit.from_labels(main))
    for fit in (both, sf.grow(image, [(48, column)], guess=both)):
        assert dice(fit.labels > 0, main | second) > 0.95
        assert fit.labels[second].mean() > 0.8
