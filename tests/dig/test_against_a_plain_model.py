"""Any sequence of commands leaves the site as a few dicts and sets would be."""

import copy
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from sklearn.tree import DecisionTreeClassifier

from compose import ComposeError
from compose.dig import DigProject

IDS = ["007", "7", "A1", "=1+1", "é", "x y", "NA", "1e3"]
DUG = ("target", "empty")
ids = st.sampled_from(IDS)


def table(names):
    rng = np.random.default_rng(len(names))
    return pd.DataFrame({"id": names, "a": rng.normal(size=len(names)), "grade": rng.random(len(names))})


@dataclass
class Plain:
    known: set
    results: dict = field(default_factory=dict)
    paid: dict = field(default_factory=dict)
    out: set = field(default_factory=set)
    postponed: set = field(default_factory=set)
    forced: set = field(default_factory=set)
    price: int = 200
    closed: bool = False


class Site(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "site.db")
        self.site = DigProject.create(
            self.path, table(IDS[:6]), expert="grade", learner=DecisionTreeClassifier()
        )
        self.plain, self.past = Plain(set(IDS[:6])), []

    def teardown(self):
        self.folder.cleanup()

    def attempt(self, command, allowed, change, always_logged=False):
        if self.plain.closed or not allowed:
            with pytest.raises(ComposeError):
                command()
            return
        before, head = copy.deepcopy(self.plain), self.site.state.head
        change(self.plain, command())
        if self.plain != before or (always_logged and self.site.state.head > head):
            self.past.append(before)

    @rule(size=st.integers(1, 3))
    def next(self, size):
        def change(plain, sheet):
            free, holes = plain.known - set(plain.results) - plain.out - plain.postponed, set(sheet["id"])
            assert holes <= free
            assert len(holes) == min(size, len(free))
            assert holes <= plain.forced or plain.forced & free <= holes
            plain.out |= holes

        self.attempt(lambda: self.site.next(size, past_stop=True), True, change, always_logged=True)

    @rule(
        lines=st.dictionaries(ids, st.sampled_from([*DUG, "could not dig"]), max_size=3),
        correct=st.booleans(),
    )
    def record(self, lines, correct):
        def change(plain, _):
            plain.paid = {
                id: plain.paid.get(id, plain.price) for id, r in (plain.results | lines).items() if r in DUG
            }
            plain.results |= lines
            plain.out -= set(lines)

        conflict = any(self.plain.results.get(id) in set(DUG) - {word} for id, word in lines.items())
        allowed = set(lines) <= self.plain.known and (correct or not conflict)
        self.attempt(lambda: self.site.record(lines, correct=correct), allowed, change)

    @rule(id=ids, verb=st.sampled_from(["force", "postpone", "release"]))
    def review(self, id, verb):
        def change(plain, _):
            plain.postponed = plain.postponed | {id} if verb == "postpone" else plain.postponed - {id}
            if verb == "force":
                plain.forced.add(id)
            else:
                plain.out.discard(id)
            if verb == "release":
                plain.forced.discard(id)
                plain.results.pop(id, None)

        result = self.plain.results.get(id)
        allowed = id in self.plain.known and (result is None or (verb == "release" and result not in DUG))
        self.attempt(lambda: self.site.review(**{verb: [id]}), allowed, change)

    @rule(id=ids, resurvey=st.booleans())
    def add(self, id, resurvey):
        allowed = resurvey or id not in self.plain.known
        command = lambda: self.site.add(table([id]), resurvey=resurvey)  # noqa: E731
        self.attempt(command, allowed, lambda plain, _: plain.known.add(id), always_logged=True)

    @rule(price=st.sampled_from([-1, 50, 200]))
    def set(self, price):
        self.attempt(
            lambda: self.site.set(dig_cost=price), price > 0, lambda p, _: setattr(p, "price", price)
        )

    @precondition(lambda self: len(self.past) > 5)
    @rule()
    def close(self):
        self.attempt(self.site.close, True, lambda plain, _: setattr(plain, "closed", True))

    @precondition(lambda self: self.past)
    @rule()
    def undo(self):
        self.site.undo()
        self.plain = self.past.pop()

    @invariant()
    def agrees(self):
        status, plain = self.site.status(), self.plain
        assert status == DigProject.open(self.path).status()
        assert (status.anomalies, status.closed, set(status.open)) == (
            len(plain.known),
            plain.closed,
            plain.out,
        )
        assert (status.dug, status.spent) == (len(plain.paid), sum(plain.paid.values()))
        assert status.found == list(plain.results.values()).count("target")
        assert set(status.could_not_dig) == set(plain.results) - set(plain.paid)
        assert set(status.postponed) == plain.postponed - set(plain.results)


TestSite = Site.TestCase
TestSite.settings = settings(
    max_examples=300 if os.environ.get("COMPOSE_SOAK") == "1" else 6, stateful_step_count=30
)
