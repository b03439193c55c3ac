"""Constants and imports, from Python."""

import numpy as np
import pytest

import tilewright

POOL = """import "sums.tw"
op pool<T = f32, G = 2>(x: T[n]) -> (y: T[n / G]) { y[i] = run(x, i * G, G) }"""


@pytest.fixture(autouse=True)
def in_a_folder_with_the_import(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sums.tw").write_text("fn run(x, first, count) = sum[r < count](x[first + r])")


def test_the_reference_takes_constants_and_still_fits_the_type():
    y = tilewright.Reference(POOL, {"G": 4})(np.arange(4.0))
    assert (y.dtype, y.tolist()) == (np.float64, [6])


def test_constants_that_change_shapes_must_be_named():
    for group in (2, 4):
        settings = {"target": "host", "space": 0, "options": ["--no-fallback"], "quiet": True}
        database = tilewright.tune(POOL, "n=4", {"G": group}, db="t.db", **settings)
    assert database.operator("pool", types={"G": 2})(np.arange(4, dtype=np.float32)).tolist() == [1, 5]
    with pytest.raises(tilewright.InvalidArgument, match="several constants"):
        database.operator("pool")

    torch = pytest.importorskip("torch")
    ops = pytest.importorskip("tilewright.torch").load(database, types={"pool": {"G": 4}})
    assert ops.pool(torch.arange(4.0)).tolist() == [6]
