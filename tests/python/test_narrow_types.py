import numpy as np
import pytest

import tilewright

SOURCE = """
op narrow<Q = f8e4m3>(x: f32[m, 8]) -> (q: Q[m, 8]) { q[i, j] = x[i, j] }
op widen<Q = f8e4m3>(q: Q[m, 8], step: u32[m]) -> (y: f32[m, 8], low: i16[m]) {
  y[i, j] = q[i, j]
  low[i] = (step[i] >> 24) - 256
}
"""
VALUES = [[0.0, 0.5, 1.0, -1.5, 2.25, 3.0, -6.0, 1e6]]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("narrow") / "narrow.tw"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def db(tuned, source):
    return tuned(*((f"{source}:{name}", "m=1", f"Q={q}") for name in ("narrow", "widen") for q in ("f8e4m3", "f4e2m1")))


@pytest.mark.parametrize(
    ("element_type", "codes", "values"),
    [
        ("f8e4m3", [0x00, 0x30, 0x38, 0xBC, 0x41, 0x44, 0xCC, 0x7E], [0, 0.5, 1, -1.5, 2.25, 3, -6, 448]),
        ("f4e2m1", [0x10, 0xB2, 0x54, 0x7F], [0, 0.5, 1, -1.5, 2, 3, -6, 6]),
    ],
)
def test_numpy_holds_narrow_floats_as_bytes(db, source, element_type, codes, values):
    types = {"Q": element_type}
    for find in (db.operator, lambda name, types: tilewright.Reference(source, types, name=name)):
        q = find("narrow", types=types)(np.array(VALUES, np.float32))
        assert (q.dtype, q.tolist()) == (np.uint8, [codes])
        y, low = find("widen", types=types)(q, np.array([0xF0000000], np.uint32))
        assert (y.tolist(), low.dtype, low.tolist()) == ([values], np.int16, [-16])


def test_pytorchs_dtypes_choose_among_the_stored_types(db, source):
    torch = pytest.importorskip("torch", "2.10")
    x, step = torch.tensor(VALUES), torch.zeros(1, dtype=torch.uint32)
    q = db.operator("narrow", types={"Q": torch.float8_e4m3fn})(x)
    assert torch.equal(q.float(), x.clamp(max=448).to(torch.float8_e4m3fn).float())
    assert torch.equal(tilewright.Reference(source, name="narrow")(x).float(), q.float())
    pairs = db.operator("narrow", types="Q=f4e2m1")(x)
    assert (q.dtype, pairs.dtype) == (torch.float8_e4m3fn, torch.float4_e2m1fn_x2)
    assert [db.operator("widen")(codes, step)[0][0, 7] for codes in (q, pairs)] == [448, 6]
    assert tilewright.Reference(source, name="widen")(q, step)[0][0, 7] == 448
    with pytest.raises(tilewright.InvalidArgument, match="q has the type f8e5m2"):
        db.operator("widen")(x.to(torch.float8_e5m2), step)
