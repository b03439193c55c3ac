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

    def tune(*problems, device="cpu", **settings):
        path = tmp_path_factory.mktemp("tuned") / "a 'test'?.db"
        with ThreadPoolExecutor(2 if device == "cpu" else 8) as pool:
            settings |= {"db": path, "target": "host" if device == "cpu" else None, "space": 0, "quiet": True}
            list(pool.map(lambda problem: tilewright.tune(*problem, **settings), problems))
        return tilewright.Database(path)

    return tune


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture
def torch_defaults(device):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    torch.compiler.reset()
    torch.set_default_device(device)
    yield
    torch.set_default_device(None)
