import itertools
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilewright

random = np.random.default_rng(0)


@pytest.fixture(scope="module")
def db(tuned, own_operator):
    return tuned(
        ("matmul", {"m": (1, 8), "k": 24, "n": 10}, {"T": "f32"}),
        ("matmul", "m=1..8,k=24,n=10", "T=f64"),
        ("segment_sum", {"n": range(1, 9), "f": 2, "g": (1, 4)}),
        ("delay_line", {"n": 4}),
        (own_operator("gated"), {"m": 2, "h": (1, 8)}),
        (own_operator("extremes"), {"n": (1, 8)}),
        (own_operator("unpack"), {"k": 2, "n": (3, 4)}),
    )


def operands(m=3, dtype=np.float32):
    return random.standard_normal((m, 24)).astype(dtype), random.standard_normal((24, 10)).astype(dtype)


def assert_product(y, x, w):
    assert y.dtype == x.dtype
    np.testing.assert_allclose(y, x @ w, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_allocates_an_output_of_the_inputs_type(db, dtype):
    x, w = operands(dtype=dtype)
    assert_product(db["matmul"](x, w=w), x, w)


@pytest.mark.filterwarnings("ignore::tilewright.SlowPathWarning")
def test_takes_views_and_read_only_inputs(db):
    x, w = operands(8)
    w.flags.writeable = False
    for view in (x[::-2], np.asfortranarray(x), np.broadcast_to(x[0], (5, 24)), x[:0]):
        assert_product(db["matmul"](view, w), view, w)


@pytest.mark.filterwarnings("ignore::tilewright.SlowPathWarning")
def test_writes_into_out(db):
    x, w = operands()
    wide = np.zeros((3, 20), np.float32)
    out = wide[:, ::2]
    assert db["matmul"](x, w, out=out) is out
    assert_product(out, x, w)
    assert not wide[:, 1::2].any()


def test_sizes_are_solved_or_stated(db):
    x = np.arange(12, dtype=np.float32).reshape(2, 6)
    np.testing.assert_array_equal(db["gated"](x), x[:, :3] * x[:, 3:])

    rows, group = np.array([[1.0, 11], [2, 22], [3, 33]]), np.array([0, 1, 0], np.int32)
    assert db["segment_sum"](rows, group, g=2).tolist() == [[4, 44], [2, 22]]
    assert db["segment_sum"](rows, group, out=np.ones((1, 2))).tolist() == [[4, 44]]
    with pytest.raises(tilewright.InvalidArgument, match="the size g"):
        db["segment_sum"](rows, group)


def test_scalars_and_several_outputs(db):
    place, peak = db["extremes"](np.array([1, 7, 3], np.float32), np.int16(10))
    assert (place.shape, place.dtype, place, peak) == ((), np.int64, 11, 7)
    assert db["extremes"](np.array([1, 7, 3], np.float32), -1)[0] == 0


def test_packed_and_bool_tensors(db):
    w, keep = np.array([[0x21, 0x43], [0x65, 0x87]], np.uint8), np.array([True, False])
    assert db["unpack"](w, keep).tolist() == [[1, 2, 3, 4], [0, 0, 0, 0]]
    assert db["unpack"](w, keep, n=3).tolist() == [[1, 2, 3], [0, 0, 0]]


def test_updates_in_place(db):
    samples, delays = np.array([8, 0, 0, 0], np.float32), np.ones(4, np.float32)
    assert db["delay_line"](samples, delays) is None
    assert samples.tolist() == [8, 4, 2, 1]
    samples.flags.writeable = False
    with pytest.raises(tilewright.InvalidArgument, match="samples is written, but is read-only"):
        db["delay_line"](samples, delays)


def test_takes_any_dlpack_producer(db):
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, stream=None):
            return self.array.__dlpack__()

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    x, w = operands()
    y = np.empty((3, 10), np.float32)
    db["matmul"](Foreign(x), Foreign(w), out=Foreign(y))
    assert_product(y, x, w)
    with pytest.raises(tilewright.InvalidArgument, match="pass out="):
        db["matmul"](Foreign(x), w)


def test_jax_arrays_are_read_and_allocated_but_never_changed(db):
    jnp = pytest.importorskip("jax.numpy")
    cpu = sys.modules["jax"].devices("cpu")[0]
    x, w = (jnp.asarray(array, device=cpu) for array in operands())
    assert_product(np.asarray(db["matmul"](x, w)), np.asarray(x), np.asarray(w))
    place, peak = db["extremes"](jnp.asarray([1.0, 7, 3], device=cpu), 10)
    assert (place.dtype, place.item(), peak.item()) == (np.int64, 11, 7)
    with pytest.raises(tilewright.InvalidArgument, match="immutable"):
        db["delay_line"](jnp.ones(4, device=cpu), jnp.ones(4, device=cpu))


X, W = operands()


