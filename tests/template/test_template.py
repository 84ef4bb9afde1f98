import numpy as np
import pytest
from template_tools import acorn, learnt, least_dice, middle, picture, topologies

import napari_shapefit as sf
from napari_shapefit.core import archive, boxes
from napari_shapefit.template.deformed import Deformed


def cropped(labels):
    return labels[boxes.bounds(labels)]


@pytest.mark.parametrize(
    ("name", "ndim", "holes"),
    [("ball", 2, 0), ("ball", 3, 0), ("shell", 2, 1), ("shell", 3, 1), ("heart", 2, 2)],
)
def test_built_in_shapes(name, ndim, holes):
    template = sf.Template.BUILT_IN[name](ndim)
    assert topologies(template.shape_at(), template) == ((1, holes, 0),)


def test_a_template_keeps_its_mask_voxel_for_voxel():
    mask = acorn((20, 50, 50), spacing=(2.5, 1, 1), size=12)
    template = sf.Template.from_labels(mask, (2.5, 1, 1))
    assert (template.labels, template.spacing) == ((2, 3, 7), (2.5, 1, 1))
    np.testing.assert_array_equal(cropped(template.shape_at()), cropped(mask))
    np.testing.assert_array_equal(template.mirrored().shape_at(), template.shape_at()[..., ::-1])


def test_modes_are_mirrored_too():
    template = learnt()
    assert least_dice(template.mirrored().shape_at([2]), template.shape_at([2])[:, ::-1]) > 0.98


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros((5, 5)), "is empty"),
        (np.ones(5), "2D or 3D"),
        (np.full((5, 5), 0.5), "whole numbers"),
        (np.full((5, 5), np.nan), "whole numbers"),
        (np.arange(49).reshape(7, 7), "48 labels"),
        (np.pad([[1]], (0, 900)) + np.pad([[2]], (900, 0)), "too small or thin"),
    ],
)
def test_bad_masks(mask, message):
    with pytest.raises(sf.InputError, match=message):
        sf.Template.from_labels(mask)


def test_a_saved_template_fits_the_same(tmp_path):
    learnt().save(tmp_path / "acorn.shapefit")
    image = picture(acorn())
    fits = [sf.deform(image, t) for t in (learnt(), sf.Template.load(tmp_path / "acorn.shapefit"))]
    np.testing.assert_array_equal(fits[0].labels, fits[1].labels)


def test_names_are_kept_in_the_file_and_when_examples_join(tmp_path):
    segments = {2: sf.io.Segment("wall", (1.0, 0.0, 0.5)), 3: sf.io.Segment("cœur", parent=2)}
    sf.learn([acorn()], segments=segments | {9: sf.io.Segment("other")}).save(tmp_path / "t")
    assert sf.learn([acorn()], start=sf.Template.load(tmp_path / "t")).segments == segments
    assert sf.Template.from_labels(acorn(), segments=segments).segments == segments


def test_saved_templates_from_find_and_from_learn_find_objects(tmp_path):
    image = picture(np.tile(acorn((50, 60), size=10), (2, 2)))
    example = np.pad(acorn((50, 60), size=10) > 0, ((0, 50), (0, 60)))
    for template in (sf.find(image, example).template, learnt()):
        template.save(tmp_path / "t")
        found = [sf.find(image, it).scores for it in (template, sf.Template.load(tmp_path / "t"))]
        assert found[0] and found[0] == pytest.approx(found[1])


@pytest.mark.parametrize(("version", "inputs"), [(1, 1), (2, 3), (3, 4)])
def test_each_version_has_this_layout(tmp_path, version, inputs):
    """A file written by hand from the documentation. Every release must read it."""
    inside = 6.4 - np.hypot(*np.indices((21, 21), np.float32) - 10)
    layers = [
        np.zeros(shape, np.float32) for shape in ((4, 9 * inputs + 1), (4, 37), (4, 37), (2, 5))
    ]
    layers[0][0, 4] = layers[1][0, 4] = layers[2][0, 4] = 1  # each passes the image on
    layers[3][1] = 8, 0, 0, 0, -2
    arrays = {
        "format": "shapefit template",
        "version": version,
        "labels": [5],
        "topologies": [[1, 0, 0]],
        "distances": [-inside, inside],
        "spacing": [1.0, 1.0],
        "sized": True,
        "pitch": 1.0,
        "modes": np.ones((1, 2, 21, 21), np.float32),
        "variance_explained": [0.9],
        "window_origin": [0.0, 0.0],
        "window_step": [1.0, 1.0],
        "prior": [np.clip(inside / 6 + 0.5, 0, 1)],
        "mean_image": [np.sign(inside)],
        **{f"layer_{i}": layer for i, layer in enumerate(layers)},
    }
    np.savez(tmp_path / "old.npz", **arrays)
    template = sf.Template.load(tmp_path / "old.npz")
    np.testing.assert_array_equal(template.shape_at(), 5 * (inside > 0))
    np.testing.assert_array_equal(template.shape_at([1])[1:, 1:], 5 * (inside > 0)[:-1, :-1])
    truth = np.pad(5 * (inside > 0), 9)
    assert least_dice(sf.deform(truth, template).labels, truth) > 0.9
    template.save(tmp_path / "new.npz")
    with np.load(tmp_path / "new.npz") as saved:
        assert set(saved) == set(arrays)
        changed = [name for name, value in arrays.items() if not np.array_equal(saved[name], value)]
        assert changed == ["version", "layer_0"] * (version < 3)
        np.testing.assert_array_equal(
            saved["layer_0"], np.pad(layers[0], ((0, 0), (0, 36 - 9 * inputs)))
        )


@pytest.mark.parametrize("name", ["distances", "modes", "labels", "pitch", "layer_3", "prior"])
def test_arrays_that_do_not_fit_together_are_refused(tmp_path, name):
    arrays = learnt().to_arrays()
    arrays[name] = np.atleast_1d(arrays[name])[1:]
    archive.save(tmp_path / "t", "template", 1, arrays)
    with pytest.raises(sf.InputError, match="damaged template"):
        sf.Template.load(tmp_path / "t")


def test_a_tiny_file_that_claims_a_huge_lattice_is_refused(tmp_path):
    arrays = sf.Template.ball(2).to_arrays() | {"modes": np.zeros((0, 2, 20000, 20000), "f4")}
    archive.save(tmp_path / "t", "template", 1, arrays)
    with pytest.raises(sf.InputError, match="lattice has more than"):
        sf.Template.load(tmp_path / "t")


def test_cut_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "t"
    learnt().save(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(sf.InputError, match="damaged"):
        sf.Template.load(path)
    for kind, version, message in (
        ("work", 1, "not a shapefit template"),
        ("template", 4, "update"),
    ):
        archive.save(path, kind, version, {})
        with pytest.raises(sf.InputError, match=message):
            sf.Template.load(path)


def test_the_model_is_smooth_and_survives_as_arrays():
    truth = acorn()
    fit = sf.deform(picture(truth), learnt(), [middle(truth == 3)], [3])
    model = Deformed.from_arrays(fit.model.to_arrays())
    core = model.implicit(3, boxes.whole(truth.shape))
    assert abs(core[(core > 0) != (fit.labels == 3)]).max(initial=0) < 1
    slope = np.hypot(*np.gradient(core))[abs(core) < 1]
    assert 0.5 < slope.min() < slope.max() < 1.6
    np.testing.assert_array_equal(model.mode_weights, fit.model.mode_weights)
