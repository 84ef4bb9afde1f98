import numpy as np
import pytest
from shapes import dice
from template_tools import (
    acorn,
    ellipsoid,
    learnt,
    least_dice,
    picture,
    population,
    topologies,
)
from threadpoolctl import threadpool_limits

import napari_shapefit as sf


def elongation(mask):
    least, *_, most = np.linalg.eigvalsh(np.cov(np.argwhere(mask).T))
    return np.sqrt(most / least)


def test_the_mean_and_the_one_real_mode_are_found_in_unaligned_masks():
    template = learnt()
    assert elongation(template.shape_at() == 3) < 1.07
    assert template.variance_explained[0] > 0.6
    assert min(elongation(template.shape_at([w]) == 3) for w in (-2, 2)) > 1.15
    area = np.sum(template.shape_at() == 3) * np.prod(template.spacing)
    masks, spacings, _ = population()
    areas = [np.sum(m == 3) * np.prod(s) for m, s in zip(masks, spacings, strict=True)]
    assert area == pytest.approx(np.mean(areas), rel=0.1)


def test_mode_weights_measure_the_shape():
    lengths = [0.8, 0.9, 1.0, 1.1, 1.2]
    fits = [sf.deform(picture(acorn(long=long, angle=9 * long)), learnt()) for long in lengths]
    weights = [fit.model.mode_weights[0] for fit in fits]
    assert abs(np.corrcoef(lengths, weights)[0, 1]) > 0.97
    assert 1.5 < np.ptp(weights) < 4


def test_extreme_weights_keep_the_topology():
    template = learnt()
    assert topologies(template.shape_at([4]), template) == template.shape.topologies


def test_the_starting_template_fixes_only_the_topology():
    masks = [ellipsoid((60, 60), (10 + i, 20 + 2 * i)) for i in range(3)]
    template = sf.learn(masks, template=sf.Template.ball(2))
    assert elongation(template.shape_at()) == pytest.approx(2, abs=0.1)


def test_one_example_in_3d_with_channels():
    def channels(mask):
        return np.stack([picture(mask), picture(0 * mask, seed=1)], -1)

    masks = [acorn((32,) * 3, size=7.5 - i / 2, angle=i / 2, long=1.1 - i / 10) for i in range(2)]
    images = [channels(mask) for mask in masks]
    template = sf.learn(masks[1:], images[1:], channel_axis=-1, effort=0.3)
    assert least_dice(sf.deform(images[0], template, channel_axis=-1).labels, masks[0]) > 0.85
    with pytest.raises(sf.InputError, match="2 channel"):
        sf.deform(images[0][..., 0], template)


def test_channels_of_noise_do_not_hide_the_object():
    def channels(mask, seed):
        noise = [picture(0 * mask, seed=10 * seed + n) for n in range(1, 6)]
        return np.stack([picture(mask, seed=seed), *noise])

    masks, spacings, _ = population()
    images = [channels(mask, seed) for seed, mask in enumerate(masks)]
    template = sf.learn(masks, images, spacings=spacings, channel_axis=0, effort=0.1)
    for seed in range(22, 26):
        truth = acorn(angle=seed)
        fit = sf.deform(channels(truth, seed), template, channel_axis=0)
        assert least_dice(fit.labels, truth) > 0.85


def test_an_example_joins_a_saved_template_in_fewer_steps(tmp_path):
    truth = acorn(long=1.3)
    image = picture(truth) - 0.55 * (truth == 7)  # a dark lobe, which no example has had
    learnt().save(tmp_path / "t")
    steps = list(
        sf.learn_steps([truth], [image], start=sf.Template.load(tmp_path / "t"), effort=0.15)
    )
    joined = steps[-1].template
    assert len(joined.examples) == 9
    assert sum(step.stage == "Learning the appearance" for step in steps) < 10  # 22 from nothing
    fits = [sf.deform(image, it, guess=sf.Fit.from_labels(truth)) for it in (learnt(), joined)]
    assert dice(fits[0].labels == 7, truth == 7) < 0.7 < 0.85 < least_dice(fits[1].labels, truth)
    assert least_dice(sf.deform(picture(acorn()), joined).labels, acorn()) > 0.88


def test_joining_needs_the_examples_and_an_image():
    with pytest.raises(sf.InputError, match="needs its image"):
        sf.learn([acorn()], start=learnt())
    with pytest.raises(sf.InputError, match="holds no examples"):
        sf.learn([acorn()], [acorn()], start=learnt().without_examples())


