"""The words in which crews report, and the kinds of thing that they have found."""

import unicodedata
from collections.abc import Mapping

from compose.dig.state import BLOCKED, EMPTY, OUTCOMES, RECHECK, TARGET, Result, State

RESULTS = (TARGET, EMPTY, BLOCKED, RECHECK)  # what a crew may choose from
CHOICES = f"{TARGET}, {EMPTY}, '{BLOCKED}' or {RECHECK}"
WORDS = {outcome: outcome for outcome in (*OUTCOMES, RECHECK)} | {
    **dict.fromkeys(("yes", "true", "1"), TARGET),
    **dict.fromkeys(("no", "false", "0"), EMPTY),
    "blocked": BLOCKED,
    "re check": RECHECK,
}


def key(word: str) -> str:
    spaced = unicodedata.normalize("NFKC", word).replace("_", " ").replace("-", " ")
    return " ".join(spaced.split()).casefold().removesuffix(".")


def kind_key(kind: str) -> str:
    """60mm is 60 MM."""
    return key(kind).replace(" ", "")


def meanings(state: State, more: Mapping[str, str] | None = None) -> dict[str, str]:
    return WORDS | {key(word): meant for word, meant in {**state.rules.words, **(more or {})}.items()}


def kind_of(result: Result) -> str:
    """The kind as given, or else the crew's own word for the result."""
    return result.kind or ("" if key(result.word) in WORDS else result.word)


def tally(state: State, outcome: str = TARGET) -> dict[str, int]:
    """How many finds there are of each kind, commonest first, under its first spelling."""
    spellings: dict[str, str] = {}
    counts: dict[str, int] = {}
    for row, result in state.results.items():
        if result.outcome == outcome and not state.flags["qc"][row] and (kind := kind_of(result)):
            kind = spellings.setdefault(kind_key(kind), kind)
            counts[kind] = counts.get(kind, 0) + 1
    return dict(sorted(counts.items(), key=lambda item: -item[1]))
