import gc
import json
import struct

import numpy as np
import pytest

import tilewright

SOURCE = """op affine(x: f32[m, k], layer_weight: const f32[n, k], layer_bias: const f32[n], seen: inout f32[n])
    -> (y: f32[m, n]) {
  y[i, j] = sum[r < k](x[i, r] * layer_weight[j, r]) + layer_bias[j]
  seen[j] += y[0, j]
}"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
WEIGHTS = {"net.layer.weight": np.arange(12, dtype=np.float32).reshape(4, 3), "net.layer.bias": np.ones(4, np.float32)}
EXPECTED = X @ WEIGHTS["net.layer.weight"].T + 1


@pytest.fixture(scope="module")
def affine(tuned):
    return tuned((SOURCE, {"m": 2, "k": 3, "n": 4}))["affine"]


def save(path, tensors):
    header, data = {}, b""
    for name, x in tensors.items():
        header[name] = {"dtype": "F32", "shape": x.shape, "data_offsets": [len(data), len(data) + x.nbytes]}
        data += x.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def test_bound_tensors_stay_alive_and_leave_the_other_parameters(affine):
    bound = affine.bind({name: x.copy() for name, x in WEIGHTS.items()})
    gc.collect()
    assert [parameter.name for parameter in bound.parameters] == ["x", "seen", "y"]
    np.testing.assert_array_equal(bound(X, np.zeros(4, np.float32)), EXPECTED)


def test_two_bindings_share_a_file_and_a_tensor_that_they_write(affine, tmp_path):
    seen = np.zeros(4, np.float32)
    weights = tilewright.Weights(save(tmp_path / "model.safetensors", WEIGHTS), {"seen": seen})
    for bound in [affine.bind(weights), affine.bind(weights)]:
        np.testing.assert_array_equal(bound(X), EXPECTED)
    np.testing.assert_array_equal(seen, 2 * EXPECTED[0])


def test_a_wrong_weight_is_named(affine, tmp_path):
    with pytest.raises(tilewright.NotFound, match="no weight is given for layer_bias"):
        affine.bind({"layer.weight": WEIGHTS["net.layer.weight"]})
    with pytest.raises(tilewright.InvalidArgument, match=r"net.layer.weight \(layer_weight\) has the shape \[3, 4\]"):
        affine.bind(save(tmp_path / "w.safetensors", WEIGHTS | {"net.layer.weight": np.ones((3, 4), np.float32)}))
    with pytest.raises(tilewright.InvalidArgument, match="seen is written, but is read-only"):
        affine.bind(WEIGHTS, {"seen": np.frombuffer(bytes(16), np.float32)})
    with pytest.raises(tilewright.InvalidArgument, match="layer_bias must be a DLPack tensor"):
        affine.bind({"layer_bias": [1, 2, 3, 4]})
