"""Units: read through Pint, then carried through primitives as exponents."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from math import log10
from typing import Any

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Unit
from compose.primitives.probe import Habits

_SCALE = "10"  # a pseudo-dimension, so that kilometres are not added to metres
_SIGNS = {"$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "%": "percent", "‰": "permille"}
_MEANINGS = {
    "bpm": "1/minute",
    "ppb": "ppm/1000",
    "pct": "percent",
    "mo": "month",
    "mcg": "ug",
    "pcs": "count",
}
_COUNTED = re.compile(r"([kmuµμn]?)(IU|Eq|Osm)")  # amounts that convert to no other, with their prefixes
_OWN = re.compile(r"[A-Z]{3,}|HU")  # currencies, and the likes of CFU and NTU: each is its own dimension
# Pint puts any prefix on any unit, which makes a picopint of "ppt". People put them on these.
_PREFIXED = re.compile(
    "meter|gram|second|ampere|kelvin|mole|candela|liter|hertz|newton|pascal|joule|watt|coulomb|volt|farad|ohm"
    "|siemens|weber|tesla|henry|lumen|lux|becquerel|gray|sievert|katal|bar|calorie|electron_volt|byte|bit"
    "|molar|dalton|enzyme_unit|curie|rad|rem|poise|stokes|gauss|torr|metric_ton|year|parsec|galileo|darcy"
)


class UnitClash(Exception):
    """These units cannot meet in this primitive."""


@cache
def parse_unit(text: str) -> Unit:
    from pint.util import ParserHelper, string_preprocessor

    try:
        spelled = re.sub(r"[$€£¥₹%‰]", lambda sign: f" {_SIGNS[sign[0]]} ", text).strip()
        spelled = re.sub(r"(?<![^\W\d])(?!e-?\d)([^\W\d]+)(-?\d)\b", r"\1**\2", spelled)  # m2 and s-1
        parts: Any = ParserHelper.from_string(
            string_preprocessor(f"1{spelled}" if spelled[:1] == "/" else spelled)
        )
        scale = ((_SCALE, round(log10(parts.scale), 4)),)
    except Exception as error:  # Pint's parser raises many unrelated types
        raise ComposeError(f"{text!r} is not a unit. Write it like 'kg/m**3'.") from error
    return _product([(scale, 1), *((_named(name), power) for name, power in parts.items())])


def _named(name: str) -> Unit:
    import pint

    registry: Any = pint.get_application_registry()
    if name in _MEANINGS:
        return parse_unit(_MEANINGS[name])
    if counted := _COUNTED.fullmatch(name):
        return _product([(((counted[2], 1),), 1), (_named(f"{counted[1]}g"), 1), (_named("g"), -1)])
    prefix, unit, _ = next(iter(registry.parse_unit_name(name)), ("", "", ""))
    if name == "pH" or (_OWN.fullmatch(name) and (prefix or not unit)):
        return ((name, 1),)
    if not unit:
        raise ComposeError(f"{name!r} is not a unit that Pint knows. Write it like 'kg/m**3'.")
    if prefix and not _PREFIXED.match(unit) and not name.startswith(prefix):
        raise ComposeError(
            f"Pint would take the unit {name!r} for a {prefix}{unit}. Spell out what you mean, as in "
            "'permille' or 'ng/kg', or give a name of your own in three or more capitals."
        )
    factor, base = registry.get_base_units(name, check_nonmult=False)
    # A scale with a zero of its own, as degC and dB have, mixes with no other.
    own_zero = [(unit, 1)] if registry.Quantity(0, name).to_base_units().magnitude else []
    # Each named unit is rounded before it is raised, so that "inch**2" equals an inch times an inch.
    return (*base.dimensionality.items(), *own_zero, (_SCALE, round(log10(factor), 4)))


def _product(factors: Sequence[tuple[Unit, float]]) -> Unit:
    exponents: Counter[str] = Counter()
    for unit, power in factors:
        exponents.update({name: exponent * power for name, exponent in unit})
    return tuple(
        (name, round(exponent, 6)) for name, exponent in sorted(exponents.items()) if abs(exponent) > 1e-5
    )


def same_dimension(first: Unit | None, second: Unit | None) -> bool:
    """Whether one could be added to the other after scaling by a pure number."""
    return first is None or second is None or {**dict(first), _SCALE: 0} == {**dict(second), _SCALE: 0}


def result_unit(habits: Habits, units: Sequence[Unit | None]) -> Unit | None:
    """The unit of a primitive's result, or UnitClash. None stands for an unstated unit or a constant."""
    pairs = list(zip(units, habits.powers, strict=True))
    shared = {unit for unit, power in pairs if power is None and unit is not None}
    needs_pure_numbers = habits.joint_power is None and not habits.logarithmic
    if len(shared) > 1 or (needs_pure_numbers and shared - {()}):
        raise UnitClash
    factors = [(unit, power) for unit, power in pairs if power]
    if habits.joint_power:
        factors.append((next(iter(shared), None), habits.joint_power))
    known = [(unit, power) for unit, power in factors if unit is not None]
    if len(known) < len(factors) or all(unit is None for unit in units):
        return None
    return _product(known)
