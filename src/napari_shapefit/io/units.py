"""Units of length and time, as files spell them and users type them."""

from contextlib import suppress
from string import ascii_letters

from ..core.errors import InputError

MICRONS = {"nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
MICRONS |= {"pm": 1e-6, "Å": 1e-4, "inch": 25400.0}
UNIT_NAMES = {
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
    "pm": "picometer",
    "Å": "angstrom",
    "inch": "inch",
}
_SPELLINGS = {name: unit for unit, name in UNIT_NAMES.items()} | dict.fromkeys(
    ["um", "μm", "\\u00b5m", "micron"], "µm"
)
_SPELLINGS |= {"å": "Å", "\\u00c5": "Å", "in": "inch"}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "usec": 1e-6, "microsecond": 1e-6, "ms": 1e-3}
_SECONDS |= {"msec": 1e-3, "millisecond": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60}
_SECONDS |= {"minute": 60, "h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}


def seconds(time: float, unit: object) -> float | None:
    """A positive time in seconds; None if it or its unit is unknown."""
    name = str(unit).strip().lower()
    return max(float(time), 0) * _SECONDS.get(name, _SECONDS.get(name[:-1], 0)) or None


def length_unit(name: object) -> str | None:
    """The symbol of a unit of length however a file spells it; None for pixels and the unknown."""
    text = str(name).strip().lower().replace("metre", "meter")
    return text if text in MICRONS else _SPELLINGS.get(text, _SPELLINGS.get(text.removesuffix("s")))


def parsed_spacing(text: str) -> tuple[list[float], str | None]:
    numbers = text.rstrip(ascii_letters + "µμ ")
    name = text[len(numbers) :].strip()
    with suppress(ValueError):
        if not name or length_unit(name):
            return [float(part) for part in numbers.split(",")], length_unit(name)
    raise InputError(f"spacing must be like 0.5um or 2,0.8,0.8mm; got {text!r}")


def ratio(unit: str | None, to: str | None) -> float:
    """What converts lengths from one unit to another; 1 if either is unknown."""
    return MICRONS[unit] / MICRONS[to] if unit and to else 1.0
