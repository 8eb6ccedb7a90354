"""Units: read through Pint, then carried through primitives as exponents."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from math import log10
from typing import Any

from compose.primitives.errors import ComposeError
from compose.primitives.kinds import Unit
from compose.primitives.probe import Habits

_SCALE = "10"  # a pseudo-dimension, so that kilometres are not added to metres


class UnitClash(Exception):
    """These units cannot meet in this primitive."""


@cache
def parse_unit(text: str) -> Unit:
    import pint

    registry = pint.get_application_registry()
    try:
        parts: Any = pint.util.to_units_container(registry.parse_units(text))
        bases = [(registry.get_base_units(name, check_nonmult=False), power) for name, power in parts.items()]
    except Exception as error:  # Pint's parser raises many unrelated types
        raise ComposeError(f"{text!r} is not a unit that Pint knows. Write it like 'kg/m**3'.") from error
    # Each named unit is rounded before it is raised, so that "inch**2" equals an inch times an inch.
    return _product(
        [
            ((*base.dimensionality.items(), (_SCALE, round(log10(factor), 4))), power)
            for (factor, base), power in bases
        ]
    )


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
