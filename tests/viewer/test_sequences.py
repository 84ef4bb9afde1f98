"""Structures of one subject that are outlined on different images."""

import numpy as np
import pytest
import tifffile
from shapes import ball
from viewer_tools import DISC_A, DISCS, A, B, noisy, reopened

from napari_shapefit.editing import results
from napari_shapefit.editing.request import Request
from napari_shapefit.viewer.hooks.readers import open_path

CORE = ball(DISCS.shape, A, 8)


@pytest.fixture
def fitted_on(monkeypatch):
    """The channels that each fit has read, by object."""
    found, usual = {}, Request.image.fget

    def image(request):
        found.update({number: list(usual(request).names) for number in request.tasks})
        return usual(request)

    monkeypatch.setattr(Request, "image", property(image))
    return found


@pytest.fixture
def glioma(user, tmp_path):
    """A tumour on 'flair', and in hand its core on 't1ce'."""
    for name, image in (("t1ce", noisy(2 * CORE)), ("flair", noisy(DISC_A))):
        tifffile.imwrite(tmp_path / f"{name}.tif", image)
        open_path(user.viewer, tmp_path / f"{name}.tif")
    user.choose(user.widget.source.image, "flair")
    user.viewer.reset_view()
    user.click(A)
    user.press("Inside")
    user.choose(user.widget.source.image, "t1ce, with these structures")
    user.click(A)
    return user


def on_show(user):
    return [it.name for it in user.viewer.layers if it.visible and it.name in ("flair", "t1ce")][-1]


def test_a_structure_is_corrected_on_its_own_sequence(glioma, fitted_on):
    for row, name in ((0, "flair"), (1, "t1ce"), (0, "flair")):
        glioma.click_row(row)
        assert on_show(glioma) == glioma.widget.source.image.currentText() == name
        assert f"outlined on '{name}'" in glioma.status
        glioma.press("Start over")
        assert fitted_on[row + 1] == [name]


def test_the_users_choice_holds_until_it_is_undone(glioma, fitted_on):
    glioma.choose(glioma.widget.source.image, "flair")
    glioma.click_row(1)
    glioma.choose(glioma.widget.source.channels, "Add t1ce")
    glioma.press("Start over")
    assert fitted_on[2] == ["flair", "t1ce"]
    for undo, expected in ((False, ["flair", "t1ce"]), (True, ["t1ce"])):
        glioma.click_row(0)
        assert not glioma.link.image.channels
        if undo:
            glioma.press("Undo")
        glioma.click_row(1)
        assert [it.name for it in (glioma.image, *glioma.link.image.channels)] == expected


def test_a_fit_that_waits_keeps_its_sequence(glioma, fitted_on):
    glioma.press("Start over", settle=False)
    glioma.widget.tools.choose((0, 1))
    glioma.editor.fits.drop()  # so that it starts only now
    glioma.settle()
    assert (fitted_on[2], glioma.image.name) == (["t1ce"], "flair")


def test_the_table_is_the_same_whichever_structure_is_in_hand(glioma):
    def table():
        return [it.row for it in results.measurements(glioma.link.document.snapshot, (0, 1))]

    before = table()
    glioma.click_row(0)
    assert table() == before
    core = glioma.workspace.link_of(1).layer.data > 0
    for name in ("flair", "t1ce"):
        mean = np.mean(glioma.viewer.layers[name].data[core])
        assert before[1][f"intensity_mean_{name}"] == pytest.approx(mean, rel=1e-4)


def test_sequences_outlast_renaming_closing_and_saving(glioma, tmp_path):
    glioma.viewer.layers["flair"].name = "renamed"
    glioma.click_row(0)
    assert glioma.image.name == "renamed"
    glioma.image.name = "flair"
    glioma.viewer.layers.remove("t1ce")
    glioma.click_row(1)
    assert glioma.image.name == "flair" and "Open 't1ce'" in glioma.status
    glioma.click_row(0)
    glioma.save_work(tmp_path / "a.shapefit-work")

    open_path(glioma.viewer, tmp_path / "t1ce.tif")
    glioma.click_row(1)
    assert glioma.image.name == "t1ce"

    user = reopened(glioma.viewer, tmp_path / "a.shapefit-work")
    assert on_show(user) == user.image.name == "flair"
    user.click_row(1)
    assert on_show(user) == user.image.name == "t1ce"


def test_found_and_painted_objects_remember_too(user):
    centres = [(y, x) for y in (24, 70) for x in (24, 64, 104)]
    image = noisy(sum(ball(DISCS.shape, centre, 10) for centre in centres))
    dapi = user.open(image, name="dapi")
    user.click(centres[0])
    user.press("Find the rest")
    user.workspace.show(gfp := user.viewer.add_image(-image, name="gfp"), same_structures=True)
    user.key("N")
    user.labels.paint((47, 44), painted := user.editor.number)
    user.labels.selected_label = int(user.data[centres[3]])  # as napari's picker does
    assert user.editor.number > 1 and user.image is dapi
    user.widget.tools.choose((0, painted))
    assert user.image is gfp


def test_each_object_is_propagated_on_its_own_image(user, fitted_on):
    user.open(np.stack([DISCS] * 2), name="first", axis_labels=("t", "y", "x"))
    user.click((0, *A))
    second = user.viewer.add_image(np.stack([DISCS + 5] * 2), name="second")
    user.workspace.show(second, same_structures=True)
    user.key("N")
    user.click((0, *B))
    fitted_on.clear()
    user.press("Propagate")
    assert fitted_on == {1: ["first"], 2: ["second"]}
