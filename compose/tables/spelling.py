"""How people spell gaps, numbers and names."""

import re
import unicodedata

from compose.primitives.values import plain

# In a column of words, "none" or "-" may be a real answer. Among numbers it can only be a gap.
GAPS = frozenset({"", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "#n/a"})
GAPS_AMONG_NUMBERS = GAPS | {
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "none", "missing", "unknown"),
    *("#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"),
}

NUMBER = re.compile(r"[+-]?(\d+([.,' ]\d+)*[.,]?|[.,]\d+)([eE][+-]?\d+)?")

# What a whole column of numbers may wear. Other letters in front make a code, as in "INV 1234".
CURRENCY = (
    r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫₦₱฿]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|BRL|MXN|ZAR|SEK|NOK|DKK|PLN|CZK"
)
UNIT = rf" ?(?:{CURRENCY}|[%‰]|°[CF]?|[a-zµμ][a-zA-Z²³]{{0,4}}(?:/[a-zA-Z0-9²³]+)?)| [A-Za-z][a-zA-Z/]{{0,7}}"
DRESSED_NUMBER = re.compile(rf"[<>≤≥=~( -]*(?:(?:{CURRENCY}) ?)?{NUMBER.pattern}(?:{UNIT})?[)*+-]?")

# Spreadsheets run a cell that starts like this. A leading apostrophe makes it text.
FORMULA_START = r"'*\s*[=+\-@]"


def tidy(text: str) -> str:
    """The text as it looks: one form for accents and spaces, and nothing invisible at its ends."""
    text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip("\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}").strip()


def fold(name: object) -> str:
    """A key under which spellings that differ only in letter case or spaces are equal."""
    return plain(tidy(str(name)))