def test_a_mirrored_template_has_mirrored_examples():
    example = learnt().examples[1]
    flipped = learnt().mirrored().examples[1]
    np.testing.assert_array_equal(flipped.image.values, example.image.values[..., ::-1])
    np.testing.assert_array_equal(flipped.truth().values, example.truth().values[..., ::-1])


def rings(ndim):
    """Two open ones, and two closed."""
    masks = [ellipsoid((50, 50), r) & ~ellipsoid((50, 50), r - 5) for r in (16, 17, 18, 19)]
    for mask in masks[:2]:
        mask[23:27, 25:] = False
    return masks if ndim == 2 else [np.stack([mask] * 4) for mask in masks]


@pytest.mark.parametrize(("ndim", "closed"), [(2, (1, 1, 0)), (3, (1, 0, 1))])
def test_closed_rings_win_a_tie_with_open_ones(ndim, closed):
    *_, result = sf.learn_steps(rings(ndim))
    assert result.template.shape.topologies == (closed,)
    assert [note.split(" has")[0] for note in result.notes] == [
        "label 1 of example 1",
        "label 1 of example 2",
    ]


def test_a_closed_ring_that_joins_outvotes_an_open_one():
    broken, _, whole, _ = rings(2)
    with pytest.warns(UserWarning, match="example 1 has 1 piece, 0 holes"):
        assert sf.learn([whole], start=sf.learn([broken])).shape.topologies == ((1, 1, 0),)


def test_slips_of_the_brush_are_no_part_of_the_shape():
    flat, deep = ellipsoid((40, 40), 14), ellipsoid((30, 30, 30), 10)
    flat[20, 20], flat[2, 2], deep[15, 15] = False, True, False
    for mask in (flat, deep):
        with pytest.warns(UserWarning, match="but the template's has 1 piece, 0 holes, 0 tunnels"):
            assert sf.learn([mask]).shape.solid


def test_roundish_examples_keep_their_orientation():
    masks = [ellipsoid((50, 50), radii) for radii in ((15, 17), (16, 15), (18, 16))]
    assert sf.learn(masks).shape.turns[:, [0, 1], [0, 1]].min() > 0.95


def test_odd_examples_are_named():
    masks = [acorn() for _ in range(6)]
    masks[3][36, :30] = 0
    masks[4][masks[4] == 7] = 0
    masks[5][0, 0] = 9
    with pytest.warns(UserWarning) as caught:
        template = sf.learn(masks, names=list("abcdef"))
    assert [str(warning.message) for warning in caught] == [
        "e has labels [2, 3] instead of [2, 3, 7], and is left out",
        "f has labels [2, 3, 7, 9] instead of [2, 3, 7]; the others count as background",
        "label 2 of d has 1 piece, 0 holes, 0 tunnels, but the template's has 1 piece, 1 hole, "
        "0 tunnels",
    ]
    assert topologies(template.shape_at(), template)[0] == (1, 1, 0)


def test_one_structure_may_have_any_number():
    disc = ellipsoid((30, 30), 9)
    assert sf.learn([disc * label for label in (4, 5, 6)]).labels == (4,)
    with pytest.warns(UserWarning, match=r"example 1 has labels \[255\] instead of \[1\]"):
        assert sf.learn([255 * disc, disc, disc]).labels == (1,)


def test_steps_report_progress_and_repeat_exactly_on_any_number_of_threads(monkeypatch):
    masks = population()[0][:3]
    images = [picture(mask) for mask in masks]
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)
    with threadpool_limits(1):
        steps = list(sf.learn_steps(masks, images, effort=0.02))
    fractions = [step.fraction for step in steps]
    assert fractions == sorted(fractions) and (fractions[0], fractions[-1]) == (0, 1)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)
    with threadpool_limits(2):
        again = sf.learn(masks, images, effort=0.02).to_arrays()
    assert all(np.array_equal(a, again[name]) for name, a in steps[-1].template.to_arrays().items())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"masks": []}, "at least one"),
        ({"masks": [acorn(), acorn(), 0 * acorn()]}, "example 3 is empty"),
        ({"masks": [acorn(), acorn(), acorn()[None]]}, "example 3 is 3D"),
        ({"images": [acorn()]}, "3 masks, but 1 images"),
        ({"images": [acorn()[1:]] * 3}, "image of example 1 has shape"),
        ({"spacings": [(1, 1)]}, "1 spacings"),
        ({"template": sf.Template.ball(3)}, "template is 3D"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(sf.InputError, match=message):
        sf.learn(**({"masks": [acorn()] * 3} | options))