@pytest.mark.parametrize(
    ("name", "inputs", "named", "message"),
    [
        ("matmul", (X,), {}, "do not determine the size n"),
        ("matmul", (), {}, "no tensor"),
        ("matmul", (X, W, W), {}, "takes 2 inputs"),
        ("matmul", (X, W), {"x": X}, "x is given twice"),
        ("matmul", (X, W), {"bias": X}, "no parameter or size 'bias'"),
        ("matmul", (X, W), {"m": "3"}, "must be an integer"),
        ("matmul", (X, W), {"out": (X, X)}, "1 output"),
        ("matmul", (X, W), {"out": X[:, :10]}, "overlaps x"),
        ("matmul", (X, W.tolist()), {}, "w must be a DLPack tensor, not list"),
        ("matmul", (X, W.astype(np.float16)), {}, "w has the type f16"),
        ("matmul", (X, W.astype(">f4")), {}, "w cannot be shared by DLPack"),
        ("matmul", (X, W[1:]), {}, r"w has the shape \[23, 10\]"),
        ("extremes", (X[0, :4], 1.5), {}, "pass an integer"),
        ("extremes", (X[0, :4], 2**40), {}, "does not fit i32"),
        ("extremes", (X[0, :4], "1"), {}, "must be a number"),
        ("extremes", (X[0, :0], 1), {}, "n=0"),
    ],
)
def test_mistakes_are_explained(db, name, inputs, named, message):
    with pytest.raises(tilewright.InvalidArgument, match=message):
        db[name](*inputs, **named)


def test_an_untuned_size_needs_the_opt_in(db):
    x, w = operands(9)
    with pytest.raises(tilewright.NotTuned, match=r"m=1\.\.8,k=24,n=10"):
        db["matmul"](x, w)
    with pytest.warns(tilewright.SlowPathWarning, match="matmul ran its general kernel"):
        assert_product(tilewright.Database(db.path, allow_untuned_sizes=True)["matmul"](x, w), x, w)


def test_the_first_call_of_the_slow_kernel_warns(db):
    op, (x, w) = db.operator("matmul"), operands()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        op(x, w)
        assert not caught
        for _ in range(3):
            op(x, np.asfortranarray(w))
    (warning,) = caught
    assert (warning.category, warning.filename) == (tilewright.SlowPathWarning, __file__)
    assert re.search(r"matmul ran its slow kernel for any layout.* w ", str(warning.message))


def test_each_call_gets_outputs_for_its_own_shapes_types_and_sizes(db):
    for m, dtype in itertools.product([*range(1, 9)] * 2, [np.float32, np.float64]):
        x, w = operands(m, dtype)
        assert_product(db["matmul"](x, w), x, w)
    rows, group = np.ones((3, 2)), np.zeros(3, np.int32)
    assert [len(db["segment_sum"](rows, group, g=g)) for g in (1, 2, 1, 4)] == [1, 2, 1, 4]


def test_threads_share_an_operator(db):
    cases = [operands(1 + index % 8) for index in range(64)]
    op = db.operator("matmul")
    with ThreadPoolExecutor(4) as pool:
        for y, (x, w) in zip(pool.map(lambda case: op(*case), cases), cases, strict=True):
            assert_product(y, x, w)


def test_opens_bytes_and_names_damage(db, tmp_path):
    image = db.path.read_bytes()
    op = tilewright.Database(image)["matmul"]
    op.prepare()
    assert_product(op(X, W), X, W)
    with pytest.raises(tilewright.DatabaseError, match="truncated"):
        tilewright.Database(image[:8192])["matmul"]
    with pytest.raises(tilewright.NotFound):
        tilewright.Database(tmp_path / "absent.db")


def test_describes_and_queries(db, tmp_path):
    assert "matmul" in db
    assert repr(db["gated"]) == "<tilewright.Operator gated(x: f32[m, 2 * h]) -> (y: f32[m, h])>"
    choice = db["matmul"].select(X, W)
    assert (choice.config, choice.interval) in {(row["config"], row["shape"]) for row in db.winners("matmul")}
    assert db.query("SELECT count(*) AS n FROM operators WHERE name = ?", ["matmul"]) == [{"n": 2}]
    cells = [None, -(2**63), 0.5, "é'", b"\0\xff"]
    assert list(db.query("SELECT ?, ?2, ?3, ?4, ?5", cells)[0].values()) == cells
    assert db.query("SELECT :n AS n", {"n": np.int8(3)}) == [{"n": 3}]
    for parameters in ([2**63], [[]], []):
        with pytest.raises(tilewright.InvalidArgument):
            db.query("SELECT ?", parameters)
    for statement in ("DELETE FROM code", f"VACUUM INTO '{tmp_path}/copy.db'", "SELEKT"):
        with pytest.raises(tilewright.InvalidArgument):
            db.query(statement)


