"""Saved work of each earlier version, in the layout of the next."""

import math
from typing import Any

import numpy as np

from ..arrays.tiles import TiledArray

type Arrays = dict[str, np.ndarray]


def from_version_1(old: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Version 1 holds one image with one map, lists its pins, and has all patches in one array."""
    image, settings, count = dict(old["image"]), dict(old["settings"]), old["tiles"]
    end = sum(math.prod(stop - start for start, stop in box) for box in old["patches"][:count])
    labels, outlines = np.split(arrays["patch_values"], [end])
    new = arrays | {"labels": labels, "outlines": outlines}

    pins = np.column_stack(np.unravel_index(arrays["pin_indices"], old["shape"]))
    voxels = {"labels": {"boxes": old["patches"][:count], "values": "labels"}}
    for name, values in (("pinned", np.ones(len(pins), bool)), ("unpainted", arrays["pin_before"])):
        tiled = TiledArray.zeros(old["shape"], values.dtype).with_voxels(pins, values)
        patches = list(tiled.patches())
        new[name] = np.concatenate([values[:0], *(patch.labels.ravel() for patch in patches)])
        sides = [[[side.start, side.stop] for side in patch.box] for patch in patches]
        voxels[name] = {"boxes": sides, "values": name}

    dtype = np.promote_types(labels.dtype, np.uint16)
    only_map = voxels | {
        "id": 0,
        "notes": {"name": f"{image['name']} labels"},
        "dtype": (dtype if dtype.kind != "f" else np.dtype(np.int64)).name,
        "seeds": ["seed_points", "seed_labels", "seed_objects"],
        "rectangles": "rectangles",
        "structures": [],
        "outlines": old["outlines"],
        "outline_patches": {"boxes": old["patches"][count:], "values": "outlines"},
        "tasks": [],
    }
    letters, probability = image.pop("axes"), settings.pop("probability")
    document = {
        "image": image | {"checks": []},
        "channels": [channel | {"checks": []} for channel in settings.pop("channels")],
        "probability": probability and probability | {"checks": []},
        "axes": letters,
        # The number of channels was not stored. The image gives it once it is open.
        "shape": [1] * (len(letters) - len(old["shape"])) + old["shape"],
        "matrix": image["matrix"],
        "units": image["units"],
        "geometry": None,
        "maps": [only_map],
    }
    if any(name.startswith("template/") for name in arrays):
        settings["template"] = "template"
    current = [0, 0, settings.pop("object")]
    return {
        "documents": [document],
        "settings": settings,
        "current": current,
        "models": old["models"],
    }, new


def from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """Version 2 has only the images in hand, and does not say which an object was outlined on."""
    documents = [
        it
        | {
            "image": it["image"] | {"number": 0},
            "channels": [image | {"number": n} for n, image in enumerate(it["channels"], 1)],
            "other_images": [],
            "maps": [state | {"outlined_on": []} for state in it["maps"]],
        }
        for it in old["documents"]
    ]
    return old | {"documents": documents}
