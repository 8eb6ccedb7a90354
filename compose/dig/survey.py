"""From a table of anomalies to a log entry. Each column has one part to play, and only measurements teach."""

import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from compose.dig import grades, recordings, transfer
from compose.dig.equations import Array
from compose.dig.grades import Assessment
from compose.envs.infer import infer_schema, vector_columns
from compose.files import StrPath
from compose.primitives.errors import ComposeError
from compose.primitives.formula import format_constant
from compose.primitives.library import Library
from compose.primitives.schema import Vectors, match_name, plain, read_categories, read_numbers
from compose.primitives.values import read_days, read_durations, time_role
from compose.tables.read import find_column, read_table
from compose.tables.reading import Reading
from compose.tables.screen import screen
from compose.tables.spelling import GAPS

COORDINATES = (
    ("easting", "northing"),
    ("longitude", "latitude"),
    ("lon", "lat"),
    ("long", "lat"),
    ("x", "y"),
)
SHEET_COLUMNS = ("id", "probability", "category", "reasons", "result", "note", "dig list")
_RESULT_NAMES = {"result", "results", "target", "truth", "ground truth", "outcome", "label", "dig result"}
_YES, _NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n", "", *GAPS}

Layout = Mapping[str, Any]


def as_text(value: Any) -> str:
    """An id or a word as typed. A whole number that pandas made a float is written without its ".0"."""
    if pd.isna(value) is True:
        return ""
    return format_constant(float(value)) if isinstance(value, float | np.floating) else str(value).strip()


