"""Dice against the number of corrective clicks, each in the deepest error.

Shapefit goes on from its last result, as in the viewer. The peers need `--box`.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import peers
from cases import Case, load
from compare import parser, peers_of, shapefit

CLICKS = 10
SHOWN = [0, 1, 2, 3, 5, 10]
HARM = 0.01  # a fall in Dice that counts as making the result worse


def session(case: Case, refit: Callable[[Case, Any], Any]) -> list[float]:
    """Dice before any correction and after each. `refit` also gets its own last result."""
    dices, result = [], None
    for _ in range(CLICKS + 1):
        result = refit(case, result)
        labels = getattr(result, "labels", result)
        dices.append(case.dice(labels).mean())
        case = case.corrected(labels)
    return dices


def main() -> None:
    options = parser(__doc__).parse_args()
    warnings.filterwarnings("ignore", module="peers|skimage")
    print("| Task | Method |", " | ".join(map(str, SHOWN)), "| Clicks that harm |")
    print("|---" * (len(SHOWN) + 3) + "|")
    for task in options.tasks:
        cases = load(options.folder, task, box=options.box)[:: options.every]
        fit = shapefit(options.folder, task, options.ball)
        methods = {"shapefit": lambda case, last, fit=fit: fit(case, start=last)}
        for name, peer in peers_of(options.folder, task, cases[0]) if options.box else ():
            if name in peers.TAKE_CORRECTIONS:
                methods[name] = lambda case, _, peer=peer: peer(case)
        for name, refit in methods.items():
            dices = np.array([session(case, refit) for case in cases])
            means = " | ".join(f"{dice:.3f}" for dice in dices.mean(0)[SHOWN])
            harm = (np.diff(dices) < -HARM).mean()
            print(f"| {task} | {name} | {means} | {harm:.1%} |", flush=True)


if __name__ == "__main__":
    main()
