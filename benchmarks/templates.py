"""Templates from few examples: Dice, topology, and the time to learn and to take one more in.

A result is intact if each label has the template's topology. It is mended if that holds only
because voxels were changed after the deformed shape was sampled. Both are counted on the voxels.
"""

import time
import warnings

import numpy as np
from cases import Case, load
from compare import parser

import napari_shapefit as sf
from napari_shapefit.core.topology import topology

HEAD = "Task | Examples | Dice | Worst | Intact | Mended | Notes | Learning s | Joining s | Fit s"


def learnt(cases: list[Case], start: sf.Template | None = None) -> tuple[sf.Template, float]:
    """The template, and the seconds that it took."""
    masks, images, spacings = zip(*((c.truth, c.image, c.spacing) for c in cases), strict=True)
    began, axis = time.perf_counter(), cases[0].channel_axis
    template = sf.learn(masks, images, spacings=spacings, channel_axis=axis, start=start)
    return template, time.perf_counter() - began


def row(template: sf.Template, case: Case) -> tuple[float, bool, bool, bool, float]:
    began = time.perf_counter()
    fit = sf.deform(case.image, template, **case.prompts)
    seconds, (box, labels) = time.perf_counter() - began, fit.patch
    wanted = [topology(template.shape_at() == label) for label in template.labels]
    intact = [topology(labels == label) for label in template.labels] == wanted
    sampled = [topology(fit.model.implicit(label, box) > 0) for label in template.labels]
    return (
        case.dice(fit.labels).mean(),
        intact,
        intact and sampled != wanted,
        bool(fit.notes),
        seconds,
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--examples", type=int, help="learn from so many, evenly spread")
    options.add_argument("--join", action="store_true", help="time one more example joining")
    given = options.parse_args()
    warnings.simplefilter("ignore")
    print(f"| {HEAD} |\n" + "|---" * (HEAD.count("|") + 1) + "|")
    for task in given.tasks:
        train, tests = load(given.folder, task, "train"), load(given.folder, task)[:: given.every]
        train = train[:: max(len(train) // (given.examples or len(train)), 1)][: given.examples]
        template, learning = learnt(train)
        dice, *counts, seconds = np.transpose([row(template, case) for case in tests])
        figures = [task, len(train), f"{dice.mean():.3f}", f"{dice.min():.2f}"]
        figures += [f"{each.sum():.0f} of {len(tests)}" for each in counts]
        joining = f"{learnt(tests[:1], template)[1]:.1f}" if given.join else ""
        figures += [f"{learning:.1f}", joining, f"{np.median(seconds):.2f}"]
        print("|", " | ".join(map(str, figures)), "|", flush=True)


if __name__ == "__main__":
    main()
