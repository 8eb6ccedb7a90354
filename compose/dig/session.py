"""Reading a site, and committing one command or one ranking to it while others may be doing the same."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

from compose.dig.journal import Entry, Journal, Transaction
from compose.dig.ranking import Ranking
from compose.dig.rules import Rules
from compose.dig.state import State
from compose.dig.wording import storable
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    import pandas as pd

    from compose.dig.learner import Learner, Learners
    from compose.dig.space import Measurements
    from compose.fit.settings import Settings
    from compose.primitives.library import Library, Source

Body = dict[str, Any]
Plan = Callable[[State], Body]  # checks a command against the state, and says what to append
Progress = Callable[[float], None]

_TABLE, _ABOUT, _ARRAYS, _ARRAYS_OF_FORMAT_1 = "table", "round", "round's arrays", "ranking"
_UNLOCKED_PLANS = 3  # a plan made under the lock is sure to hold, but keeps every other writer waiting
_TRIAL_EFFORT = 0.001  # enough for the search to read its settings


class Signature(TypedDict, total=False):
    """Who did it (by default the account's name), for which crew, and why."""

    who: str | None
    crew: str | None
    note: str | None


def entry_for(state: State, kind: str, body: Body, signature: Signature) -> Entry:
    if unknown := set(signature) - set(Signature.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    texts: dict[str, Any] = {name: storable(text) for name, text in signature.items() if text}
    return Entry(state.head + 1, kind, {part: value for part, value in body.items() if value}, **texts)


class Session:
    """The learner, an agent object and the user's primitives live here, and never in the file.

    A state is never changed once it has been read, so threads may share a session.
    """

    def __init__(self, path: str | os.PathLike[str], learner: Any, primitives: Source, agent: Any) -> None:
        self.journal = Journal(path)
        self.chosen_learner, self.primitives, self.agent = learner, primitives, agent
        self._state = State()
        self._loaded: tuple[list[int], Measurements] | None = None

    def read(self) -> State:
        with self.journal.opened() as transaction:
            return self._catch_up(transaction)

    def _catch_up(self, transaction: Transaction) -> State:
        known = self._state
        news, ranked = transaction.entries(after=known.head), transaction.having(_ABOUT)
        try:
            undone = any(entry.kind == "undo" for entry in news)
            if undone:
                state = State.fold(transaction.entries() if known.head else news)
            else:
                state = known.after(news) if news else known
            standing = {entry.number for entry in state.standing}
            read = {number for number, about in state.rounds.items() if about.get("format") != 1}
            unread = standing.intersection(ranked) - read
            if state is known and known.head and not unread:
                return known
            state = known.after([]) if state is known else state
            state.rounds |= {number: json.loads(transaction.attachment(number, _ABOUT)) for number in unread}
            about = state.rounds[state.ranked_by]
            if about is not known.rounds.get(known.ranked_by):
                name = _ARRAYS_OF_FORMAT_1 if about.get("format") == 1 else _ARRAYS
                state.ranking = Ranking.from_bytes(transaction.attachment(state.ranked_by, name), about)
        except (LookupError, TypeError, ValueError, AttributeError, EOFError) as error:
            raise ComposeError(
                f"{self.journal.name} is damaged: its log makes no sense ({error!r})."
            ) from error
        self._state = state
        return state

    @cached_property
    def given(self) -> Library:
        from compose.primitives.library import Library

        return Library(self.primitives)

    def library(self, state: State) -> Library:
        """The site's built-in libraries, and the primitives given again. No file is run unasked."""
        from compose.primitives.library import BUILT_IN, Library

        if missing := [name for name in state.layout["primitives"] if name not in self.given]:
            raise ComposeError(
                f"{self.journal.name} learns with your own primitive(s) {', '.join(missing)}. A site holds "
                "no code, so give them again, with --primitives FILE.py or primitives=[...]."
            )
        if unknown := set(state.layout["libraries"]) - set(BUILT_IN):
            raise ComposeError(
                f"{self.journal.name} needs the library {min(unknown)!r}, which is not built in."
            )
        return Library([state.layout["libraries"], self.given])

    def settings(self, state: State) -> Settings:
        from compose.dig import knowledge

        return knowledge.settings(state, self.library(state), self.agent)

    def learners(self, state: State) -> Learners:
        from compose.dig import recordings
        from compose.dig.learner import resolve

        choice = state.layout["learner"] if self.chosen_learner is None else self.chosen_learner
        on_curves = bool(state.layout["vectors"] or recordings.columns_of(state.layout))
        return resolve(choice, lambda: self.settings(state), on_curves)

    def program_learner(self, state: State) -> Learner:
        """A learner that gives a program, whichever ranks the site, at no less than a plain fit's effort."""
        from compose.dig.learner import searching

        if hasattr(self.chosen_learner, "fit_soft"):
            return self.learners(state).each_round
        settings = self.settings(state)
        return searching(settings, max(1.0, settings.effort))

    def measurements(self, state: State) -> Measurements:
        from compose.dig import survey
        from compose.dig.space import Measurements

        loaded = self._loaded
        if not loaded or loaded[0] != state.surveys:
            with self.journal.opened() as transaction:
                parts = [transaction.attachment(number, _TABLE) for number in state.surveys]
            table = survey.merge([survey.from_bytes(part, state.layout) for part in parts], state.ids)
            self._loaded = loaded = state.surveys, Measurements(table, state.layout)
        return loaded[1]

    def check_rules(self, state: State, measurements: Callable[[State], Measurements], old: Rules) -> None:
        """Refuse new standing rules, or new knowledge for the search, that could not be followed."""
        if state.rules.always != old.always:
            from compose.dig.standing import first_that_holds

            first_that_holds(state, measurements(state).table, self.library(state))
        if state.rules.search != old.search:
            from compose.dig import learner, methods

            methods.try_out(learner.searching(self.settings(state), _TRIAL_EFFORT), measurements(state))

    def rank(self, state: State, measurements: Measurements, progress: Progress) -> Ranking:
        from compose.dig.methods import rank

        return rank(state, measurements, self.learners(state), lambda: self.library(state), progress)

    def create(self, body: Body, table: pd.DataFrame, signature: Signature) -> None:
        from compose.dig.space import Measurements

        entry = entry_for(self._state, "init", body, signature)
        state = self._state.after([entry])
        measurements = Measurements(table.reset_index(drop=True), state.layout)
        self.check_rules(state, lambda _: measurements, Rules())
        ranking = self.rank(state, measurements, lambda share: None)
        with self.journal.creating() as transaction:
            _append(transaction, entry, table, state)
            _attach(transaction, entry.number, ranking)
        state = state.after([])
        state.ranking, state.rounds = ranking, {entry.number: ranking.about}
        self._state, self._loaded = state, (state.surveys, measurements)

    def commit(self, kind: str, plan: Plan, signature: Signature, table: pd.DataFrame | None = None) -> Entry:
        """Append what `plan` says, in one transaction. It is planned again if somebody wrote meanwhile."""
        for _ in range(_UNLOCKED_PLANS):
            before = self.writable(self.read(), kind)
            entry = entry_for(before, kind, plan(before), signature)
            if not entry.body:
                return entry
            with self.journal.opened(write=True) as transaction:
                if self._catch_up(transaction) is before:
                    _append(transaction, entry, table, before)
                    return entry
        with self.journal.opened(write=True) as transaction:
            now = self.writable(self._catch_up(transaction), kind)
            entry = entry_for(now, kind, plan(now), signature)
            if entry.body:
                _append(transaction, entry, table, now)
        return entry

    def retrain(self, progress: Progress) -> bool:
        """Training holds no lock. The ranking is filed under the last entry that it saw."""
        state = self.read()
        if not state.stale or state.closed:
            return False
        ranking, seen = self.rank(state, self.measurements(state), progress), state.standing[-1].number
        with self.journal.opened(write=True) as transaction:
            if seen not in transaction.having(_ABOUT):
                _attach(transaction, seen, ranking)
        return True

    def writable(self, state: State, kind: str) -> State:
        if state.closed and kind != "undo":
            raise ComposeError(f"{self.journal.name} is closed. `compose dig undo` reopens it.")
        return state


def _append(transaction: Transaction, entry: Entry, table: pd.DataFrame | None, state: State) -> None:
    transaction.append(entry)
    if table is not None:
        from compose.dig import survey

        transaction.attach(entry.number, _TABLE, survey.to_bytes(table, state.layout))


def _attach(transaction: Transaction, number: int, ranking: Ranking) -> None:
    transaction.attach(number, _ABOUT, json.dumps(ranking.about, allow_nan=False).encode())
    transaction.attach(number, _ARRAYS, ranking.to_bytes())
