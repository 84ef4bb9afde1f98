"""Units of length, as files spell them and users type them."""

from contextlib import suppress
from string import ascii_letters

from ..core.errors import InputError

MICRONS = {"nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
UNIT_NAMES = {
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
}
_SPELLINGS = {name: unit for unit, name in UNIT_NAMES.items()} | dict.fromkeys(
    ["um", "μm", "\\u00b5m", "micron", "microns"], "µm"
)


def length_unit(name: object) -> str | None:
    """The symbol of a unit of length however a file spells it; None for pixels and the unknown."""
    text = str(name).strip().lower().replace("metre", "meter")
    return text if text in MICRONS else _SPELLINGS.get(text)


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
