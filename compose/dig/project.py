"""DigProject: a site, and everything that one can do to it.

Methods import pandas and the learner only when they need them, so that `status` answers at once.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Unpack

from compose.dig import history, seeds, stopping
from compose.dig.rules import EFFORT, Costs, Rules
from compose.dig.session import Body, Plan, Progress, Session, Signature
from compose.dig.state import BLOCKED, EMPTY, OPEN, RECHECK, TARGET, State, lines_of
from compose.dig.status import Status, status_of
from compose.dig.wording import count, some
from compose.files import StrPath, check_output, write_atomic
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    import pandas as pd

    from compose.dig.grades import Assessment
    from compose.dig.reasons import Explanation
    from compose.model import Model
    from compose.primitives.library import Source
    from compose.primitives.schema import Vectors

Ids = Iterable[Any] | str


@dataclass(frozen=True)
class Receipt:
    """What `record` added. A result that was already on record counts as `repeated`."""

    targets: int  # seeds are counted apart
    empty: int
    could_not_dig: int
    withdrawn: int
    repeated: int
    recheck: int = 0
    seeds: int = 0  # recovered
    notes: int = 0  # holes that got only a note or a kind
    notices: tuple[str, ...] = ()  # what somebody should look into

    def __str__(self) -> str:
        extras = {
            "recovered as seeds": self.seeds,
            "could not dig": self.could_not_dig,
            "to recheck": self.recheck,
        }
        extras |= {
            "withdrawn": self.withdrawn,
            "with a new note or kind": self.notes,
            "already on record": self.repeated,
        }
        more = "".join(f"; {number:,} {label}" for label, number in extras.items() if number)
        return f"Recorded {count(self.targets, 'target')} and {self.empty:,} empty{more}."


class DigProject:
    """One site. Every method that changes it takes `who=`, `crew=` and `note=` for the log."""

    def __init__(self, session: Session, auto_retrain: bool = True) -> None:
        self._session, self._auto_retrain = session, auto_retrain
        self.setback: str | None = None  # why the last change was kept without retraining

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
        miss: str | None = None,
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
            cost, miss: Columns with the price of each hole, and of a target left there.
            suspect, qc: Columns that mark suspect measurements, and seeds.
            carry: Columns for the crew's sheet. Like all those above, they are never learnt from.
            ignore, include, categories, vectors, types: As for `compose fit`.
            learner: Any scikit-learn classifier, "logistic" or "forest". By default, Compose's search.
            rules: Any setting of `set`, such as `method="paper"`, `recall=0.95` or `hints=[...]`.
        """
        from compose.dig import results, survey
        from compose.dig.grades import Assessment
        from compose.primitives.library import Library
        from compose.primitives.schema import as_frame

        if not isinstance(random_state, Integral) or random_state < 0:
            raise ComposeError(f"A site's random_state is a whole number, 0 or more, not {random_state!r}.")
        session = Session(path, learner, primitives, rules.get("agent"))
        session.journal.check_unused()
        library = session.given or Library("arithmetic")
        sources = [expert] if isinstance(expert, str | Assessment) else expert or ()
        experts = [Assessment(source) if isinstance(source, str) else source for source in sources]
        frame, roles = (
            as_frame(frame),
            {"id": id, "result": result, "cost": cost, "miss": miss, "suspect": suspect, "qc": qc},
        )
        facts = {name: {"type": tag} for name, tag in (types or {}).items()} | dict(
            rules.get("columns") or {}
        )
        layout = survey.lay_out(
            frame, library, experts, roles, carry, ignore, include, categories, vectors, facts
        ) | {
            "libraries": list(dict.fromkeys(library.origins.values())),
            "primitives": [name for name in library if name not in library.origins],
            "learner": learner if isinstance(learner, str) else "compose",
            "effort": float(effort),
            "seed": int(random_state),
            "format": 2,
        }
        layout["types"] = survey.typed(layout, types or {})
        settings = _changed(Rules(), layout, {"costs": costs} | rules)
        anomalies, table = survey.read_survey(frame, layout, library)
        body: Body = {"layout": layout, "rules": asdict(settings), "anomalies": anomalies}
        body["results"] = results.imported(State(), body, frame)
        session.create(body, table, {"who": who, "note": note})
        return cls(session)

    @classmethod
    def open(
        cls,
        path: StrPath,
        *,
        learner: Any = None,
        primitives: Source = (),
        agent: Any = None,
        auto_retrain: bool = True,
    ) -> DigProject:
        """A site holds no code, so give your own `primitives`, classifier or agent object each time.

        With `auto_retrain=False` no method waits for the learner, and calling `retrain` is up to you.
        """
        session = Session(path, learner, primitives, agent)
        session.read()
        return cls(session, auto_retrain)

    @property
    def name(self) -> str:
        return self._session.journal.path.stem

    @property
    def state(self) -> State:
        """The fold over the log, as of now. It is for reading only."""
        return self._session.read()

    def status(self, random_digs: int | None = None) -> Status:
        """Dig on or stop, and why. Its `proof` says what so many more `random_digs` would show."""
        return status_of(self.state, random_digs)

    @property
    def due(self) -> bool:
        """Whether to retrain now: there is news, and the crews have reported or a stop hangs on it."""
        state = self.state
        return state.stale and not state.closed and (not state.out or stopping.awaits_ranking(state))

    def retrain(self, progress: Progress = lambda share: None) -> bool:
        """Rank again if there is news, and say whether there was. Others may record meanwhile."""
        return self._session.retrain(progress)

    def _change(self, kind: str, plan: Plan, signature: Signature, table: pd.DataFrame | None = None) -> Body:
        self.setback = None
        body = self._session.commit(kind, plan, signature, table).body
        if body and self._auto_retrain and self.due:
            try:
                self.retrain()
            except ComposeError as error:
                self.setback = str(error)
        return body

    def next(
        self,
        n: int | None = None,
        *,
        budget: float | None = None,
        crews: Sequence[str] = (),
        at_random: bool = False,
        past_stop: bool = False,
        **signature: Unpack[Signature],
    ) -> pd.DataFrame:
        """Hand out holes that no other crew has, in walking order; none once the site should stop.

        Args:
            n: The most holes for each crew. Without a budget it is 20.
            budget: The most that the whole list may cost.
            crews: Several crews at once. Each gets an area of its own.
            at_random: List nothing but random digs from below the line.
        """
        from compose.dig import dispatch, sheets

        order = dispatch.Order.checked(n, budget, crews, signature.get("crew"), at_random, past_stop)
        self._session.writable(self.state, "next")
        if self._auto_retrain:
            self.retrain()
        entry = self._session.commit(
            "next", lambda state: dispatch.plan(state, self._session.measurements(state), order), signature
        )
        state = self.state
        return sheets.sheet(state, self.name, lines_of(entry), self._session.measurements(state).table)

    def open_holes(self, *, crew: str | None = None, entry: int | None = None) -> pd.DataFrame:
        """The holes handed out and not yet reported; or, by its `entry` in the log, a past list as it was."""
        from compose.dig import sheets

        state = self.state
        holes = {state.ids[row]: line for row, line in state.out.items()}
        if entry is not None:
            lists = {past.number: past for past in state.standing if "holes" in past.body}
            if entry not in lists:
                raise ComposeError(
                    f"Entry {entry} is not a list. The lists are {some(list(map(str, lists))) or 'none'}."
                )
            holes = lines_of(lists[entry])
        holes = {id: line for id, line in holes.items() if crew in (None, line["crew"])}
        return sheets.sheet(state, self.name, holes, self._session.measurements(state).table)

    def write_list(self, holes: pd.DataFrame, path: StrPath) -> None:
        """Save what `next` or `open_holes` gave: a sheet (.xlsx, .csv), or a map (.geojson, .kml)."""
        from compose.dig import outputs

        outputs.write_list(self.state, holes, path)

    def record(
        self,
        results: Any,
        *,
        correct: bool = False,
        words: Mapping[str, Any] | None = None,
        key: str | None = None,
        own_only: bool = False,
        **signature: Unpack[Signature],
    ) -> Receipt:
        """Record what was found. Blank means still open, and one bad line records nothing.

        Args:
            results: A filled-in sheet or its file; a mapping from id to True, False or a word; or a list of
                sheets, files and `Report(id, word, note=, kind=)`.
            correct: Replace a result that is on record. Then the word "open" withdraws one.
            words: The crew's own words, each with its outcome. They are remembered.
            key: A name for this submission. However often it is sent, it counts once.
            own_only: Refuse a hole not handed to `crew`. One that it withdraws goes back on its list.
        """
        from compose.dig import results as reported
        from compose.dig import sheets

        state, vocabulary = self.state, reported.vocabulary(words or {})
        given, passed_over = sheets.gathered(state, results)
        if not given:
            self._refuse_to_idle(state)
        lines_given, key = 0, str(key) if key else None

        def plan(state: State) -> Body:
            nonlocal lines_given
            lines = sheets.reports(state, given)
            lines_given = sum(bool(line.word) for line in lines)
            if key in state.keys:
                return {}
            body = reported.recorded(state, lines, vocabulary, correct, signature.get("crew"), own_only)
            return body | {"key": key if any(body.values()) else None}

        body = plan(state) if key in state.keys else self._change("record", plan, signature)
        news = [
            "seed" if item["outcome"] == TARGET and self._is_seed(state, id) else item["outcome"]
            for id, item in body.get("results", {}).items()
        ]
        return Receipt(
            targets=news.count(TARGET),
            empty=news.count(EMPTY),
            could_not_dig=news.count(BLOCKED),
            withdrawn=news.count(OPEN),
            repeated=lines_given - len(news),
            recheck=news.count(RECHECK),
            seeds=news.count("seed"),
            notes=len(body.get("remarks", ())),
            notices=(*passed_over, *body.get("notices", ())),
        )

    @staticmethod
    def _is_seed(state: State, id: str) -> bool:
        return id in state.rows and state.flags["qc"][state.rows[id]]

    def _refuse_to_idle(self, state: State) -> None:
        """A loop that lists nothing and records nothing would never end."""
        from compose.dig import choosing

        if not state.stale and not (status := status_of(state)).stop:
            request = choosing.Request(1)
            if not choosing.choose(state, self._session.measurements(state), request).picks:
                raise ComposeError(f"There is nothing to record. {status.why_no_list()}")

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
        from compose.dig.ids import Finder
        from compose.dig.review import review

        ids = [Finder(self.state).all(typed) for typed in (force, postpone, release)]
        self._change("review", lambda state: review(state, grades or {}, *ids), signature)

    def add(self, frame: pd.DataFrame, *, resurvey: bool = False, **signature: Unpack[Signature]) -> None:
        """Add anomalies, with the first table's columns. Known ids need `resurvey=True`."""
        from compose.dig import recordings, results, survey
        from compose.primitives.schema import as_frame

        frame, start = as_frame(frame), self.state
        computed = any("column" not in item for item in start.layout["assessments"])
        library = self._session.library(start) if computed else self._session.given
        compared = start.layout["categories"] or recordings.columns_of(start.layout)
        known = self._session.measurements(start).table if compared else None
        anomalies, table = survey.read_survey(frame, start.layout, library, known)

        def plan(state: State) -> Body:
            if not resurvey and (known := [id for id in anomalies["ids"] if id in state.rows]):
                raise ComposeError(
                    f"The site already has {some(known)}. If these are new measurements of the same "
                    "anomalies, say so with --resurvey (resurvey=True); otherwise give them new ids."
                )
            return {
                "anomalies": anomalies,
                "results": results.imported(state, {"anomalies": anomalies}, frame),
            }

        self._change("add", plan, signature, table)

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
        """Change any field of `Rules` or of the search's `Settings`, or flag suspect anomalies or seeds."""
        from compose.dig.ids import Finder
        from compose.dig.review import flags

        start = self.state
        suspect, trusted, qc = (Finder(start).all(typed) for typed in (suspect, trusted, qc))
        trial = start.after([])
        trial.rules = _changed(start.rules, start.layout, rules)
        if "agent" in rules:
            self._session.agent = rules["agent"]
        self._session.check_rules(trial, self._session.measurements, start.rules)

        def plan(state: State) -> Body:
            old, new = asdict(state.rules), asdict(_changed(state.rules, state.layout, rules))
            changed = {name: value for name, value in new.items() if value != old[name]}
            if "search" in changed:  # None lifts a setting
                changed["search"] = dict.fromkeys(old["search"]) | new["search"]
            return {
                "rules": changed,
                "flags": flags(state, "suspect", suspect, trusted) | flags(state, "qc", qc),
            }

        self._change("set", plan, {"who": who, "note": note})

    def undo(self, entry: int | None = None, **signature: Unpack[Signature]) -> str:
        """Take back the last command that still stands, and say which. The log keeps both.

        With `entry`, only if that entry of the log is the one.
        """
        last = self.state.standing[-1]

        def plan(state: State) -> Body:
            if last.kind == "init":
                raise ComposeError("There is nothing to undo.")
            if state.standing[-1].number != last.number or entry not in (None, last.number):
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

    def log(self, part: slice = slice(None)) -> list[dict[str, Any]]:
        """Every entry, or a `part` of them by position."""
        state = self.state
        after, last, _ = part.indices(state.head)
        with self._session.journal.opened() as transaction:
            return history.lines(transaction.entries(after, last), state)

    def programs(self) -> list[dict[str, Any]]:
        """How the program has changed, latest first."""
        return history.programs(self.state)

    def seeds(self) -> list[seeds.Seed]:
        """The register of seeds: each one's rank when it was listed, and whether it passed."""
        return seeds.register(self.state)

    def explain(self, id: Any) -> Explanation:
        """Why one anomaly is dug or left."""
        from compose.dig.ids import Finder
        from compose.dig.reasons import Reasons

        state = self.state
        return Reasons(state, self._session.measurements(state)).in_full(state.rows[Finder(state)(id)])

    def measurements(self) -> pd.DataFrame:
        """The measured and carried columns, with a row for each of `state.ids`. It is for reading only."""
        return self._session.measurements(self.state).table

    def anomalies(self, part: slice = slice(None)) -> pd.DataFrame:
        """Every anomaly in order of rank, or a `part` of them, with its probability, result and reasons."""
        from compose.dig import listing

        state = self.state
        return listing.anomalies(state, self._session.measurements(state), part)

    def near_line(self, most: int = 20) -> list[str]:
        """The ids of the undug anomalies that lie closest to the stop line."""
        from compose.dig import listing

        return listing.near_line(self.state, most)

    def inconsistent(self, most: int = 10) -> pd.DataFrame:
        """The grades that fit worst with the expert's grades of like anomalies."""
        from compose.dig import listing

        state = self.state
        return listing.inconsistent(state, self._session.measurements(state), most)

    def export(self, path: StrPath | None = None) -> Model:
        """A model of what the site has taught. It needs no grades, so it can grade the next site."""
        from compose.dig import outputs
        from compose.dig.methods import distil

        outputs.check_name(path, "model", (".json",))
        check_output(path, "model")
        state = self.state
        model = distil(state, self._session.measurements(state), self._session.program_learner(state))
        if path is not None:
            model.save(path)
        return model

    def write_ranking(self, path: StrPath) -> None:
        """Save `anomalies()` as a table, or as a map (.geojson, .kml)."""
        from compose.dig import outputs

        outputs.check_replaceable(self.state, path, ranking=True)
        outputs.write(self.state, self.anomalies().reset_index(), path)

    def report(self, path: StrPath | None = None) -> str:
        """One self-contained HTML page for a client or regulator."""
        from compose.dig import listing, outputs
        from compose.dig.report import page

        outputs.check_name(path, "report", (".html", ".htm"), " For a PDF, print that page from a browser.")
        check_output(path, "page")
        state = self.state
        measured = self._session.measurements(state)
        html = page(
            self.name, state, listing.anomalies(state, measured), measured.table, self.log(slice(state.head))
        )
        if path is not None:
            write_atomic(path, html.encode())
        return html

    def __repr__(self) -> str:
        return f"DigProject({os.fspath(self._session.journal.name)!r})"


def _changed(rules: Rules, layout: Mapping[str, Any], given: Mapping[str, Any]) -> Rules:
    from compose.dig import knowledge, results

    changes = knowledge.gathered(given, layout, rules.search)
    return rules.changed(changes | {"words": results.vocabulary(given.get("words") or {})})
