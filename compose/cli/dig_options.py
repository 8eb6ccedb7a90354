"""What the dig commands share: their options, and reading a table of anomalies."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compose.cli.options import note, pairs

if TYPE_CHECKING:
    import pandas as pd

    from compose.dig.grades import Assessment
    from compose.dig.project import DigProject

_GRADES, _COLUMNS, _RULES, _LOG = "Grades", "Columns", "Costs and rules", "For the log"


def option(flag: str, metavar: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


Many = list[str] | None
Site = Annotated[Path, typer.Argument(metavar="SITE", help="The site's file.")]
Who = Annotated[str | None, option("--who", "NAME", "By default, your account's name.", _LOG)]
Crew = Annotated[str | None, option("--crew", "NAME", "The crew that digs these holes.", _LOG)]
Note = Annotated[str | None, option("--note", "TEXT", "Why.", _LOG)]

Expert = Annotated[Many, option("--expert", "COLUMN", "A column of grades. Several are combined.", _GRADES)]
Formula = Annotated[Many, option("--formula", "FORMULA", "A formula that stands in for grades.", _GRADES)]
Earlier = Annotated[Many, option("--model", "MODEL", "An earlier model that stands in for grades.", _GRADES)]
Scale = Annotated[
    Many,
    option("--scale", "SCALE", "probability, percent, score or rank (1 first); or COLUMN=SCALE.", _GRADES),
]
GradeWords = Annotated[
    str | None, option("--words", "A,B,C", "Grades in words, from the least to the most likely.", _GRADES)
]
Lower = Annotated[
    bool, typer.Option("--lower-is-likelier", help="The numbers run the other way.", rich_help_panel=_GRADES)
]

Carry = Annotated[Many, option("--carry", "COLUMN", "Copy a column to the crew's sheet.", _COLUMNS)]
ResultColumn = Annotated[str | None, option("--result", "COLUMN", "Results of holes already dug.", _COLUMNS)]
CostColumn = Annotated[str | None, option("--cost", "COLUMN", "Each hole's own cost.", _COLUMNS)]
SuspectColumn = Annotated[
    str | None, option("--suspect", "COLUMN", "Yes for doubtful measurements.", _COLUMNS)
]
QcColumn = Annotated[str | None, option("--qc", "COLUMN", "Yes for known quality-check items.", _COLUMNS)]

DigCost = Annotated[
    float | None, option("--dig-cost", "AMOUNT", "The price of a hole; at first 200.", _RULES)
]
MissCost = Annotated[
    float | None, option("--miss-cost", "AMOUNT", "The price of a target left; at first 5000.", _RULES)
]
Method = Annotated[str | None, option("--method", "NAME", "default, or paper.", _RULES)]
Order = Annotated[str | None, option("--order", "NAME", "information (per dollar), or uncertainty.", _RULES)]
Threshold = Annotated[
    float | None, option("--threshold", "P", "A grade this likely stands in for a target.", _RULES)
]
Weight = Annotated[
    Many, option("--weight", "KIND=W", "The weight of truth, confident, unsure or suspect examples.", _RULES)
]
Recall = Annotated[float | None, option("--recall", "SHARE", "Verify this recall by random digs.", _RULES)]
Confidence = Annotated[
    float | None, option("--confidence", "LEVEL", "The confidence of that statement; at first 0.95.", _RULES)
]
Word = Annotated[Many, option("--word", "WORD=RESULT", "What a crew's word means, such as frag=empty.")]
Learner = Annotated[str, option("--learner", "NAME", "compose, logistic or forest.", "Search")]


def rules(weights: Many, **given: Any) -> dict[str, Any]:
    """The settings that the user typed."""
    for kind, weight in pairs(weights, "--weight").items():
        try:
            given[f"{kind}_weight"] = float(weight)
        except ValueError:
            given[f"{kind}_weight"] = weight  # the rules refuse it, by name
    return {name: value for name, value in given.items() if value is not None}


def assessments(
    columns: Many, formulas: Many, models: Many, scales: Many, words: str | None, lower: bool
) -> list[Assessment]:
    from compose.dig.grades import Assessment
    from compose.primitives.schema import match_name

    usual = next((scale for scale in scales or () if "=" not in scale), None)
    named = pairs([scale for scale in scales or () if "=" in scale], "--scale")
    own = {match_name(name, columns or ()): scale for name, scale in named.items()}
    ladder = words.split(",") if words else ()
    return [
        *(Assessment(name, None, None, own.get(name, usual), ladder, lower) for name in columns or ()),
        *(Assessment(formula=formula, scale=usual, lower_is_likelier=lower) for formula in formulas or ()),
        *(Assessment(model=model) for model in models or ()),
    ]


def read_anomalies(table: Path, as_typed: list[str | None], carry: Many) -> pd.DataFrame:
    """Ids, results and carried columns stay as typed; coordinates are numbers."""
    from compose.dig.survey import COORDINATES
    from compose.primitives.schema import plain
    from compose.tables.read import read_table

    carried = [name for name in carry or () if not any(plain(name) in pair for pair in COORDINATES)]
    return read_table(table, text=[*filter(None, as_typed), *carried])


def open_site(path: Path, primitives: Many = None) -> DigProject:
    from compose.dig.project import DigProject

    return DigProject.open(path, primitives=primitives or ())


def conclude(site: DigProject, said: str, result: dict[str, Any], as_json: bool) -> None:
    """End a command that changed the site: what it did, and where the site stands."""
    from dataclasses import asdict

    from compose.cli.options import say, say_json

    if site.setback:
        note(f"The change is saved, but the ranking was not retrained. {site.setback}")
    status = site.status()
    if as_json:
        say_json(result | {"status": asdict(status)})
    else:
        say(f"{said}\n{'Stop' if status.stop else 'Dig on'}. {status.reason}")
