"""The built-ins for checkpoints read what their formats' makers write.

The words below came out of the packers of AutoGPTQ 0.7.1, AutoAWQ 0.2.7 and compressed-tensors 0.21.0, for the codes,
zero points and scales that are defined here. The MXFP4 values came out of the loader of openai/gpt-oss.
"""

import pytest

import tilewright

np = pytest.importorskip("numpy")

K, N, GROUP = 16, 8, 8
R, J = np.ogrid[:K, :N]
G = np.arange(K // GROUP)[:, None]
CODES, ZEROS, SCALES = (3 * R + 5 * J + R * J) % 16, (7 * G + 3 * J) % 15 + 1, np.float32(1 + G + 2 * J % 5) / 8
IN_ORDER, G_IDX = np.arange(K) // GROUP, np.int32(np.arange(K) * 5 % K // GROUP)


def words(text, *shape):
    return np.array([int(word, 16) for word in text.split()], np.uint32).view(np.int32).reshape(shape)


GPTQ = words(
    "52fc9630 1d951d95 d83e94fa 93d71b5f 5e7092b4 19191919 d4b2907e 9f5b17d3 "
    "da741eb8 1d951d95 50b61c72 93d71b5f d6f81a3c 19191919 5c3a18f6 9f5b17d3",
    2,
    N,
)
GPTQ_ZEROS = words("630c9630 da741da7", 2, 1)
AWQ = words(
    "39f5e4a0 d1597bf3 79bd0246 11119999 b97520ec 51d9b73f f93d4e82 9191d5d5 "
    "39f56c28 d159f37b 79bd8ace 11111111 b975a864 51d93fb7 f93dc60a 91915d5d",
    K,
    1,
)
AWQ_ZEROS = words("71a44d71 e82bb5e8", 2, 1)
COMPRESSED = words(
    "52fc9630 da741eb8 1d951d95 1d951d95 d83e94fa 50b61c72 93d71b5f 93d71b5f "
    "5e7092b4 d6f81a3c 19191919 19191919 d4b2907e 5c3a18f6 9f5b17d3 9f5b17d3",
    N,
    2,
)
COMPRESSED_ZEROS = words("741da741 eb852eb8", 1, 2)


def matrix_of(operator, *weights, types=f"T=f32,G={GROUP}", k=K):
    return tilewright.Reference(operator, types)(np.eye(k, dtype=np.float32), *weights).tolist()


def expected(groups=IN_ORDER, zeros=ZEROS):
    return ((CODES - zeros[groups]) * SCALES[groups]).tolist()


def test_gptq():
    assert matrix_of("gptq_linear", GPTQ, GPTQ_ZEROS, SCALES) == expected()


def test_gptq_with_an_activation_order_as_stored_and_sorted():
    assert matrix_of("gptq_act_order_linear", GPTQ, GPTQ_ZEROS, SCALES, G_IDX, types="T=f32") == expected(G_IDX)
    qweight, order = tilewright.Reference("gptq_sort")(GPTQ, G_IDX)
    assert order.tolist() == np.argsort(G_IDX, kind="stable").tolist()
    assert matrix_of("gptq_sorted_linear", qweight, GPTQ_ZEROS, SCALES, order) == expected(G_IDX)


def test_awq():
    assert matrix_of("awq_linear", AWQ, AWQ_ZEROS, SCALES) == expected()


def test_compressed_tensors():
    assert matrix_of("compressed_int4_linear", COMPRESSED, SCALES.T) == expected(zeros=np.full_like(ZEROS, 8))
    assert matrix_of("compressed_int4_zero_linear", COMPRESSED, SCALES.T, COMPRESSED_ZEROS) == expected()


def test_mxfp4():
    blocks = np.uint8((np.arange(32) * 37 + 16) % 256).reshape(1, 2, 16)
    (values,) = zip(*matrix_of("mxfp4_linear", blocks, np.uint8([[126, 130]]), types="T=f32", k=64), strict=True)
    assert values[:8] + values[-8:] == (0, 0.25, 1.5, 0.75, -0.5, 1.5, -3, 3, -16, 4, 4, 16, 32, 32, -12, 0)


def test_fp8_blocks():
    ones, scales = np.full((3, 4), 0x38, np.uint8), np.float32([[1, 2], [3, 4]])
    assert matrix_of("fp8_block_linear", ones, scales, types="T=f32,G=2", k=4) == [[1, 1, 3]] * 2 + [[2, 2, 4]] * 2
