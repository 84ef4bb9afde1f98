import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage as ndi
from shapes import dice, noisy
from template_tools import acorn, ellipsoid, learnt, least_dice, middle, picture, topologies

import napari_shapefit as sf
from napari_shapefit.core import boxes
from napari_shapefit.core.fit import Patch
from napari_shapefit.template.fitting import warm_up


@pytest.mark.parametrize(
    ("shape", "radii", "spacing"),
    [((90, 120), (18, 40), (1, 1)), ((20, 60, 70), (24, 12, 20), (4, 1, 1))],
)
def test_a_ball_takes_the_clicked_objects_shape_and_label(shape, radii, spacing):
    truth = ellipsoid(shape, radii, spacing=spacing)
    steps = list(
        sf.deform_steps(
            noisy(truth), sf.Template.ball(len(shape)), [middle(truth)], [300], spacing=spacing
        )
    )
    assert dice(steps[-1].labels == 300, truth) > 0.95
    assert [step.converged for step in steps] == [False] * (len(steps) - 1) + [True]
    assert steps[0].labels.any() and steps[-1].energy[-1] <= steps[-1].energy[0] + 0.01


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_shell_finds_its_size_and_place_from_one_click(ndim):
    shape, radii = (64,) * ndim, np.array([20, 23, 21][:ndim])
    truth = ellipsoid(shape, radii) & ~ellipsoid(shape, radii - 5)
    fit = sf.deform(noisy(truth), sf.Template.shell(ndim), [(14, *(32,) * (ndim - 1))])
    assert dice(fit.labels > 0, truth) > 0.9


@pytest.mark.parametrize("size", [0.35, 1, 4])
def test_a_solid_templates_size_is_only_a_hint(size):
    template = sf.Template.from_labels(ellipsoid((50, 50), (10, 15)))
    truth = ellipsoid((160, 160), (15 * size, 10 * size))
    assert dice(sf.deform(noisy(truth), template, [(81, 80)]).labels > 0, truth) > 0.9


def test_the_heart_band_is_found_turned():
    band = ndi.rotate(np.pad(sf.Template.heart().shape_at(), 20)[::2, ::2], 125, order=0) > 0
    assert dice(sf.deform(noisy(band), sf.Template.heart(), [middle(band)]).labels > 0, band) > 0.85


@pytest.mark.parametrize("angle", [0.5, 2, 4])
def test_several_structures_at_any_rotation_without_appearance(angle):
    truth = acorn((90, 100), angle=angle, size=16, long=1.15)
    clicks = [middle(truth == 3) + 3, middle(truth == 7)]
    fit = sf.deform(picture(truth), sf.Template.from_labels(acorn()), clicks, [3, 7])
    assert least_dice(fit.labels, truth) > 0.9


def test_a_mottled_rim_is_not_taken_for_the_wall():
    truth = acorn((100, 110), size=22)
    rim = (truth == 3) & ~ellipsoid(truth.shape, 10.5)
    image = picture(truth) - 0.45 * rim * (np.indices(truth.shape).sum(0) % 6 < 3)
    clicks = [middle(truth == 3), middle(truth == 7)]
    fit = sf.deform(image, sf.Template.from_labels(acorn(size=15)), clicks, [3, 7])
    assert least_dice(fit.labels, truth) > 0.85


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image,
        lambda image: (2000 - 900 * image).astype(np.uint16),
        lambda image: 1e9 + image,
        lambda image: image * np.linspace(0.6, 1.4, image.shape[1]),
        lambda image: np.where(np.indices(image.shape).sum(0) % 53, image, np.nan),
    ],
)
def test_learnt_appearance_needs_no_click(change):
    truth = acorn((150, 130), angle=2.2, centre=(100, 45), long=1.1)
    assert least_dice(sf.deform(change(picture(truth)), learnt()).labels, truth) > 0.88


def test_learnt_appearance_is_mirrored_with_the_shape():
    truth = acorn(long=1.1)
    fit = sf.deform(picture(truth), learnt())
    other = sf.deform(picture(truth)[:, ::-1], learnt(), mirror=True)
    assert least_dice(other.labels[:, ::-1], fit.labels) > 0.96


@pytest.mark.parametrize("size", [6.5, 32])
def test_learnt_appearance_copes_with_sizes_far_from_the_examples(size):
    truth = acorn((130, 130), size=size, angle=1)
    fit = sf.deform(picture(truth), learnt(), [middle(truth == 3), middle(truth == 7)], [3, 7])
    assert least_dice(fit.labels, truth) > 0.8 and not fit.notes


