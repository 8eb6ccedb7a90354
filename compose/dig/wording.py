"""Small turns of phrase that messages share."""

from collections.abc import Sequence
from typing import SupportsInt


def count(number: SupportsInt, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{int(number):,} {noun if int(number) == 1 else plural}"


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def money(amount: float) -> str:
    return f"${amount:,.0f}" if abs(amount) >= 100 or amount == round(amount) else f"${amount:.2f}"


def storable(text: object) -> str:
    """The text without lone surrogates, which no file or page can hold."""
    return str(text).encode(errors="replace").decode()
