"""What the labels of a mask stand for, and which lie inside which."""

from collections.abc import Mapping
from typing import NamedTuple

from .errors import InputError


class Segment(NamedTuple):
    """What a label stands for.

    Attributes
    ----------
    name : str
        Such as "liver".
    colour : tuple of float, optional
        Red, green and blue from 0 to 1.
    parent : int, optional
        The label inside which it lies. Where one label image holds both, it is part of that one.
    id, tags : str, optional
        3D Slicer's identifier and tags, which hold the terminology.
    """

    name: str
    colour: tuple[float, ...] | None = None
    parent: int | None = None
    id: str = ""
    tags: str = ""


def lineage(label: int, segments: Mapping[int, Segment]) -> list[int]:
    """`label` after those of `segments` that it lies in, the outermost first."""
    line = [label]
    while line[0] in segments and (parent := segments[line[0]].parent or 0) in segments:
        if parent in line:
            raise InputError(f"label {label} lies inside itself, by way of its parents")
        line.insert(0, parent)
    return line