def test_an_object_unlike_the_examples_follows_the_click_and_says_so():
    egg = ellipsoid((60, 60), (10, 13))
    template = sf.learn([egg], [picture(3 * egg)], effort=0.1)
    truth = ellipsoid((200, 200), 70)
    with pytest.warns(UserWarning, match=r"does not look like .* follows the clicks"):
        fit = sf.deform(picture(3 * truth), template, [(100, 100)])
    assert dice(fit.labels > 0, truth) > 0.9


def test_a_blank_image_holds_no_object():
    with pytest.raises(sf.InputError, match="nothing like the template"):
        sf.deform(np.zeros((80, 80)), learnt())


def test_mirroring():
    mask = np.zeros((60, 60), bool)
    mask[10:50, 15:25] = mask[40:50, 15:45] = mask[10:16, 15:32] = True
    options = {"probability": mask[:, ::-1], "stiffness": 100}
    template = sf.Template.from_labels(mask)
    fits = [sf.deform(mask, template, mirror=mirror, **options) for mirror in (False, True)]
    assert dice(fits[0].labels > 0, mask[:, ::-1]) < 0.9 < dice(fits[1].labels > 0, mask[:, ::-1])


def test_a_pose_is_the_first_step_and_picks_the_object():
    template = sf.Template.from_labels(acorn())
    wanted = acorn((70, 150), centre=(35, 105))
    image = picture(wanted + acorn((70, 150), centre=(35, 30)))
    pose = np.array([[1, 0, 15], [0, 1, 90], [0, 0, 1]])
    first, *_, final = sf.deform_steps(image, template, pose=pose)
    drawn = ndi.affine_transform(template.shape_at(), np.linalg.inv(pose), 0, image.shape, order=0)
    np.testing.assert_array_equal(first.labels, drawn)
    assert least_dice(final.labels, wanted) > 0.9


def test_a_posed_ball_needs_no_seed():
    truth, ball = ellipsoid((80, 80), (16, 22)), sf.Template.ball(2)
    fit = sf.deform(noisy(truth), ball, pose=ball.pose_at((42, 37), radius=17))
    assert dice(fit.labels > 0, truth) > 0.95


def test_a_probability_map_replaces_the_image():
    truth = acorn((70, 150), centre=(35, 105), angle=1, long=1.2)
    both = truth + acorn((70, 150), centre=(35, 30), size=18)
    maps = np.array([both == label for label in (2, 3, 7)])
    template = sf.Template.from_labels(acorn())
    fit = sf.deform(0 * both, template, [middle(truth == 3)], [3], probability=maps)
    assert least_dice(fit.labels, truth) > 0.96


def test_stiffness_resists_a_spur():
    ball = ellipsoid((80, 90), 20)
    spur = ellipsoid((80, 90), (6, 14), (40, 68))
    reached = [
        sf.deform(ball, sf.Template.ball(2), probability=ball | spur, stiffness=s).labels[40].sum()
        for s in (0.1, 30)
    ]
    assert reached[0] > 53 and reached[1] < 46


def test_box_and_barrier_are_never_entered():
    truth = ellipsoid((80, 100), (20, 35))
    barrier = np.zeros(truth.shape, np.uint16)
    barrier[:, 65:] = 256
    box = (slice(28, None), slice(None))
    for step in sf.deform_steps(
        noisy(truth), sf.Template.ball(2), [(40, 45)], box=box, barrier=barrier
    ):
        assert not step.labels[:28].any() and not step.labels[:, 65:].any()
    assert dice(step.labels[28:, :65] > 0, truth[28:, :65]) > 0.9


def test_a_guess_follows_the_object_until_it_vanishes():
    for template in (learnt(), sf.Template.from_labels(acorn())):
        fit = sf.Fit.from_labels(acorn())
        for frame in (1, 2):
            truth = acorn(centre=(36 + 2 * frame, 36), angle=0.15 * frame, long=1 + frame / 20)
            fit = sf.deform(picture(truth), template, guess=fit)
            assert least_dice(fit.labels, truth) > 0.88
        assert not sf.deform(picture(0 * truth), template, guess=fit).labels.any()


class Huge:
    """An image far too large to read, with one object."""

    shape, dtype = (200_000, 200_000), np.dtype(float)

    def __init__(self, corner, content):
        self.patch, self.read = (
            Patch(boxes.moved(boxes.whole(content.shape), corner), content),
            0,
        )

    def __getitem__(self, box):
        self.read += np.prod(boxes.shape(box))
        return 0.4 + self.patch.on(box)


