"""The experiment of Prevost et al. 2013 (figure 3): what does each learnt part add?

    python benchmarks/template_paper.py FOLDER [--task heart] [--plot paper.png]

The task needs `train` and `cases` of short-axis slices, with labels 1 (right ventricle),
2 (myocardium) and 3 (left ventricle). Every variant gets the same clicks, at default settings.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import cases
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import wilcoxon

import napari_shapefit as sf

MYOCARDIUM = 2


def synthetic() -> sf.Template:
    """Three discs, of an adult heart's size in millimetres."""
    y, x = np.indices((100, 130)) - np.reshape([50, 80], (2, 1, 1))
    left, right = np.hypot(y, x), np.hypot(y, x + 26)
    return sf.Template.from_labels(np.select([left < 27, left < 36, right < 34], [3, 2, 1]))


def variants(train: list[cases.Case]) -> dict[str, sf.Template]:
    masks, images = [case.truth for case in train], [case.image for case in train]
    common = {"spacings": [case.spacing for case in train], "template": synthetic()}
    return {
        "synthetic": synthetic(),
        "learnt mean": sf.learn(masks, modes=0, **common),
        "with 5 modes": sf.learn(masks, modes=5, **common),
        "with appearance": sf.learn(masks, images, modes=5, **common),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", default="heart")
    parser.add_argument("--plot", type=Path, default=Path("paper.png"))
    options = parser.parse_args()

    tests, scores = cases.load(options.folder, options.task), {}
    for name, template in variants(cases.load(options.folder, options.task, "train")).items():
        fits = ((case, sf.deform(case.image, template, **case.prompts)) for case in tests)
        scores[name] = dice = np.array([c.dice(fit.labels)[MYOCARDIUM - 1] for c, fit in fits])
        print(f"{name:16} mean {dice.mean():.3f}  median {np.median(dice):.3f}", flush=True)
    for before, after in pairwise(scores):
        gain, p = scores[after] - scores[before], wilcoxon(scores[after], scores[before]).pvalue
        print(f"{before} -> {after}: {gain.mean():+.3f}, Wilcoxon p = {p:.2g}")

    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(list(scores.values()), tick_labels=list(scores))
    axes.set_ylabel(f"Dice of the myocardium, {len(tests)} slices")
    figure.savefig(options.plot, dpi=120)


if __name__ == "__main__":
    main()
