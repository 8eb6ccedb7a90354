import itertools
import os

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from compose.dig import DigProject


@pytest.fixture(scope="session")
def soak():
    return os.environ.get("COMPOSE_SOAK") == "1"


@pytest.fixture(scope="session")
def survey():
    """A made-up site and its truth by id. Targets have a large a + b; the expert sees only a."""

    def make(rows=200, seed=0):
        rng = np.random.default_rng(seed)
        a, b, c = rng.normal(size=(3, rows))
        ids = [f"{i:03}" for i in range(rows)]
        frame = pd.DataFrame({"id": ids, "a": a, "b": b, "c": c, "grade": expit(1.5 * a - 2).round(2)})
        return frame, dict(zip(ids, (a + b + rng.normal(0, 0.3, rows) > 1.8).tolist(), strict=True))

    return make


@pytest.fixture
def start(tmp_path, survey):
    """Creates sites with a quick learner. The first is site0.db."""
    numbers = itertools.count()

    def create(frame=None, **options):
        options = {"expert": "grade", "learner": "logistic"} | options
        path = tmp_path / f"site{next(numbers)}.db"
        return DigProject.create(path, survey()[0] if frame is None else frame, **options)

    return create


@pytest.fixture(scope="session")
def dig_to_stop():
    def dig(site, truth, batch=20):
        while not site.status().stop:
            holes = site.next(batch)
            assert len(holes), "the status said to dig on, but there was nothing to dig"
            site.record({id: truth[id] for id in holes["id"]})
        return site.status()

    return dig


@pytest.fixture
def dig(tmp_path, monkeypatch, capsys):
    """Runs `compose dig ...` in an empty folder. Gives its output, or its error if it must fail."""
    from compose.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        monkeypatch.setattr("sys.argv", ["compose", "dig", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        output = capsys.readouterr()
        assert exit.value.code == 2 * fails, output.err
        return output.err if fails else output.out

    return run
