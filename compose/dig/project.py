"""DigProject: a site, and everything that one can do to it.

Methods import pandas and the learner only when they need them, so that `status` answers at once.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from compose.dig import history, stopping
from compose.dig.rules import EFFORT, Costs, Rules
from compose.dig.session import Body, Session, Signature
from compose.dig.state import BLOCKED, EMPTY, TARGET, State
from compose.dig.status import Status, status_of
from compose.dig.wording import some
from compose.files import StrPath, check_output, write_atomic
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    import pandas as pd

    from compose.dig.grades import Assessment
    from compose.model import Model
    from compose.primitives.library import Source
    from compose.primitives.schema import Vectors

Ids = Iterable[Any] | str


@dataclass(frozen=True)
class Receipt:
    """What `record` added. A result that was already on record counts as `repeated`."""

    targets: int
    empty: int
    could_not_dig: int
    withdrawn: int
    repeated: int


class DigProject:
    """One site. Every method that changes it takes `who=`, `crew=` and `note=` for the log."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @classmethod
    def create(
        cls,
        path: StrPath,
        frame: pd.DataFrame,
        *,
        id: str = "id",
        expert: str | Assessment | Sequence[str | Assessment] = (),
        costs: Costs = Costs(),  # noqa: B008 (frozen)
        result: str | None = None,
        cost: str | None = None,
        suspect: str | None = None,
        qc: str | None = None,
        carry: Iterable[str] = (),
        ignore: Iterable[str] = (),
        include: Iterable[str] = (),
        categories: Iterable[str] = (),
        vectors: Vectors | None = None,
        types: Mapping[str, str] | None = None,
        learner: Any = None,
        primitives: Source = (),
        effort: float = EFFORT,
        random_state: int = 0,
        who: str | None = None,
        note: str | None = None,
        **rules: Any,
    ) -> DigProject:
        """Start a site and rank it. An existing file is never overwritten.

        Args:
            expert: Columns of grades, or Assessments. Several are combined.
            result: A column with the results of holes already dug.
            cost, suspect, qc: Columns with each hole's cost, suspect measurements and known seeded items.
            carry: Columns for the crew's sheet. Like all those above, they are never learnt from.
            ignore, include, categories, vectors, types: As for `compose fit`.
            learner: Any scikit-learn classifier, "logistic" or "forest". By default, Compose's search.
            rules: Any setting of `set`, such as `method="paper"` or `recall=0.95`.
        """
        from compose.dig import changes, survey
        from compose.dig.grades import Assessment
        from compose.primitives.library import Library
        from compose.primitives.schema import as_frame

        if not isinstance(random_state, Integral) or random_state < 0:
            raise ComposeError(f"A site's random_state is a whole number, 0 or more, not {random_state!r}.")
        session = Session(path, learner, primitives)
        session.journal.check_unused()
        settings = Rules().changed(changes.settings({"costs": costs} | rules))
        library = session.given or Library("arithmetic")
        sources = [expert] if isinstance(expert, str | Assessment) else expert or ()
        experts = [Assessment(source) if isinstance(source, str) else source for source in sources]
        if not experts and result is None:
            raise ComposeError(
                "A site starts from grades (--expert, --formula or --model), or holes dug (--result)."
            )
        frame, roles = (
            as_frame(frame),
            {"id": id, "result": result, "cost": cost, "suspect": suspect, "qc": qc},
        )
        layout = survey.lay_out(
            frame, library, experts, roles, carry, ignore, include, categories, vectors
        ) | {
            "libraries": list(dict.fromkeys(library.origins.values())),
            "primitives": [name for name in library if name not in library.origins],
            "learner": learner if isinstance(learner, str) else "compose",
            "effort": float(effort),
            "seed": int(random_state),
        }
        layout["types"] = survey.typed(layout, types or {})
        anomalies, table = survey.read_survey(frame, layout, library)
        body: Body = {"layout": layout, "rules": asdict(settings), "anomalies": anomalies}
        body["results"] = changes.imported(State(), body, frame)
        session.create(body, table, {"who": who, "note": note})
        return cls(session)

    @classmethod
    def open(cls, path: StrPath, *, learner: Any = None, primitives: Source = ()) -> DigProject:
        """A site holds no code, so give your own `primitives`, or a classifier as `learner`, each time."""
        session = Session(path, learner, primitives)
        session.read()
        return cls(session)

    @property
    def state(self) -> State:
        """The fold over the log, as of now. It is for reading only."""
        return self._session.read()

    @property
    def setback(self) -> str | None:
        """Why the last change was kept without retraining, if the learner failed."""
        return self._session.setback

    def status(self) -> Status:
        return status_of(self.state)

    def next(self, n: int = 20, *, past_stop: bool = False, **signature: Unpack[Signature]) -> pd.DataFrame:
        """Hand out up to `n` holes that no other crew has. The list is empty once the site should stop."""
        from compose.dig import listing

        if not isinstance(n, Integral) or n < 1:
            raise ComposeError(f"A list has 1 hole or more, not {n!r}.")

        def plan(state: State) -> Body:
            rows, draw = stopping.choose(state, n, past_stop)
            body: Body = {"holes": listing.lines(state, rows, random=draw is not None)}
            if draw and draw != state.draw:
                ids = [state.ids[row] for row in draw.rows]
                body["draw"] = {"found": draw.found, "remainder": draw.remainder, "ids": ids}
            return body

        state, body = self._session.hand_out(plan, signature)
        return listing.sheet(state, body.get("holes", {}), self._session.tables(state)[0])

    def open_holes(self, *, crew: str | None = None, entry: int | None = None) -> pd.DataFrame:
        """The holes handed out and not yet reported; or, by its `entry` in the log, a past list as it was."""
        from compose.dig import listing

        state = self.state
        holes = {state.ids[row]: line for row, line in state.out.items() if crew in (None, line["crew"])}
        if entry is not None:
            lists = {past.number: past.body["holes"] for past in state.standing if "holes" in past.body}
            if entry not in lists:
                raise ComposeError(
                    f"Entry {entry} is not a list. The lists are {some(list(map(str, lists))) or 'none'}."
                )
            holes = lists[entry]
        return listing.sheet(state, holes, self._session.tables(state)[0])

    def record(
        self,
        results: Any,
        *,
        correct: bool = False,
        words: Mapping[str, Any] | None = None,
        **signature: Unpack[Signature],
    ) -> Receipt:
        """Record a filled-in sheet, or a mapping from id to True, False or a word. Blank means still open.

        `words` maps the crew's own words to outcomes, and is remembered. A result that conflicts with
        the record needs `correct=True`; then "open" withdraws one. One bad line records nothing.
        """
        from compose.dig import changes

        lines, vocabulary = changes.reports(results, self.state.layout["id"]), changes.vocabulary(words or {})

        def plan(state: State) -> Body:
            news = changes.results(state, lines, vocabulary, correct)
            learnt = {
                word: meant for word, meant in vocabulary.items() if state.rules.words.get(word) != meant
            }
            return {
                "results": news,
                "corrects": correct and bool(news),
                "rules": learnt and {"words": learnt},
            }

        news = [
            item["outcome"]
            for item in self._session.commit("record", plan, signature).get("results", {}).values()
        ]
        counts = [news.count(outcome) for outcome in (TARGET, EMPTY, BLOCKED)]
        return Receipt(counts[0], counts[1], counts[2], len(news) - sum(counts), len(lines) - len(news))

    def review(
        self,
        grades: Mapping[Any, Any] | None = None,
        *,
        force: Ids = (),
        postpone: Ids = (),
        release: Ids = (),
        **signature: Unpack[Signature],
    ) -> None:
        """Change grades, or overrule the order. `release` lifts any hold, a crew's or "could not dig" too."""
        from compose.dig import changes

        ids = [changes.Finder(self.state).all(typed) for typed in (force, postpone, release)]
        self._session.commit("review", lambda state: changes.review(state, grades or {}, *ids), signature)

    def add(self, frame: pd.DataFrame, *, resurvey: bool = False, **signature: Unpack[Signature]) -> None:
        """Add anomalies, with the first table's columns. Known ids need `resurvey=True`."""
        from compose.dig import changes, survey
        from compose.primitives.schema import as_frame

        frame, start = as_frame(frame), self.state
        computed = any("column" not in item for item in start.layout["assessments"])
        library = self._session.library(start) if computed else self._session.given
        anomalies, table = survey.read_survey(frame, start.layout, library)

        def plan(state: State) -> Body:
            if not resurvey and (known := [id for id in anomalies["ids"] if id in state.rows]):
                raise ComposeError(
                    f"The site already has {some(known)}. If these are new measurements of the same "
                    "anomalies, say so with --resurvey (resurvey=True); otherwise give them new ids."
                )
            return {
                "anomalies": anomalies,
                "results": changes.imported(state, {"anomalies": anomalies}, frame),
            }

        self._session.commit("add", plan, signature, table)

    def set(
        self,
        *,
        suspect: Ids = (),
        trusted: Ids = (),
        qc: Ids = (),
        who: str | None = None,
        note: str | None = None,
        **rules: Any,
    ) -> None:
        """Change any field of `Rules` (or `costs=`), or flag suspect, trusted or quality-check anomalies."""
        from compose.dig import changes

        suspect, trusted, qc = (changes.Finder(self.state).all(typed) for typed in (suspect, trusted, qc))

        def plan(state: State) -> Body:
            old, new = asdict(state.rules), asdict(state.rules.changed(changes.settings(rules)))
            return {
                "rules": {name: value for name, value in new.items() if value != old[name]},
                "flags": changes.flags(state, "suspect", suspect, trusted) | changes.flags(state, "qc", qc),
            }

        self._session.commit("set", plan, {"who": who, "note": note})

    def undo(self, **signature: Unpack[Signature]) -> str:
        """Take back the last command that still stands, and say which. The log keeps both."""
        last = self.state.standing[-1]

        def plan(state: State) -> Body:
            if last.kind == "init":
                raise ComposeError("There is nothing to undo.")
            if state.standing[-1].number != last.number:
                raise ComposeError("Somebody has just changed the site, so nothing was undone. Read the log.")
            return {"undoes": last.number}

        self._session.commit("undo", plan, signature)
        return f"entry {last.number}, {last.kind} by {last.who}: {history.summary(last)}"

    def close(self, **signature: Unpack[Signature]) -> Status:
        """Freeze the decision as it stands. Nothing changes afterwards, unless `undo` reopens the site."""

        def plan(state: State) -> Body:
            status = status_of(state)
            return {"decision": {"stop": status.stop, "reason": status.reason, "checks": status.checks}}

        self._session.commit("close", plan, signature)
        return self.status()

    def log(self) -> list[dict[str, Any]]:
        with self._session.journal.opened() as transaction:
            return history.lines(transaction.entries())

    def anomalies(self) -> pd.DataFrame:
        """Every anomaly in order of rank, with its probability, category, result and reasons."""
        from compose.dig import listing

        state = self.state
        return listing.anomalies(state, self._session.tables(state)[0])

    def inconsistent(self, most: int = 10) -> pd.DataFrame:
        """The grades that fit worst with the expert's grades of like anomalies."""
        from compose.dig import listing

        state = self.state
        return listing.inconsistent(state, self._session.tables(state)[1].embedding, most)

    def export(self, path: StrPath | None = None) -> Model:
        """A model of what the site has taught. It needs no grades, so it can grade the next site."""
        from compose.dig.methods import distil

        check_output(path, "model")
        state = self.state
        model = distil(state, self._session.tables(state)[1], self._session.program_learner(state))
        if path is not None:
            model.save(path)
        return model

    def report(self, path: StrPath | None = None) -> str:
        """One self-contained HTML page for a client or regulator."""
        from compose.dig import listing
        from compose.dig.report import page

        check_output(path, "page")
        state = self.state
        table = listing.anomalies(state, self._session.tables(state)[0])
        html = page(Path(self._session.journal.name).stem, state, table, self.log()[: state.head])
        if path is not None:
            write_atomic(path, html.encode())
        return html

    def __repr__(self) -> str:
        return f"DigProject({os.fspath(self._session.journal.name)!r})"
