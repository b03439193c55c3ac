"""Editing an operator, tuning it and loading it again, all in one process."""

import pytest

import tilewright

torch = pytest.importorskip("torch")
twt = pytest.importorskip("tilewright.torch")
ops = torch.ops.tilewright


@pytest.fixture
def tune(tmp_path):
    def tune(text, shape="n=4", types=None, db="t.db", options=("--no-fallback",), **settings):
        settings |= {"db": tmp_path / db, "target": "host", "space": 0, "options": options, "quiet": True}
        return tilewright.tune(text, shape, types, **settings)

    return tune


def times(name, factor):
    return f"op {name}<T = f32>(x: T[n]) -> (y: T[n]) {{ y[i] = {factor} * x[i] }}"


def test_nothing_of_the_earlier_text_runs(tune):
    tune(times("f", 2), "n=8")
    twt.load(tune(times("f", 2), autograd=True))
    x = torch.ones(4, requires_grad=True)
    pending = ops.f(x).sum()

    twt.load(tune(times("f", 5)))
    assert ops.f(x).tolist() == [5] * 4
    with pytest.raises(tilewright.NotTuned, match="n=8"):
        ops.f(torch.ones(8))
    with pytest.raises(tilewright.NotTuned, match=r"f\.grad"):
        ops.f(x).sum().backward()

    twt.load(tune(times("f", 5), name="f.grad"))
    assert torch.autograd.grad(ops.f(x).sum(), x)[0].tolist() == [5] * 4
    with pytest.raises(tilewright.NotTuned, match="stale"):
        pending.backward()


def test_another_databases_text_is_retired_with_a_warning(tune):
    twt.load(tune(times("g", 2), types=torch.float64, db="old.db"))
    with pytest.warns(UserWarning, match=r"g of .*new\.db is another text than that of .*old\.db"):
        twt.load(tune(times("g", 5), db="new.db"))
    with pytest.raises(tilewright.InvalidArgument, match="f64"):
        ops.g(torch.ones(4, dtype=torch.float64))


def test_the_declaration_may_change_and_change_back(tune):
    first = tune(times("h", 2)).path.read_bytes()
    twt.load(tune(times("h", 2)))
    earlier, x = twt.operator("h"), torch.ones(4)
    compiled = torch.compile(lambda x: ops.h(x), backend="aot_eager", fullgraph=True)
    assert compiled(x).tolist() == [2] * 4

    twt.load(tune("op h(x: f32[n]) -> (y: f32[2 * n], z: f32[]) { y[i] = x[i / 2]; z[] = x[0] }"))
    for call in (ops.h, twt.operator("h"), compiled):
        assert [result.tolist() for result in call(x)] == [[1] * 8, 1]
    with pytest.raises(tilewright.NotTuned, match="stale"):
        earlier(x)

    with pytest.warns(UserWarning, match="another text"):
        twt.load(first)
    assert compiled(x).tolist() == [2] * 4


def test_load_takes_the_allowance_that_the_error_advises(tune):
    database = tune(times("k", 3), options=())
    twt.load(database)
    with pytest.raises(tilewright.NotTuned, match="allow untuned sizes"):
        ops.k(torch.ones(5))
    twt.load(database, allow_untuned_sizes=True)
    with pytest.warns(tilewright.SlowPathWarning, match="general kernel"):
        assert ops.k(torch.ones(5)).tolist() == [3] * 5


def test_the_reference_gives_pytorchs_tensors():
    x = torch.tensor([1, 257], dtype=torch.bfloat16)
    torch.testing.assert_close(tilewright.Reference(times("r", 3))(x), 3 * x, atol=0, rtol=0)
