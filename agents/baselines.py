"""Yardsticks: agents that see the same scored moves as MCTS, and build no tree."""

from itertools import count

import numpy as np

from compose.envs.game import Game

_DEPTH = 4  # extensions in one episode: enough for any rule that MCTS is measured on


class RandomAgent:
    """Plays any of the offered moves."""

    def play(self, game: Game, rng: np.random.Generator) -> None:
        starts = game.moves(game.initial, 256)
        while len(starts) and not game.spent:
            state, moves = game.initial, starts
            for _ in range(_DEPTH):
                if not len(moves) or game.spent:
                    break
                state = game.play(state, moves[int(rng.integers(len(moves)))])
                moves = game.moves(state)


class GreedyAgent:
    """Always plays the best-scored move. Each episode takes the next best start, so none is repeated."""

    def play(self, game: Game, rng: np.random.Generator) -> None:
        starts = game.moves(game.initial, 256)
        for episode in count():
            if episode == len(starts) or game.spent:
                return
            state = game.play(game.initial, starts[episode])
            for _ in range(_DEPTH):
                if game.spent or not len(moves := game.moves(state)):
                    break
                state = game.play(state, moves[0])
