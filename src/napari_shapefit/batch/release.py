"""What fits a case, so that results which came from something else can be told apart."""

import hashlib
from functools import cache
from pathlib import Path

from .. import __version__, nn
from ..io.records import Record

_NETWORKS = Path(nn.__file__).parent


@cache
def weights_digest() -> str:
    """Of all the data files that come with the network, whatever their names."""
    digest = hashlib.sha256()
    for path in sorted(_NETWORKS.rglob("*")):
        parts = path.relative_to(_NETWORKS).parts
        hidden = any(part.startswith((".", "__")) for part in parts)
        if path.is_file() and not hidden and path.suffix not in (".py", ".pyi"):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def is_current(record: Record) -> bool:
    return (record.release, record.weights) == (__version__, weights_digest())


def origin(record: Record) -> str:
    """What fitted a record's mask, in words."""
    weights = f", weights {record.weights[:8]}" if record.weights else ""
    return f"release {record.release}{weights}"
