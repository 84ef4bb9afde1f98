"""What the shape model adds: Dice of the evidence alone, at the default, and of the model alone.

Noise, in multiples of the image's deviation, weakens the evidence.
"""

from dataclasses import replace

import numpy as np
from cases import Case, load
from compare import parser

import napari_shapefit as sf
from napari_shapefit.evidence import settings

WEIGHTS = [0, settings.SHAPE_WEIGHT, 1000]
NOISES = [0, 1]


def dices(case: Case, noise: float) -> list[float]:
    grain = np.random.default_rng(0).standard_normal(case.image.shape, np.float32)
    case = replace(case, image=case.image + noise * case.image.std() * grain)
    fit, found = sf.grow(case.image, **case.prompts), []
    for weight in WEIGHTS:
        settings.SHAPE_WEIGHT = weight  # only the drawing depends on it
        found.append(case.dice(replace(fit).labels).mean())
    return found


def main() -> None:
    options = parser(__doc__).parse_args()
    print("| Task | Noise | Evidence alone | Default | Model alone |\n|---|---|---|---|---|")
    for task in options.tasks:
        cases = load(options.folder, task, box=options.box)[:: options.every]
        for noise in NOISES:
            means = np.mean([dices(case, noise) for case in cases], 0)
            print(f"| {task} | {noise} |", " | ".join(f"{m:.3f}" for m in means), "|", flush=True)


if __name__ == "__main__":
    main()
