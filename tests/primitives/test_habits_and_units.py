import numpy as np
import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compose import ComposeError, Library, Scalar, primitive
from compose.primitives.operators import GREATER
from compose.primitives.probe import habits
from compose.primitives.units import UnitClash, parse_unit, result_unit, same_dimension


@primitive
def pendulum(length: Scalar, gravity: Scalar) -> Scalar:
    return 2 * np.pi * np.sqrt(length / gravity)


@primitive
def contrast(a: Scalar, b: Scalar) -> Scalar:
    return (a - b) / (a + b)


@primitive
def first_is_array(a: Scalar, b: Scalar) -> Scalar:
    return a.clip(0) * b


SPECS = Library(["arithmetic", "curves", pendulum, contrast, first_is_array, GREATER]).primitives
HABITS = {name: habits(spec, 32) for name, spec in SPECS.items()}


def unit_of(name, *units):
    return result_unit(HABITS[name], [None if unit is None else parse_unit(unit) for unit in units])


def test_symmetry_is_measured():
    symmetric = {"add", "multiply", "min", "max", "distance", "correlation"}
    assert {name for name, found in HABITS.items() if found.symmetric} == symmetric
    assert {name for name, found in HABITS.items() if found.mirrored} == {"subtract", "contrast"}


def test_a_constant_is_offered_only_where_a_plain_number_works():
    assert HABITS["min"].takes_constant == (True, True)
    assert HABITS["first_is_array"].takes_constant == (False, True)
    assert HABITS["log"].takes_constant == (False,)


@pytest.mark.parametrize(
    ("name", "units", "expected"),
    [
        ("add", ("m", "m"), "m"),
        ("add", ("m", None), "m"),
        ("max", ("N", "kg*m/s**2"), "N"),
        ("divide", ("km", "hour"), "km/hour"),
        ("square", ("cm",), "cm**2"),
        ("sqrt", ("m**2",), "m"),
        ("abs", ("Pa",), "Pa"),
        ("log", ("kg",), ""),
        ("exp", ("",), ""),
        ("greater", ("s", "s"), ""),
        ("pendulum", ("m", "m/s**2"), "s"),
        ("contrast", ("V", "V"), ""),
        ("std", ("V",), "V"),
        ("band_power", ("V",), ""),
        ("centroid", ("V",), ""),
    ],
)
def test_units_pass_through_any_primitive(name, units, expected):
    assert unit_of(name, *units) == parse_unit(expected)


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("add", ("m", "s")),
        ("subtract", ("m", "km")),
        ("min", ("kg", "")),
        ("greater", ("m", "s")),
        ("exp", ("s",)),
        ("contrast", ("V", "A")),
        ("subtract", ("degC", "degF")),
    ],
)
def test_unlike_units_do_not_meet(name, units):
    with pytest.raises(UnitClash):
        unit_of(name, *units)


def test_an_unstated_unit_stays_unstated():
    assert unit_of("multiply", "m", None) is None
    assert unit_of("exp", None) is None


UNITS = st.sampled_from(["m", "km", "inch", "s", "year", "kg", "mg/dL", "mmHg", "Pa", "N", "percent", "Hz"])


@given(UNITS, UNITS)
def test_products_and_dimensions_agree_with_pint(first, second):
    assert unit_of("multiply", first, second) == parse_unit(f"({first})*({second})")
    assert unit_of("divide", first, second) == parse_unit(f"({first})/({second})")
    compatible = pint.Unit(first).is_compatible_with(pint.Unit(second))
    assert same_dimension(parse_unit(first), parse_unit(second)) == compatible


@pytest.mark.parametrize("text", ["metres per", "furlongs/", "m**", "(", "3 +", "m" * 5000, 3])
def test_an_unknown_unit_is_refused(text):
    with pytest.raises(ComposeError, match="not a unit"):
        parse_unit(text)


@pytest.mark.parametrize(
    ("usual", "meant"),
    [
        ("kg/m2", "kg/m**2"),
        ("m s-1", "m/s"),
        ("m²", "m**2"),
        ("bpm", "1/min"),
        ("/min", "1/min"),
        ("mIU/mL", "IU/L"),
        ("10^9/L", "1e3/uL"),
        ("$/h", "USD/hour"),
        ("ppb", "ug/kg"),
        ("%", "percent"),
        ("°C", "degC"),
        ("kcal", "kilocalorie"),
    ],
)
def test_units_as_people_write_them(usual, meant):
    assert parse_unit(usual) == parse_unit(meant)


@pytest.mark.parametrize(
    "units", [("pH", "picohenry"), ("degC", "K"), ("USD", "EUR"), ("IU/L", "mEq/L"), ("dB", "percent")]
)
def test_units_that_only_look_alike_are_not_subtracted(units):
    assert not same_dimension(*map(parse_unit, units))
    with pytest.raises(UnitClash):
        unit_of("subtract", *units)


@pytest.mark.parametrize("text", ["ppt", "mth", "kgg"])
def test_an_accidental_prefix_is_refused(text):
    with pytest.raises(ComposeError, match=repr(text)):
        parse_unit(text)
