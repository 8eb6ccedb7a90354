"""What the dig commands share: their options, and how they end."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compose.cli import options
from compose.cli.options import note, option_group, pairs
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    from compose.dig.grades import Assessment
    from compose.dig.project import DigProject

_GRADES, _COLUMNS, _RULES, _SEARCH, _LOG = "Grades", "Columns", "Costs and rules", "Search", "For the log"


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
MissColumn = Annotated[str | None, option("--miss", "COLUMN", "The cost of a miss at each hole.", _COLUMNS)]
SuspectColumn = Annotated[
    str | None, option("--suspect", "COLUMN", "Yes for doubtful measurements.", _COLUMNS)
]
QcColumn = Annotated[str | None, option("--qc", "COLUMN", "Yes for seeds: items buried as a test.", _COLUMNS)]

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
Always = Annotated[Many, option("--always", "RULE", "Always dig where this holds: 'grade >= 0.5'.", _RULES)]
Word = Annotated[Many, option("--word", "WORD=RESULT", "What a crew's word means, such as frag=empty.")]
Learner = Annotated[str, option("--learner", "NAME", "compose, logistic or forest.", _SEARCH)]


def _typed(**given: Any) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value not in (None, [], {})}


def _rules(
    *,
    dig_cost: DigCost = None,
    miss_cost: MissCost = None,
    order: Order = None,
    threshold: Threshold = None,
    weight: Weight = None,
    recall: Recall = None,
    confidence: Confidence = None,
    always: Always = None,
    agent: Annotated[
        str | None, option("--agent", "NAME_OR_PATH", "An agent's name, or a trained one.", _SEARCH)
    ] = None,
    effort: Annotated[
        float | None, option("--effort", "FLOAT", "Scales each round's search.", _SEARCH)
    ] = None,
    max_nodes: Annotated[
        int | None, option("--max-nodes", "NUMBER", "The longest formula allowed.", _SEARCH)
    ] = None,
    time_limit: options.TimeLimit = None,
    jobs: Annotated[int | None, option("--jobs", "NUMBER", "Cores to use; -1 for all.", _SEARCH)] = None,
    hint: options.Hint = None,
    dearer: options.Dearer = None,
    forbid: options.Forbid = None,
    require: options.Require = None,
    unit: options.Unit = None,
    axis: options.Axis = None,
    tag: options.Type = None,
    levels: options.Levels = None,
    rising: options.Rising = None,
    falling: options.Falling = None,
) -> dict[str, Any]:
    """The settings that the user typed, as keywords of `DigProject.set`."""
    weights: dict[str, Any] = {}
    for kind, amount in pairs(weight, "--weight").items():
        try:
            weights[f"{kind}_weight"] = float(amount)
        except ValueError:
            weights[f"{kind}_weight"] = amount  # the rules refuse it, by name
    if both := set(rising or ()) & set(falling or ()):
        raise ComposeError(f"{min(both)!r} cannot be both rising and falling.")
    facts: dict[str, dict[str, Any]] = {
        "unit": pairs(unit, "--unit"),
        "axis": options.axes(axis),
        "type": pairs(tag, "--type"),
        "order": options.orders(levels),
        "direction": dict.fromkeys(rising or (), "rising") | dict.fromkeys(falling or (), "falling"),
    }
    columns: dict[str, dict[str, Any]] = {}
    for fact, stated in facts.items():
        for name, value in stated.items():
            columns.setdefault(name, {})[fact] = value
    return (
        _typed(dig_cost=dig_cost, miss_cost=miss_cost, order=order, threshold=threshold, **weights)
        | _typed(recall=recall, confidence=confidence, always=always)
        | _typed(agent=agent, effort=effort, max_nodes=max_nodes, time_limit=time_limit, n_jobs=jobs)
        | _typed(hints=hint, required=require, columns=columns)
        | _typed(primitive_costs=options.amounts(dearer, "--dearer"), forbid=forbid)
    )


def _survey(
    *,
    expert: Expert = None,
    formula: Formula = None,
    model: Earlier = None,
    scale: Scale = None,
    words: GradeWords = None,
    lower: Lower = False,
    cost: CostColumn = None,
    miss: MissColumn = None,
    suspect: SuspectColumn = None,
    qc: QcColumn = None,
    ignore: options.Ignore = None,
    include: options.Include = None,
    category: options.Category = None,
    vector: options.Vectors = None,
    primitives: options.Primitives = None,
    learner: Learner = "compose",
    seed: options.Seed = 0,
) -> dict[str, Any]:
    """How to read and learn from a table of anomalies, as keywords of `DigProject.create`."""
    return (
        _typed(expert=assessments(expert, formula, model, scale, words, lower), cost=cost, miss=miss)
        | _typed(suspect=suspect, qc=qc, ignore=ignore, include=include, categories=category)
        | _typed(vectors=pairs(vector, "--vector"), primitives=primitives, learner=learner, random_state=seed)
    )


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


takes_rules, takes_survey = option_group("rules", _rules), option_group("survey", _survey)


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
        for warning in status.warnings:
            if warning not in status.reason:
                say(f"Warning: {warning}")
