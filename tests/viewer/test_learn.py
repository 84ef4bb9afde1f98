"""The Learn shape widget."""

import numpy as np
import pytest
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog
from shapes import dice
from viewer_tools import LEFT, wait

import napari_shapefit as sf
from napari_shapefit.editing.examples import from_maps
from napari_shapefit.viewer.layers import examples
from napari_shapefit.workflows import samples

PLUGIN = "napari-shapefit"


@pytest.fixture
def learn(viewer):
    widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Learn shape")[1]
    widget.fields["appearance"].value = False  # which takes seconds
    return widget


def run(learn):
    QTest.mouseClick(learn.go, LEFT)
    wait(lambda: not learn.running)
    return learn.status.text()


def test_learn_from_the_sample_move_a_mode_and_outline_a_new_object(user, viewer, learn):
    viewer.open_sample(PLUGIN, "population")
    assert run(learn) == "Learnt the shape from 12 examples."
    learn.preview.as_layer.setChecked(True)
    mean = viewer.layers["Learnt shape"].data
    learn.preview.sliders[0].setValue(40)
    wait(lambda: not np.array_equal(viewer.layers["Learnt shape"].data, mean))
    assert np.array_equal(learn.preview.cuts.labels, learn.template.shape_at([2]))

    QTest.mouseClick(learn.use, LEFT)
    viewer.reset_view()
    case = samples.population()[12]
    user.click(case.seeds[0] + (336, 0))
    fit = sf.deform(user.image.data, learn.template, user.seeds.data.round())
    assert dice(user.data, fit.labels) > 0.99
    assert user.data[336:, :112][case.labels > 0].mean() > 0.95


def test_learn_from_files_and_save(learn, tmp_path, monkeypatch):
    samples.write_study(tmp_path, samples.population(3))
    learn.add_files(sorted((tmp_path / "masks").iterdir()))
    assert "3 examples" in run(learn)
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "organ"), ""))
    QTest.mouseClick(learn.keep, LEFT)
    saved = sf.Template.load(tmp_path / "organ.shapefit")
    assert np.array_equal(saved.shape_at(), learn.template.shape_at())


def test_no_examples_are_refused(learn, notices):
    assert "no example" in run(learn) and "no example" in notices.pop()


def test_masks_pair_with_their_images_and_keep_their_structures(viewer):
    cases = samples.population(3)
    images = [viewer.add_image(case.image.data, scale=(2, 2), units="mm") for case in cases]
    layers = [viewer.add_labels(3 * case.labels, scale=(2, 2), units="mm") for case in cases]
    assert [examples.image_of(viewer, [], layer) for layer in layers] == images
    sources = [examples.reader(viewer, [], layer)() for layer in layers]
    for example, case in zip(from_maps(sources, None, True), cases, strict=True):
        assert example.spacing == (2, 2) and np.array_equal(example.mask, 3 * case.labels)
        assert np.array_equal(example.image[0], case.image.data)


def test_layers_of_differently_numbered_objects_give_one_example_each(viewer):
    labels = np.zeros((9, 9), np.uint8)
    labels[1:3, 1:3], labels[5:8, 5:8] = 1, 2
    sources = [examples.reader(viewer, [], viewer.add_labels(labels * n))() for n in (1, 2, 3)]
    assert [example.mask.sum() for example in from_maps(sources, None, False)] == [4, 9] * 3


def test_it_opens_in_a_tab_beside_segment(viewer, segment):
    dock, _ = viewer.window.add_plugin_dock_widget("napari-shapefit", "Learn shape")
    wait(lambda: segment.parentWidget() in dock.window().tabifiedDockWidgets(dock), 5)