def test_a_query_uses_no_second_sqlite(db):
    program = "import sys, tilewright; tilewright.Database(sys.argv[1]).winners(); sys.exit('sqlite3' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, db.path], check=True)


SHIFT = """
# Two operators, so that one must be named.
op shift<T = f16>(x: T[n], by: f32) -> (y: T[n]) { y[i] = x[i] + by }
op bump(count: inout i32[n]) -> (first: i32[g]) {
  first[i] = count[i]
  count[i] += 1
}
"""


def test_tune_takes_text_a_dtype_and_a_list_of_sizes(tuned):
    db = tuned((SHIFT, {"n": [1, 2, 64]}, np.float32), name="shift", options=["--no-fallback"])
    assert {row["shape"] for row in db.winners()} == {"n=1", "n=2", "n=64"}
    assert db["shift"](np.ones(64, np.float32), 2).tolist() == [3] * 64


@pytest.mark.parametrize(
    ("size", "shapes"),
    [
        (np.int64(3), ["3"]),
        ([1, 8], ["1..8"]),
        (range(2, 9), ["2..8"]),
        ([5], ["5"]),
        ({4, 2}, ["2", "4"]),
        ([(1, 8), 64], ["1..8", "64"]),
        (np.array([1, 2, 2, 3]), ["1", "2", "3"]),
    ],
)
def test_each_form_of_a_size(size, shapes, tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(tilewright.command.Scratch, "run", lambda _, words, quiet: commands.append(words))
    with pytest.raises(tilewright.NotFound):
        tilewright.tune("softmax", {"m": size}, {"T": np.dtype("f8")}, db=tmp_path / "t.db", budget="6m", quiet=True)
    common = ["--type=T=f64", f"--budget={6 // len(shapes)}m"]
    assert sorted(words[2:5] for words in commands) == [[f"--shape=m={shape}", *common] for shape in shapes]


def test_mistakes_in_text_types_and_sizes_are_named(tuned):
    for problem, message in [
        (("op f(x: f32[n]) -> (y: f32[n]) {\n y[i] = z[i] }", "n=1"), r"(?<!/)source\.tw:2:"),
        (("softmax", "m=1,n=1", np.complex64), "no type for"),
        (("softmax", {"m": [], "n": 1}), "m is given no value"),
    ]:
        with pytest.raises(tilewright.InvalidArgument, match=message):
            tuned(problem)


def test_the_reference_needs_no_tuning():
    for dtype in (np.float16, np.float64):
        y = tilewright.Reference(SHIFT, name="shift")(np.array([1, 2], dtype), by=0.5)
        assert (y.dtype, y.tolist()) == (dtype, [1.5, 2.5])

    bump, count = tilewright.Reference(SHIFT, name="bump"), np.array([4, 5, 6], np.int32)
    assert (bump(count, g=2).tolist(), count.tolist()) == ([4, 5], [5, 6, 7])
    for inputs, named, message in [
        ((count, count), {}, "takes 1 inputs"),
        ((count,), {"count": count}, "given twice"),
        ((count,), {"other": count}, "no input 'other'"),
        (([1],), {}, "not list"),
        ((count,), {}, r"\bg\b"),
    ]:
        with pytest.raises(tilewright.InvalidArgument, match=message):
            bump(*inputs, **named)


def test_paged_decode_reads_only_live_slots():
    q, k, v = (random.standard_normal(shape) for shape in [(1, 1, 2, 4), (3, 2, 1, 4), (3, 2, 1, 5)])
    k[1] = k[0, 1] = v[1] = v[0, 1] = np.nan
    y = tilewright.Reference("paged_decode")(q, k, v, np.array([[2, 0, 1]], np.int32), np.array([3], np.int32))
    keys, values = (cache[[2, 0]].reshape(4, -1)[:3] for cache in (k, v))
    weights = np.exp(q[0, 0] @ keys.T / 2)
    np.testing.assert_allclose(y[0, 0], weights @ values / weights.sum(1, keepdims=True))


def test_tune_takes_real_inputs_and_reports_mistakes(tmp_path):
    options = {"db": tmp_path / "t.db", "target": "host", "space": 0, "quiet": True}
    tuned = tilewright.tune("delay_line", {"n": 4}, inputs={"delays": np.ones(4, np.float32)}, budget=30, **options)
    assert tuned.operators == ["delay_line"]
    with pytest.raises(tilewright.InvalidArgument, match="no_such_operator"):
        tilewright.tune("no_such_operator", "n=4", **options)


@pytest.mark.parametrize(("example", "output"), [("with_numpy.py", "[12. 24. 36.]"), ("with_torch.py", "close")])
def test_the_manuals_examples(example, output, tmp_path):
    pytest.importorskip(example.removeprefix("with_").removesuffix(".py"))
    script = Path(__file__).parents[2] / "docs/examples" / example
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True).strip() == output
