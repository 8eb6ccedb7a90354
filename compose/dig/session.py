"""Reading a site, and committing one command to it while others may be doing the same."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

from compose.dig import stopping
from compose.dig.journal import Entry, Journal, Transaction
from compose.dig.ranking import Ranking
from compose.dig.state import State
from compose.primitives.errors import ComposeError

if TYPE_CHECKING:
    import pandas as pd

    from compose.dig.learner import Learner
    from compose.dig.methods import Measurements
    from compose.primitives.library import Library, Source

Body = dict[str, Any]
Plan = Callable[[State], Body]  # checks a command against the state, and says what to append


class Signature(TypedDict, total=False):
    """Who did it (by default the account's name), for which crew, and why."""

    who: str | None
    crew: str | None
    note: str | None


def entry_for(state: State, kind: str, body: Body, signature: Signature) -> Entry:
    if unknown := set(signature) - set(Signature.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    texts: dict[str, Any] = {
        name: str(text).encode(errors="replace").decode() for name, text in signature.items() if text
    }
    return Entry(state.head + 1, kind, {part: value for part, value in body.items() if value}, **texts)


class Session:
    """The learner and the user's primitives live here, and never in the file."""

    def __init__(self, path: str | os.PathLike[str], learner: Any, primitives: Source) -> None:
        self.journal = Journal(path)
        self.chosen_learner, self.primitives = learner, primitives
        self.setback: str | None = None  # why the last command could not retrain
        self._state = State()
        self._loaded: tuple[list[int], pd.DataFrame, Measurements] | None = None

    def read(self) -> State:
        with self.journal.opened() as transaction:
            return self._catch_up(transaction)

    def _catch_up(self, transaction: Transaction) -> State:
        known = self._state
        news = transaction.entries(after=known.head)
        if not news and known.head:
            return known
        try:
            undone = any(entry.kind == "undo" for entry in news)
            state = State.fold(transaction.entries() if known.head else news) if undone else known.after(news)
            if state.ranked_by != known.ranked_by or not known.head:
                about = next(e for e in reversed(state.standing) if e.number == state.ranked_by).body["round"]
                state.ranking = Ranking.from_bytes(transaction.attachment(state.ranked_by, "ranking"), about)
            else:
                state.ranking = known.ranking
        except (LookupError, TypeError, ValueError, AttributeError, StopIteration, EOFError) as error:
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

    def learner(self, state: State) -> Learner:
        from compose.dig.learner import resolve

        choice = state.layout["learner"] if self.chosen_learner is None else self.chosen_learner
        return resolve(choice, state.layout, lambda: self.library(state))

    def program_learner(self, state: State) -> Learner:
        """A learner that gives a program, whichever ranks the site, at no less than a plain fit's effort."""
        from compose.dig.learner import resolve

        choice = self.chosen_learner if hasattr(self.chosen_learner, "fit_soft") else "compose"
        layout = state.layout | {"effort": max(1.0, state.layout["effort"])}
        return resolve(choice, layout, lambda: self.library(state))

    def tables(self, state: State, arriving: pd.DataFrame | None = None) -> tuple[pd.DataFrame, Measurements]:
        """Every anomaly's columns. `arriving` is the state's last survey, if it is not yet in the file."""
        from compose.dig import survey
        from compose.dig.methods import Measurements

        if arriving is None and self._loaded and self._loaded[0] == state.surveys:
            return self._loaded[1:]
        parts = []
        if stored := state.surveys[: None if arriving is None else -1]:
            with self.journal.opened() as transaction:
                parts = [survey.from_bytes(transaction.attachment(number, "table")) for number in stored]
        table = survey.merge(parts if arriving is None else [*parts, arriving], state.ids)
        loaded = table, Measurements(table[state.layout["features"]], state.layout["seed"])
        if arriving is None:
            self._loaded = (state.surveys, *loaded)
        return loaded

    def rank(self, state: State, arriving: pd.DataFrame | None = None) -> Ranking:
        from compose.dig.methods import METHODS

        return METHODS[state.rules.method](state, self.tables(state, arriving)[1], self.learner(state))

    def create(self, body: Body, table: pd.DataFrame, signature: Signature) -> None:
        entry = entry_for(self._state, "init", body, signature)
        ranking = self.rank(self._state.after([entry]), table)
        with self.journal.creating() as transaction:
            _append(transaction, entry, ranking, False, table)

    def commit(self, kind: str, plan: Plan, signature: Signature, table: pd.DataFrame | None = None) -> Body:
        """Append what `plan` says, with a new ranking if one is due, in one transaction.

        Training is slow, so it happens before the lock is taken. If somebody else wrote meanwhile, the
        plan is checked again, and the ranking is kept but marked as behind.
        """
        self.setback = None
        before = self._writable(self.read(), kind)
        entry = entry_for(before, kind, plan(before), signature)
        if not entry.body:
            return {}
        ranking = None if kind == "undo" else self._retrained(before.after([entry]), table)
        with self.journal.opened(write=True) as transaction:
            now = self._writable(self._catch_up(transaction), kind)
            if now is not before:
                entry = entry_for(now, kind, plan(now), signature)
                ranking = ranking if now.surveys == before.surveys else None
            if entry.body:
                _append(transaction, entry, ranking, now is not before, table)
        return entry.body

    def _retrained(self, state: State, table: pd.DataFrame | None) -> Ranking | None:
        """Retrain once the crews have reported, or if a stop hangs on it; otherwise `next` will."""
        if not state.stale or state.closed or (state.out and not stopping.awaits_ranking(state)):
            return None
        try:
            return self.rank(state, table)
        except ComposeError as error:  # a crew's results must never be lost to a learner's failure
            self.setback = str(error)
            return None

    def hand_out(self, plan: Plan, signature: Signature) -> tuple[State, Body]:
        """Like `commit`, but the ranking comes first, and the holes are chosen under the lock."""
        while True:
            before = self._writable(self.read(), "next")
            ranking = self.rank(before) if before.stale else None
            with self.journal.opened(write=True) as transaction:
                now = self._writable(self._catch_up(transaction), "next")
                if now.surveys != before.surveys:
                    continue
                state, behind = now.after([]), now is not before
                ranking = ranking if now.stale else None
                if ranking:
                    state.ranking, state.stale = ranking, behind
                entry = entry_for(now, "next", plan(state), signature)
                if entry.body or ranking:
                    _append(transaction, entry, ranking, behind, None)
                return state, entry.body

    def _writable(self, state: State, kind: str) -> State:
        if state.closed and kind != "undo":
            raise ComposeError(f"{self.journal.name} is closed. `compose dig undo` reopens it.")
        return state


def _append(
    transaction: Transaction, entry: Entry, ranking: Ranking | None, behind: bool, table: pd.DataFrame | None
) -> None:
    attachments = {}
    if table is not None:
        attachments["table"] = table.to_parquet(index=True)
    if ranking is not None:
        entry = replace(entry, body=entry.body | {"round": ranking.about | {"stale": behind}})
        attachments["ranking"] = ranking.to_bytes()
    transaction.append(entry, attachments)
