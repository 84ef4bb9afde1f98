"""The experiments of Ramesh et al. (2015), on any task of labelled cases."""

from dataclasses import replace

import numpy as np
from cases import Case, load
from compare import parser

import napari_shapefit as sf

COUNTS = [1, 2, 3, 5, 8, 12]
SHIFTS = [1, 2, 3, 4, 6]  # standard deviations, in voxels
TRIALS = 20


def grow(case: Case, **options: object) -> sf.Fit:
    return sf.grow(case.image, **case.prompts, **options)


def energy_against_count(cases: list[Case]) -> np.ndarray:
    """Figure 2: the final energy for each N, as a share of that for N = 1."""
    energies = np.array([[grow(case, polytopes=n).energy[-1] for n in COUNTS] for case in cases])
    return energies / energies[:, :1]


def change_against_shift(cases: list[Case]) -> np.ndarray:
    """Figure 3: the voxels that change label when the seeds move, as a share of the object."""
    rng, rows = np.random.default_rng(0), []
    for case in cases:
        first = grow(case).labels
        for _ in range(TRIALS):
            moved = [
                rng.normal(case.seeds, shift).clip(0, np.subtract(case.shape, 1))
                for shift in SHIFTS
            ]
            results = (grow(replace(case, seeds=seeds)).labels for seeds in moved)
            rows.append([np.count_nonzero(r != first) / np.count_nonzero(first) for r in results])
    return np.array(rows)


def show(title: str, columns: list[int], values: np.ndarray) -> None:
    print(
        f"\n| {title} |", " | ".join(map(str, columns)), "|\n" + "|---" * (len(columns) + 1) + "|"
    )
    for name, row in (
        ("median", np.median(values, 0)),
        ("90th percentile", np.quantile(values, 0.9, 0)),
    ):
        print(f"| {name} |", " | ".join(f"{value:.2f}" for value in row), "|")


def main() -> None:
    options = parser(__doc__).parse_args()
    for task in options.tasks:
        cases = load(options.folder, task, box=options.box)[:: options.every]
        show(f"{task}: energy at N", COUNTS, energy_against_count(cases))
        show(f"{task}: change at a shift of", SHIFTS, change_against_shift(cases))
        paper = {"energy": "chan-vese", "polytopes": 5, "faces": 32}
        for name, settings in (("the paper's energy, N=5, M=32", paper), ("defaults", {})):
            dice = np.mean([case.dice(grow(case, **settings).labels).mean() for case in cases])
            print(f"{task}, {name}: Dice {dice:.3f}")


if __name__ == "__main__":
    main()
