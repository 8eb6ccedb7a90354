"""When a search has stopped paying."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from compose.envs.game import Game

_PROGRESS = 2.0  # nats; a term that betters the record by less is no progress
_AGAIN = 0.3  # of the work that a record took, allowed for bettering it
_LEAST = 0.01  # of the budget: about twenty expansions, which is what most laws take to show
_PLAIN_RULE = 20.0  # nats of charge, or about four inputs; no rule that short is flawless by luck
_PLAIN_PIPELINE = 13.0  # nats of charge: about four likely steps
_NEARLY = 0.25  # of the loss; a law's first approximations leave about a tenth, and real labels far more
_SOMETHING = 25.0  # nats beyond its charge that a term may gain while most of a pipeline is still missing
# Nats in the labels at which a search of full depth can be believed: about 500 rows of a table, where deep
# terms differ by little, or 100 recordings, where a pipeline is all or nothing.
_AMPLE_FOR_TABLES, _AMPLE_FOR_RECORDINGS = 340.0, 60.0


@dataclass
class Patience:
    """Call it to ask whether to stop. It allows a share of the budget after each new record."""

    budget: float
    report: Callable[[float], None] | None
    record: float = -inf
    end: float = inf  # work

    def __call__(self, game: Game) -> bool:
        if game.pool.record > self.record + _PROGRESS:
            self.record = game.pool.record
            self.end = (1 + _AGAIN) * game.work + _share(game) * self.budget
        if self.report:
            self.report(min(game.work / min(self.end, self.budget), 1.0))
        return game.work >= self.end


def _share(game: Game) -> float:
    """How long to go on: little once a clear rule is in hand, or where a plain sum does as well."""
    best, full = game.pool.best(1)[0], game.full_score
    left = full - (best.score + game.charge_rate * best.charge)  # the loss that the best term leaves
    left_by_sum, excess = full - game.stock.plain_gain, max(best.charge - _PLAIN_RULE, 0.0)
    flawless = left < 0.01 * full + 1
    if game.stock.vectors:  # a step that earns no partial credit may hide anything, so hope is what is left
        hope = (min(left + excess, left_by_sum + 5) / full - 0.05) / 0.3
        hope = min(hope, _SOMETHING / max(best.score, 1))  # unless much shows, and what is left is noise
        if left < left_by_sum:  # the first pipeline to work is often a detour to a likelier one
            hope = max(hope, min(best.charge / _PLAIN_PIPELINE - 1, 0.4))
    elif flawless:  # only a shorter rule could be better
        hope = excess / _PLAIN_RULE
    else:  # a law shows early, as a term that describes the labels more briefly than the plain sum
        hope = 3 * (left_by_sum / (left + best.charge) - 0.9)
        hope = max(hope, 1 - left / (_NEARLY * full))  # or as one that is nearly flawless
    depth = full / (_AMPLE_FOR_RECORDINGS if game.stock.vectors else _AMPLE_FOR_TABLES)
    least = _LEAST * (0.2 if flawless else max(full / 130, 1))
    return max((min(max(hope, 0), 1) * min(depth, 1)) ** 2, least)
