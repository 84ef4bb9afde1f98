"""All that a run needs to go on after it was stopped."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_shapefit.core import archive

_LAYERS = ("weights", "average", "best")
_OPTIMISER = "optimiser_"


@dataclass
class Checkpoint:
    weights: list[np.ndarray]
    average: list[np.ndarray]  # of the recent weights: this is what is validated and shipped
    best: list[np.ndarray]  # the average that has validated best
    optimiser: dict[str, np.ndarray]  # its state
    record: dict[str, Any]  # the run so far, which becomes the manifest

    def save(self, path: Path) -> None:
        arrays = {f"{name}_{i}": w for name in _LAYERS for i, w in enumerate(getattr(self, name))}
        arrays |= {_OPTIMISER + name: values for name, values in self.optimiser.items()}
        archive.save(path, "checkpoint", 1, {"record": np.array(json.dumps(self.record)), **arrays})

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        def build(arrays: dict[str, np.ndarray]) -> Checkpoint:
            layers = {n: [w for key, w in arrays.items() if key.startswith(n)] for n in _LAYERS}
            names = [name for name in arrays if name.startswith(_OPTIMISER)]
            optimiser = {name.removeprefix(_OPTIMISER): arrays[name] for name in names}
            return cls(**layers, optimiser=optimiser, record=json.loads(str(arrays["record"])))

        return archive.load(path, "checkpoint", 1, build)
