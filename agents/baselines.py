"""Yardsticks: agents that build no tree. Each pays for every move that it has scored."""

from itertools import count

import numpy as np

from compose.envs.game import Game

_DEPTH = 8  # moves in one random episode: as many as the longest laws take
_STARTS = 256
_TURN_WORK = 100  # so that an episode that scores nothing still brings the end nearer


class RandomAgent:
    """Plays any legal move, with equal chances, and has the moves scored wherever it goes."""

    def play(self, game: Game, rng: np.random.Generator) -> None:
        game.moves(game.initial)
        while not game.spent:
            state = game.initial
            game.work += _TURN_WORK
            for _ in range(_DEPTH):
                if game.spent or (move := game.random_move(state, rng)) is None:
                    break
                state = game.play(state, move)
                game.moves(state, wide=True)


class GreedyAgent:
    """Plays the move with the best immediate gain while there is one, from each start in turn."""

    def play(self, game: Game, rng: np.random.Generator) -> None:
        starts = game.moves(game.initial, _STARTS)
        for episode in count():
            if episode == len(starts) or game.spent:
                return
            state = game.play(game.initial, starts[episode])
            while not game.spent and len(moves := game.moves(state, wide=True)):
                if moves.scores[0] <= moves.parent_score + 1e-6:
                    break
                state = game.play(state, moves[0])
