"""DICOM files of the kinds that scanners write, made with pydicom's plain datasets."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

AXIAL = [1, 0, 0, 0, 1, 0]
WORLD, STUDY = "1.2.3.8", "1.2.3.9"


def item(**attributes):
    """A dataset. A dict or a list of dicts stands for a sequence."""
    result = Dataset()
    for keyword, value in attributes.items():
        if "Sequence" in keyword:
            value = [item(**it) for it in ([value] if isinstance(value, dict) else value)]
        setattr(result, keyword, value)
    return result


def save(path, pixels, kind=uid.CTImageStorage, syntax=uid.ExplicitVRLittleEndian, **attributes):
    file = item(SOPClassUID=kind, SOPInstanceUID=uid.generate_uid(), StudyInstanceUID=STUDY)
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = syntax
    if pixels is not None:
        file.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    file.update(item(**{"SeriesInstanceUID": "1.2.3.4", "Modality": "CT"} | attributes))
    path.parent.mkdir(exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def at(height, directions=AXIAL):
    place = {"ImagePositionPatient": [5, 7, height], "ImageOrientationPatient": directions}
    return place | {"PixelSpacing": [0.7, 0.5], "FrameOfReferenceUID": WORLD}


def plane(value, shape=(8, 10)):
    return np.full(shape, value, np.uint16)


def series(folder, heights, each=lambda n: {}):
    """Slices that are filled with ten times their height."""
    for n, height in enumerate(heights):
        attributes = at(height) | {"InstanceNumber": n + 1} | each(n)
        save(folder / f"{n * 7 % 31}.dcm", plane(10 * height), **attributes)
    return folder


def enhanced(path, heights, values, each=lambda n: {}, **attributes):
    shared = {
        "PixelMeasuresSequence": {"PixelSpacing": [0.7, 0.5], "SliceThickness": 2},
        "PlaneOrientationSequence": {"ImageOrientationPatient": AXIAL},
    }
    own = [
        {"PlanePositionSequence": {"ImagePositionPatient": [5, 7, height]}} | each(n)
        for n, height in enumerate(heights)
    ]
    groups = {"SharedFunctionalGroupsSequence": shared, "PerFrameFunctionalGroupsSequence": own}
    pixels = np.stack([plane(value) for value in values])
    attributes = groups | {"FrameOfReferenceUID": WORLD} | attributes
    return save(path, pixels, uid.EnhancedMRImageStorage, **attributes)
