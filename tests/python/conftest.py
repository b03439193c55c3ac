from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tilewright


@pytest.fixture(scope="session")
def own_operator():
    return lambda name: f"{Path(__file__).with_name('operators.tw')}:{name}"


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    """Tunes (operator, shape, types) problems into a new database."""

    def tune(*problems, target="host", options=()):
        path = tmp_path_factory.mktemp("tuned") / "a 'test'?.db"
        with ThreadPoolExecutor(8 if target != "host" else 2) as pool:
            settings = {"db": path, "target": target, "space": 0, "options": options, "quiet": True}
            list(pool.map(lambda problem: tilewright.tune(*problem, **settings), problems))
        return tilewright.Database(path)

    return tune
