"""The record that a batch keeps of each case: where its files are, and what was measured."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from ..core.atomic import atomic
from ..core.errors import InputError
from .tables import read_text

VERSION = 3


@dataclass(frozen=True)
class Record:
    """`mask` is relative to the batch's folder; `inputs` and `digest` tell when files change.

    `release` and `weights` say what fitted the mask. `parts` is a digest of the other files that
    hold the images' voxels. It and `template` are unknown in a record from before version 3.
    """

    SUFFIX: ClassVar = ".shapefit-case"

    images: list[str]
    seeds: str | None
    axes: str | None
    spacing: str | None
    mask: str
    inputs: str
    digest: str
    release: str
    weights: str
    corrected: bool = False
    rows: list[dict[str, Any]] = field(default_factory=list)
    traits: dict[str, float] = field(default_factory=dict)
    template: str | None = None
    parts: str | None = None

    @classmethod
    def path(cls, output: Path, name: str) -> Path:
        return output / "cases" / (name + cls.SUFFIX)

    def save(self, path: Path) -> None:
        with atomic(path) as draft:
            draft.write_text(json.dumps({"version": VERSION, **asdict(self)}, indent=1))

    @classmethod
    def load(cls, path: Path) -> Record:
        text = read_text(path)
        try:
            fields = json.loads(text)
            version = fields.pop("version")
            if version == 1:  # only this release wrote it, and it named no weights
                fields |= {"release": "0.1.0", "weights": ""}
            if version <= VERSION:
                return cls(**fields)
        except ValueError, KeyError, TypeError, AttributeError:
            raise InputError(f"{path} is not a batch's case, or it is damaged") from None
        raise InputError(f"{path} is from a later release: update napari-shapefit")
