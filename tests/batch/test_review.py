"""Which cases a study that is opened in the window has."""

import numpy as np
import pytest
import tifffile

from napari_shapefit import InputError
from napari_shapefit.batch.review import SeveralKinds, Study


def files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(folder / name, np.zeros((8, 8), np.uint8))
    return folder


def images(study):
    return [it.images[0].name for it in study.cases]


def test_a_folder_per_case_is_a_study_without_its_masks(tmp_path):
    study = Study.at(files(tmp_path, "a/image.tif", "a/label.tif", "b/image.tif", "b/label.tif"))
    assert [it.name for it in study.cases] == ["a", "b"] and images(study) == ["image.tif"] * 2


def test_each_folders_only_image_may_have_any_name(tmp_path):
    assert images(Study.at(files(tmp_path, "a/x.tif", "b/y.tif"))) == ["x.tif", "y.tif"]


def test_several_sequences_are_offered_by_the_names_that_the_cases_share(tmp_path):
    names = [f"{case}/{case}_{it}.tif" for case in ("p1", "p[2]") for it in ("t1", "t2", "seg")]
    with pytest.raises(SeveralKinds) as error:
        Study.at(files(tmp_path, *names))
    assert error.value.patterns == ["*/*_t1.tif", "*/*_t2.tif"]
    assert images(Study.at(tmp_path, "*/*_t2.tif")) == ["p1_t2.tif", "p[2]_t2.tif"]


def test_a_table_has_results_of_its_own_and_an_empty_folder_says_so(tmp_path):
    with pytest.raises(InputError, match="nor the folders in it hold an image"):
        Study.at(tmp_path)
    (files(tmp_path, "a.tif") / "list.csv").write_text("Image\na.tif\n")
    study = Study.at(tmp_path / "list.csv")
    assert images(study) == ["a.tif"] and study.output == tmp_path / "list-results"
