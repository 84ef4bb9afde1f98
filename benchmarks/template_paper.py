"""The experiment of Prevost et al. 2013 (figure 3): what does each learnt part add?

    python benchmarks/template_paper.py FOLDER [--task heart] [--plot paper.png]

The task needs `train` and `cases` of short-axis slices, with labels 1 (right ventricle),
2 (myocardium) and 3 (left ventricle). Each template, at default settings, gets two kinds of start:
a click in each ventricle, and as in the paper, no click but a pose near the truth. From a pose, the
image term is the paper's histograms alone.
"""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path

import cases
import numpy as np
from scipy.stats import wilcoxon

import napari_shapefit as sf

RIGHT, MYOCARDIUM, LEFT = 1, 2, 3
SLIP = 0.03  # of a pose: in radians, in log size, and as a share of the wall's radius


def synthetic() -> sf.Template:
    """Three discs, of an adult heart's size in millimetres."""
    y, x = np.indices((100, 130)) - np.reshape([50, 80], (2, 1, 1))
    left, right = np.hypot(y, x), np.hypot(y, x + 26)
    return sf.Template.from_labels(np.select([left < 27, left < 36, right < 34], [3, 2, 1]))


def variants(train: list[cases.Case]) -> dict[str, sf.Template]:
    masks = [case.truth for case in train]
    common = {"spacings": [case.spacing for case in train], "template": synthetic()}
    return {
        "synthetic": synthetic(),
        "learnt mean": sf.learn(masks, modes=0, **common),
        "with 5 modes": sf.learn(masks, modes=5, **common),
    }


def landmarks(labels: np.ndarray, spacing: Sequence[float]) -> tuple[complex, complex, float]:
    """The left ventricle's centre, the direction of the right one, and the wall's middle radius."""
    right, wall, left = (
        np.argwhere(labels == k) * spacing @ [1, 1j] for k in (RIGHT, MYOCARDIUM, LEFT)
    )
    way = right.mean() - left.mean()
    return left.mean(), way / abs(way), abs(wall - left.mean()).mean()


def from_a_pose(case: cases.Case, template: sf.Template, number: int) -> sf.Fit:
    """As a user would lay the template on the heart. Every template gets the same slip."""
    source, along, size = landmarks(template.shape_at(), template.spacing)
    target, wanted, radius = landmarks(case.truth, case.spacing)
    turn, shift = np.random.default_rng(number).normal(0, SLIP, (2, 2)) @ [1, 1j]
    factor = wanted / along * radius / size * np.exp(turn)
    offset = target + shift * radius - factor * source
    pose = [
        [factor.real, -factor.imag, offset.real],
        [factor.imag, factor.real, offset.imag],
        [0, 0, 1],
    ]
    pose = np.diag([*np.reciprocal(case.spacing), 1]) @ pose @ np.diag([*template.spacing, 1])
    return sf.deform(case.image, template, spacing=case.spacing, pose=pose)


def from_clicks(case: cases.Case, template: sf.Template, number: int) -> sf.Fit:
    return sf.deform(case.image, template, **case.prompts)


def plot(scores: dict[str, np.ndarray], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(list(scores.values()), tick_labels=[name.replace(", ", "\n") for name in scores])
    axes.set_ylabel("Dice of the myocardium")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", default="heart")
    parser.add_argument("--plot", type=Path, help="draw the paper's box plot into this file")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    tests, scores = cases.load(options.folder, options.task), {}
    templates = variants(cases.load(options.folder, options.task, "train"))
    print(
        "| Start | Template | Dice | Median | Below 0.5 | Not intact | Wilcoxon p |",
        "|---" * 7 + "|",
        sep="\n",
    )
    for start, method in (("Clicks", from_clicks), ("Pose", from_a_pose)):
        before = None
        for name, template in templates.items():
            fits = [method(case, template, number) for number, case in enumerate(tests)]
            pairs = zip(tests, fits, strict=True)
            dice = np.array([case.dice(fit.labels)[MYOCARDIUM - 1] for case, fit in pairs])
            p = "" if before is None else f"{wilcoxon(dice, before).pvalue:.1g}"
            counts = f"{np.sum(dice < 0.5)} | {sum(bool(fit.cut_off) for fit in fits)}"
            figures = f"{dice.mean():.3f} | {np.median(dice):.3f} | {counts} | {p}"
            print(f"| {start} | {name} | {figures} |", flush=True)
            scores[f"{start}, {name}"] = before = dice
    if options.plot:
        plot(scores, options.plot)


if __name__ == "__main__":
    main()