def test_a_lazy_image_is_read_only_round_the_object():
    truth = acorn()
    image = Huge(150_000, picture(truth) - 0.4)
    fit = sf.deform(image, learnt(), [150_000 + middle(truth == 3)], [3])
    assert least_dice(fit.patch.on(image.patch.box), truth) > 0.88
    assert image.read < 200_000
    with pytest.raises(sf.InputError, match="too large to search"):
        sf.deform(image, learnt())


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["acorn", "heart", "shell", "ball"]),
    st.sampled_from([0, 1]),
    st.floats(4, 25),
)
def test_topology_and_jacobian_hold_under_noise_and_contrary_clicks(seed, name, stiffness, radius):
    rng = np.random.default_rng(seed)
    ndim = 3 if name in ("shell", "ball") and seed % 2 else 2
    template = (
        sf.Template.from_labels(acorn()) if name == "acorn" else sf.Template.BUILT_IN[name](ndim)
    )
    shape, spacing = (30,) * ndim, rng.uniform(1, 2.5, ndim)
    image = ndi.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 2))
    seeds = np.array(np.unravel_index(rng.choice(image.size, 8, replace=False), shape)).T
    labels = rng.choice([0, *template.labels], 8)
    pose = template.pose_at(rng.uniform(10, 20, ndim), spacing, radius)
    options = {"probability": image > 0} if name == "ball" else {}
    steps = list(
        sf.deform_steps(
            image,
            template,
            seeds,
            labels,
            spacing=spacing,
            pose=pose,
            stiffness=stiffness,
            **options,
        )
    )
    for step in steps[::-25]:
        assert step.model.least_jacobian > 0
    found = zip(
        template.labels,
        topologies(steps[-1].labels, template),
        template.shape.topologies,
        strict=True,
    )
    assert {label for label, has, wanted in found if has != wanted} <= set(steps[-1].cut_off)
    assert steps[-1].unmet == tuple(np.flatnonzero(steps[-1].labels[*seeds.T] != labels))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": sf.Template.ball(3)}, "template is 3D, but the image is 2D"),
        ({"template": "ball"}, "must be a Template"),
        ({"seeds": None}, "needs a seed"),
        ({"labels": [0]}, "needs a seed"),
        ({"seeds": [(3, 3), (9, 9)], "labels": [1, 2]}, "a call of its own"),
        ({"template": sf.Template.from_labels(acorn())}, r"labels are \[2, 3, 7\]"),
        ({"stiffness": -1}, "stiffness"),
        ({"pose": np.zeros((3, 3))}, "invertible"),
        ({"pose": np.eye(4)}, "3x3"),
        ({"pose": [[1, 0, 500], [0, 1, 0], [0, 0, 1]]}, "wholly outside"),
        ({"probability": np.zeros((3, 3))}, "probability must have shape"),
        ({"probability": np.full((40, 40), 255)}, "between 0 and 1"),
        ({"probability": np.zeros((40, 40))}, "shows no object"),
        ({"barrier": np.zeros((3, 3))}, "barrier has shape"),
        ({"barrier": np.ones((40, 40))}, "lies in another object"),
        ({"template": sf.Template.from_labels(acorn(), (1e3, 1e3)), "labels": [3]}, "same unit"),
        (
            {
                "template": sf.Template.from_labels(acorn()),
                "seeds": None,
                "start": sf.Fit.from_labels(np.full((40, 40), 3)),
            },
            "lack the template's 2",
        ),
    ],
)
def test_bad_input(options, message):
    usual = {"image": np.zeros((40, 40)), "template": sf.Template.ball(2), "seeds": [(20, 20)]}
    with pytest.raises(sf.InputError, match=message):
        sf.deform(**(usual | options))


def test_warming_up_loads_every_kernel():
    from napari_shapefit.core import interpolation, topology
    from napari_shapefit.evidence import descriptors
    from napari_shapefit.nn import convolution
    from napari_shapefit.template import appearance
    from napari_shapefit.template.deformation import lattice

    warm_up()
    for kernel in (
        interpolation._resample_axis,
        interpolation._sample,
        interpolation._splat,
        topology._flip,
        convolution.convolved,
        convolution.correlated,
        appearance._ramps,
        descriptors._values,
        lattice._rasterise,
    ):
        assert len(kernel.signatures) == 1


@pytest.mark.parametrize("resumed", [False, True])
def test_a_seed_on_the_barrier_is_unmet(resumed):
    disc, template = ellipsoid((64, 64), 18), sf.Template.ball(2)
    image, barrier = picture(3 * disc), np.zeros(disc.shape, bool)
    barrier[:, 40:] = True
    start = sf.deform(image, template, [(32, 25)], barrier=barrier) if resumed else None
    fit = sf.deform(image, template, [(32, 25), (32, 45)], barrier=barrier, start=start)
    assert fit.unmet == (1,) and not fit.labels[barrier].any()
    assert least_dice(fit.labels, disc & ~barrier) > 0.9