def read_anomalies(
    path: StrPath,
    as_typed: Iterable[str | None],
    carry: Iterable[str],
    categories: Iterable[str],
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """A survey from its file. Ids, results and carried columns stay as typed; coordinates are numbers."""
    carried = [name for name in carry if not any(plain(name) in pair for pair in COORDINATES)]
    return read_table(path, text=[*filter(None, as_typed), *carried], categories=categories, **reading)


def lay_out(
    frame: pd.DataFrame,
    library: Library,
    experts: Sequence[Assessment],
    roles: Mapping[str, str | None],
    carry: Iterable[str],
    ignore: Iterable[str],
    include: Iterable[str],
    categories: Iterable[str],
    vectors: Vectors | None,
    facts: Mapping[str, Any],
) -> dict[str, Any]:
    """Decide what each column is for. `roles` names the id, result, cost, miss, suspect and qc columns."""

    def spelled(names: Iterable[str]) -> list[str]:
        return list(
            dict.fromkeys(find_column(frame, n) for n in ([names] if isinstance(names, str) else names))
        )

    if frame.empty:
        raise ComposeError("The table has no anomalies.")
    if not frame.columns.is_unique:
        raise ComposeError(f"Several columns are called {frame.columns[frame.columns.duplicated()][0]!r}.")
    named = {role: find_column(frame, name) for role, name in roles.items() if name is not None}
    assessments = [expert.settle(frame, library) for expert in experts]
    taken = [*named.values(), *(item["column"] for item in assessments if "column" in item)]
    if len(set(taken)) < len(taken):
        raise ComposeError(f"Column {Counter(taken).most_common(1)[0][0]!r} is given two parts to play.")
    carried, kept, coded, ignored = spelled(carry), spelled(include), spelled(categories), spelled(ignore)
    free = {plain(name): name for name in frame.columns if name not in (*taken, *kept, *ignored)}
    # x and y may be anything, so they are carried only when asked.
    carried += [free[n] for pair in COORDINATES[:-1] if set(pair) <= set(free) for n in pair]
    carried = [name for name in dict.fromkeys(carried) if name != named["id"]]
    if clash := [name for name in carried if plain(name) in SHEET_COLUMNS]:
        raise ComposeError(f"The dig list has its own column {clash[0]!r}. Rename yours to carry it.")

    spoken_for = {*taken, *carried, *ignored}
    left_out = {
        name: "its name says that it holds results" for key, name in free.items() if key in _RESULT_NAMES
    }
    left_out = {name: reason for name, reason in left_out.items() if name not in spoken_for}
    candidates = [name for name in frame.columns if name not in spoken_for and name not in left_out]
    groups = {name: list(columns) for name, columns in vector_columns(candidates, vectors).items()}
    recorded = recordings.found_in(frame[[name for name in candidates if name not in coded]], facts, library)
    kept += [name for group in groups.values() for name in group]
    left_out |= screen(frame[candidates].drop(columns=list(recorded)), kept, coded)
    features = [name for name in candidates if name not in left_out]
    if not features:
        raise ComposeError("The table has no measurements to learn from, besides its ids and grades.")
    fields = infer_schema(
        frame[features].drop(columns=list(recorded)),
        groups,
        {name: {"category": True} for name in coded if name in features},
    )
    return named | {
        "assessments": assessments,
        "features": features,
        "categories": [field.columns[0] for field in fields.fields if field.role in ("category", "ordered")],
        "vectors": groups,
        "recordings": recorded,
        "carry": carried,
        "left_out": left_out,
    }


def typed(layout: Layout, types: Mapping[str, str]) -> dict[str, str]:
    """The expert's own type for some columns or vectors, under the site's spelling of their names."""
    return {match_name(name, [*layout["vectors"], *layout["features"]]): tag for name, tag in types.items()}


def read_ids(column: pd.Series) -> list[str]:
    ids = [value.strip() if isinstance(value, str) else as_text(value) for value in column.tolist()]
    if "" in ids:
        raise ComposeError(f"Row {column.index[ids.index('')]} has no id in column {column.name!r}.")
    if len(set(ids)) < len(ids):
        twice = Counter(ids).most_common(1)[0][0]
        first, second = [row for row, id in zip(column.index, ids, strict=True) if id == twice][:2]
        raise ComposeError(
            f"Rows {first} and {second} both have the id {twice!r}. Give each anomaly its own."
        )
    return ids


def read_survey(
    frame: pd.DataFrame, layout: Layout, library: Library, known: pd.DataFrame | None = None
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The "anomalies" part of a log entry, and its table of measurements and carried columns.

    `known` is the site's table so far, whose spelling of each category and form of recording hold.
    """

    def column(name: str) -> pd.Series:
        return frame[find_column(frame, name)]

    if frame.empty:
        raise ComposeError("The table has no anomalies.")
    ids = read_ids(column(layout["id"]))
    measured = pd.DataFrame(
        {n: _measurements(column(n), n, layout, known) for n in layout["features"]}, copy=False
    )
    carried = pd.DataFrame({name: _storable(column(name)) for name in layout["carry"]}, measured.index)
    flags = {name: _flag(column(layout[name])) for name in ("suspect", "qc") if name in layout}
    flags["unreadable"] = _unreadable(measured, layout)

    evidence = frame.drop(columns=[c for c in frame.columns if c in (layout["id"], layout.get("result"))])
    evidence = evidence.rename(columns={find_column(frame, name): name for name in layout["features"]})
    evidence = evidence.assign(**{name: measured[name].to_numpy() for name in recordings.columns_of(layout)})
    values = [grades.read(item, evidence, library, layout["vectors"]) for item in layout["assessments"]]
    anomalies = {
        "ids": ids,
        "grades": [_listed(grade) for grade in values],
        "flags": {name: np.flatnonzero(flag).tolist() for name, flag in flags.items()},
    }
    models = [grades.earlier_model(item, library) for item in layout["assessments"] if "model" in item]
    if misfits := [text for model in models if (text := transfer.misfit(model, evidence))]:
        anomalies["misfits"] = misfits
    for role, part in (("cost", "costs"), ("miss", "miss_costs")):
        if role in layout:
            anomalies[part] = _listed(_costs(column(layout[role])))
    return anomalies, pd.concat([measured, carried], axis=1).set_axis(pd.Index(ids, dtype=object))


def _listed(values: Array) -> list[float | None]:
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def _measurements(column: pd.Series, name: str, layout: Layout, known: pd.DataFrame | None) -> Array:
    if (image := recordings.columns_of(layout).get(name)) is not None:
        return recordings.read(column, image, None if known is None else known[name])
    if name in layout["categories"]:
        # Format 1 kept a code as the number that it spells: 01067 as 1067.
        return read_categories(column, () if known is None else known[name].unique(), "format" not in layout)
    values = {"date": read_days, "duration": read_durations, None: read_numbers}[time_role(column)](column)
    return np.where(np.isfinite(values), values, np.nan)


def _storable(column: pd.Series) -> Any:
    return column.array if column.dtype.kind in "fiubM" else [as_text(value) for value in column.tolist()]


def _unreadable(measured: pd.DataFrame, layout: Layout) -> Array:
    """No number at all, or no curve at all: a zone's name or a depth cannot clear an anomaly alone."""
    curves = [name for group in layout["vectors"].values() for name in group]
    if recorded := list(recordings.columns_of(layout)):
        blank = measured[recorded].map(recordings.is_blank).all(axis=1)
        return (blank & measured[curves].isna().all(axis=1)).to_numpy()
    numeric = curves or [name for name in layout["features"] if name not in layout["categories"]]
    return (measured[numeric].isna() if numeric else measured == "").all(axis=1).to_numpy()


def _flag(column: pd.Series) -> Array:
    texts = pd.Series([plain(text) for text in read_categories(column, ())], column.index)
    if len(odd := texts[~texts.isin(_YES | _NO)]):
        raise ComposeError(
            f"Column {column.name!r} takes yes, no or a gap, but row {odd.index[0]} has {odd.iloc[0]!r}."
        )
    return texts.isin(_YES).to_numpy()


def _costs(column: pd.Series) -> Array:
    costs = read_numbers(column)
    if (wrong := (costs <= 0) | np.isinf(costs)).any():
        raise ComposeError(
            f"Row {column.index[wrong.argmax()]} of column {column.name!r} needs a cost above 0."
        )
    return costs


def to_bytes(table: pd.DataFrame, layout: Layout) -> bytes:
    packed = {name: table[name].map(recordings.packed) for name in recordings.columns_of(layout)}
    return table.assign(**packed).to_parquet(index=True, use_dictionary=False)


def from_bytes(data: bytes, layout: Layout) -> pd.DataFrame:
    table = pd.read_parquet(io.BytesIO(data))
    for name in recordings.columns_of(layout):
        table[name] = table[name].map(recordings.unpacked)
    return table


def merge(tables: Sequence[pd.DataFrame], ids: Sequence[str]) -> pd.DataFrame:
    """The latest survey of each anomaly, in the order of `ids`."""
    if len(tables) == 1:
        return tables[0].reset_index(drop=True)
    joined = pd.concat(tables)
    return joined[~joined.index.duplicated(keep="last")].loc[list(ids)].reset_index(drop=True)
