"""Where the holes lie: a compact area for each crew, and a short walk through it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from compose.dig.equations import Array
from compose.dig.space import Measurements
from compose.dig.survey import COORDINATES
from compose.primitives.values import plain

_LONGEST_WALK = 150  # holes routed at once; a longer list is cut into areas first


def coordinates(table: pd.DataFrame, carried: Sequence[str], degrees: bool = False) -> dict[str, Array]:
    """The columns across and up, if the site carries a pair. With `degrees`, only longitude and latitude."""
    names = {plain(name): name for name in carried}
    for pair in COORDINATES:
        if set(pair) <= set(names) and (pair[1].startswith("lat") or not degrees):
            return {names[n]: pd.to_numeric(table[names[n]], errors="coerce").to_numpy(float) for n in pair}
    return {}


def _ground(measurements: Measurements, rows: Array) -> Array | None:
    """Each row's place as a complex number, in like units both ways. An unknown one counts as the middle."""
    carried = measurements.layout["carry"]
    pair = coordinates(measurements.table[carried].iloc[rows], carried)
    if not pair:
        return None
    x, y = pair.values()
    if not (known := np.isfinite(x + y)).any():
        return None
    if plain(list(pair)[1]).startswith("lat"):
        x = ((x - x[known][0] + 180) % 360) * np.cos(np.radians(y[known].mean()))
    return np.where(known, x + 1j * y, (x + 1j * y)[known].mean())


def around(measurements: Measurements, rows: Array, count: int) -> Array:
    """The first of these rows, and those nearest to it. Without coordinates, simply the first rows."""
    ground = _ground(measurements, rows)
    return (
        rows[:count]
        if ground is None
        else rows[np.argsort(np.abs(ground - ground[0]), kind="stable")[:count]]
    )


def routes(measurements: Measurements, rows: Array, crews: int) -> list[Array]:
    """For each crew, its positions in `rows`, in walking order. Without coordinates they are dealt out."""
    ground, positions = _ground(measurements, rows), np.arange(len(rows))
    if ground is None:
        return [positions[crew::crews] for crew in range(crews)]
    return [_walk(ground, area) for area in _areas(ground, positions, crews)]


def _areas(ground: Array, rows: Array, count: int) -> list[Array]:
    """Equal parts, by cutting across the longest direction again and again."""
    if count == 1 or len(rows) < 2:
        return [rows] + [rows[:0]] * (count - 1)
    offsets = ground[rows] - ground[rows].mean()
    along = (offsets * np.exp(-0.5j * np.angle((offsets**2).sum()))).real
    near, far = np.split(rows[np.argsort(along, kind="stable")], [len(rows) * (count // 2) // count])
    return _areas(ground, near, count // 2) + _areas(ground, far, count - count // 2)


def _walk(ground: Array, rows: Array) -> Array:
    """An open path that no reversal of a stretch can shorten (2-opt), from a nearest-neighbour start."""
    if len(rows) > _LONGEST_WALK:
        return np.concatenate([_walk(ground, half) for half in _areas(ground, rows, 2)])
    if len(rows) < 3:
        return rows
    # One more point, at no distance from any other, turns the path into a round trip.
    distance = np.pad(np.abs(ground[rows, None] - ground[rows]), (0, 1))
    path, ahead = [len(rows), int(distance.sum(axis=1).argmax())], distance.copy()
    while len(path) <= len(rows):
        ahead[:, path[-2:]] = np.inf
        path.append(int(ahead[path[-1]].argmin()))
    tour = np.array(path)
    while True:
        after = np.roll(tour, -1)
        legs = distance[tour, after]
        gain = np.triu(
            legs[:, None] + legs - distance[np.ix_(tour, tour)] - distance[np.ix_(after, after)], 1
        )
        start, end = np.unravel_index(gain.argmax(), gain.shape)
        if gain[start, end] <= 1e-9 * legs.sum():
            return rows[tour[1:]]
        tour[start + 1 : end + 1] = tour[end:start:-1].copy()
