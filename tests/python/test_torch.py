"""Runs on the CPU, and again on a GPU where there is one."""

import re
from pathlib import Path

import pytest

import tilewright

torch = pytest.importorskip("torch")
twt = pytest.importorskip("tilewright.torch")
nn, F = torch.nn, torch.nn.functional
ops = torch.ops.tilewright
pytestmark = pytest.mark.usefixtures("db", "torch_defaults")
on_gpu_only = pytest.mark.parametrize("device", ["cuda"], indirect=True)


@pytest.fixture(scope="module")
def db(device, tuned, own_operator):
    differentiable = [
        ("segment_sum", "n=1..16,f=1..24,g=1..8", "T=f64"),
        ("silu_and_mul", "m=1..32,n=1..8", "T=f64"),
        ("silu_and_mul_masked", "m=1..32,n=1..8", "T=f64"),
        ("quant_matmul", "m=1..32,k=16,n=16", "T=f32"),
        (own_operator("gated"), "m=1..8,h=1..8", None),
    ]
    database = tuned(
        *differentiable,
        *[(f"{name}.grad", *rest) for name, *rest in differentiable],
        ("silu_and_mul_masked", "m=2,n=4", "T=f32"),
        ("quant_matmul", "m=1..4,k=512,n=256", "T=f16"),
        ("delay_line", "n=1..16"),
        (own_operator("spans"), "b=1..16"),
        ("codebook_argmax_embed", "c=4,v=10,h=8"),
        device=device,
        options=["--no-fallback"],
    )
    twt.load(database)
    return database


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def integers(*values):
    return torch.tensor(values, dtype=torch.int32)


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def codebook_inputs():
    return torch.randn(4, 10).bfloat16(), torch.randn(4, 10, 8).bfloat16(), 2, 9


def test_the_raw_call_returns_torch_tensors(db):
    logits, book, delay, boc = codebook_inputs()
    codes, embedding = db["codebook_argmax_embed"](logits, nn.Parameter(book), delay, boc)
    assert codes.tolist() == [*logits.argmax(1)[:3].tolist(), 9]
    assert torch.equal(embedding, book[torch.arange(4), codes].sum(0))


def test_a_lazily_negated_view_is_not_misread(db):
    x = torch.randn(2, 4, dtype=torch.complex64).conj().imag
    torch.testing.assert_close(ops.gated(x), x[:, :2] * x[:, 2:])
    with pytest.raises(tilewright.InvalidArgument, match="resolve_neg"):
        db["gated"](x)


def test_a_tensor_without_memory_is_named(db):
    with pytest.raises(tilewright.InvalidArgument, match=r"^x cannot be shared by DLPack: [^\n]*meta[^\n]*$"):
        db["gated"](torch.empty(2, 4, device="meta"))


@pytest.mark.parametrize("offset", [0, 64])
def test_a_tensor_without_storage_is_refused(db, device, offset):
    class Hollow(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
            return hollow() if function is torch.ops.aten.detach.default else False

    def hollow():
        return torch.Tensor._make_wrapper_subclass(Hollow, (2, 4), (4, 1), offset, device=device)

    freed = torch.ones(offset + 8)[offset:].view(2, 4)
    freed.untyped_storage().resize_(0)
    for tensor in (hollow(), freed):
        with pytest.raises(tilewright.InvalidArgument, match=r"^x "):
            db["gated"](tensor)


def test_the_package_keeps_to_public_names():
    # `torch._check`, and `torch._dynamo` for registering a back end, are in PyTorch's manual.
    private = re.compile(r"\b(?:torch|forward_ad|nn)(?:\.\w+)*\._(?!_|check\b|dynamo\b)\w+|from torch\S* import _")
    files = [*Path(tilewright.__file__).parent.glob("*.py"), *Path(twt.__file__).parent.glob("*.py")]
    assert [name for file in files for name in private.findall(file.read_text())] == []


@pytest.mark.filterwarnings("ignore::tilewright.SlowPathWarning")
@pytest.mark.parametrize(
    ("name", "make_arguments"),
    [
        ("segment_sum", lambda: (leaf(3, 4), integers(0, 1, 0), 2)),
        ("silu_and_mul", lambda: (leaf(3, 4), leaf(4, 3).T)),
        ("quant_matmul", lambda: (leaf(3, 16, dtype=torch.float32), *twt.quantize(torch.randn(16, 16)))),
        ("gated", lambda: (leaf(3, 6, dtype=torch.float32),)),
        ("delay_line", lambda: (torch.randn(8), torch.ones(8))),
        ("codebook_argmax_embed", codebook_inputs),
    ],
)
def test_opcheck(name, make_arguments):
    assert set(torch.library.opcheck(twt.operator(name), make_arguments()).values()) == {"SUCCESS"}


def test_a_mutation_survives_compilation():
    def echo(samples):
        ops.delay_line(samples, torch.ones_like(samples))
        return samples + 1

    samples = torch.tensor([8.0, 0, 0, 0])
    assert compiled(echo)(samples).tolist() == [9, 5, 3, 2]
    assert samples.tolist() == [8, 4, 2, 1]


def test_autograd_is_told_of_a_mutation():
    samples, gain = torch.ones(4), leaf(4, dtype=torch.float32)
    product = samples * gain
    ops.delay_line(samples, torch.ones(4))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
    with pytest.raises(tilewright.InvalidArgument, match="writes samples in place"):
        ops.delay_line(gain * 2, torch.ones(4))


def test_a_gradient_that_would_pass_through_a_mutated_tensor_is_refused():
    samples, delays = torch.ones(4), torch.ones(4, requires_grad=True)
    with pytest.raises(tilewright.InvalidArgument, match="delays requires a gradient"):
        ops.delay_line(samples, delays)
    with torch.no_grad():
        ops.delay_line(samples, delays)


def test_the_short_path_leaves_modes_and_meta_tensors_to_the_dispatcher():
    from torch.utils._python_dispatch import TorchDispatchMode

    seen = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(function)
            return function(*arguments, **(keywords or {}))

    x = torch.tensor([[1.0, 2, 3, 4]])
    with Recorder():
        y = ops.gated(x)
    assert (seen, y.tolist()) == ([ops.gated.default], [[3, 8]])
    assert ops.gated(x.to("meta")).shape == (1, 2)
    with torch.inference_mode():
        assert ops.gated(x + 1).tolist() == [[8, 15]]


def test_sizes_within_sums_and_products_compile_once():
    function = compiled(lambda x, at: (ops.gated(x) + 1, ops.spans(at, x[0, :1]) + 1), dynamic=True)
    for m, h, b, stance in [(3, 2, 6, "default"), (5, 4, 2, "fail_on_recompile"), (2, 3, 11, "fail_on_recompile")]:
        x, at = torch.randn(m, 2 * h), torch.randint(9, (b + 1,), dtype=torch.int32)
        with torch.compiler.set_stance(stance):
            gated, spans = function(x, at)
        torch.testing.assert_close(gated, x[:, :h] * x[:, h:] + 1)
        torch.testing.assert_close(spans, at.diff() * x[0, 0] + 1)


def test_a_size_within_a_quotient_leaves_the_others_symbolic(device, tuned, own_operator):
    twt.load(tuned((own_operator("unpack"), "k=1..8,n=4"), device=device, options=["--no-fallback"]))
    unpack = compiled(lambda w, keep: ops.unpack(w, keep) + 1, dynamic=True)
    for k, stance in [(3, "default"), (5, "fail_on_recompile")]:
        w, keep = torch.full((k, 2), 0x21, dtype=torch.uint8), torch.ones(k, dtype=torch.bool)
        with torch.compiler.set_stance(stance):
            assert unpack(w, keep).tolist() == [[2, 3, 2, 3]] * k


def test_reduce_by_key_gives_a_row_for_each_key_in_ascending_order():
    x = torch.tensor([[1, 11], [2, 22], [3, 33]], dtype=torch.float64)
    keys = integers([7, 0], [-1, 5], [9, 0])
    assert twt.reduce_by_key(x, keys, 1).tolist() == [[4, 44], [2, 22]]
    assert twt.reduce_by_key(x, keys, 0).tolist() == [[2, 22], [1, 11], [3, 33]]
    assert twt.reduce_by_key(x[:, 0], keys, -1).tolist() == [4, 2]
    assert twt.reduce_by_key(x, keys, 1, num_groups=3).tolist() == [[4, 44], [2, 22], [0, 0]]
    assert twt.reduce_by_key(x, keys, 0, num_groups=2).tolist() == [[2, 22], [1, 11]]
    assert twt.reduce_by_key(x[:0], keys[:0], 0).shape == (0, 2)
    for wrong_keys, dim in [(keys[:2], 0), (keys.float(), 0), (keys, 2), (keys[:, 0], 0)]:
        with pytest.raises(tilewright.InvalidArgument):
            twt.reduce_by_key(x, wrong_keys, dim)


@pytest.mark.parametrize("num_groups", [None, 4])
def test_reduce_by_key_differentiates_and_compiles(num_groups):
    x, keys = leaf(6, 2, 3, 2), torch.randint(3, (6, 2), dtype=torch.int32)

    def reduce(x):
        return twt.reduce_by_key(x, keys, 1, num_groups)

    assert torch.autograd.gradcheck(reduce, x)
    # Later versions of PyTorch imply this by `fullgraph`.
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        eager, traced = reduce(x), compiled(reduce)(x)
    torch.testing.assert_close(traced, eager)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (traced, eager)))


@pytest.mark.parametrize("shapes", [[(), ()], [(5,), (5,)], [(2, 3, 4), (4,)], [(2, 1, 4), (3, 1), (2, 3, 1)]])
def test_silu_and_mul_broadcasts_and_differentiates(shapes):
    x, y, *mask = tensors = [leaf(*shape) for shape in shapes]
    expected = F.silu(x * mask[0] if mask else x) * y
    torch.testing.assert_close(twt.silu_and_mul(*tensors), expected)
    torch.testing.assert_close(compiled(twt.silu_and_mul)(*tensors), expected)
    assert torch.autograd.gradcheck(twt.silu_and_mul, tensors)


def test_silu_and_mul_promotes_as_pytorch_does():
    x, keep = torch.randn(2, 4), torch.tensor([True, False, True, True])
    for y in (torch.tensor(2.0, dtype=torch.float64), torch.randn(4, dtype=torch.float64), torch.arange(4)):
        torch.testing.assert_close(twt.silu_and_mul(x, y, keep), F.silu(x * keep) * y, atol=1e-5, rtol=1e-5)


def test_a_tangent_is_refused_and_not_dropped():
    x, forward_ad = torch.ones(1, 2), torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward"):
        ops.silu_and_mul_masked(x, x, forward_ad.make_dual(x, x))


def test_what_is_not_tuned_is_named():
    with pytest.raises(tilewright.NotTuned, match="m=33,k=16,n=16"):
        twt.QuantizedLinear(16, 16)(torch.randn(33, 16))
    with pytest.raises(tilewright.NotTuned, match="no loaded database has softmax"):
        twt.operator("softmax")


@on_gpu_only
def test_a_cuda_graph_replays_with_new_keys():
    x, keys = torch.randn(6, 4, dtype=torch.float64), integers([3], [3], [1], [1], [9], [3])
    twt.reduce_by_key(x, keys, 0, 3)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums = twt.reduce_by_key(x, keys, 0, 3)
    keys.copy_(integers([5], [4], [6], [6], [6], [4]))
    graph.replay()
    torch.testing.assert_close(sums, twt.reduce_by_key(x, keys, 0))


@on_gpu_only
def test_a_half_layer_runs_in_the_graphs_of_torch_compile():
    layer = twt.QuantizedLinear.from_linear(nn.Linear(512, 256, dtype=torch.float16))
    replayed = compiled(layer, "inductor", mode="reduce-overhead")
    with torch.no_grad():
        for _ in range(4):
            x = torch.randn(3, 512, dtype=torch.float16)
            torch.testing.assert_close(replayed(x), F.linear(x, layer.weight, layer.bias), atol=4e-3, rtol=4e-3)


@on_gpu_only
def test_a_workspace_comes_from_pytorch_and_may_be_captured(tmp_path):
    options = ["--config=split=workspace,parts=2", "--no-fallback"]
    database = tilewright.tune("matmul", "m=8,k=1024,n=256", db=tmp_path / "t.db", space=0, options=options, quiet=True)
    op, graph = database["matmul"], torch.cuda.CUDAGraph()
    x, w = torch.ones(8, 1024, dtype=torch.float16), torch.ones(1024, 256, dtype=torch.float16)
    assert op.select(x, w).workspace_bytes > 0
    assert op(x, w).unique().tolist() == [1024]
    with torch.cuda.graph(graph):
        y = op(x, w)
    x.fill_(2)
    graph.replay()
    assert y.unique().tolist() == [2048]


@on_gpu_only
def test_a_first_call_may_be_captured(db):
    op, graph = db.operator("delay_line"), torch.cuda.CUDAGraph()
    samples, delays = torch.tensor([8.0, 0, 0, 0]), torch.ones(4)
    with torch.cuda.graph(graph):
        op(samples, delays)
    graph.replay()
    assert samples.tolist() == [8, 4, 2, 1]


@on_gpu_only
def test_tensors_on_two_devices_are_refused(db):
    with pytest.raises(tilewright.InvalidArgument, match="delays"):
        db["delay_line"](torch.ones(4), torch.ones(4, device="cpu"))


@on_gpu_only
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than two GPUs")
def test_tensors_need_not_be_on_the_current_gpu(db):
    y = db["gated"](torch.tensor([[1.0, 2, 3, 4]], device="cuda:1"))
    assert (y.device.index, y.tolist(), torch.cuda.current_device()) == (1, [[3, 8]], 0)


@on_gpu_only
def test_cupy_calls_follow_its_current_stream(db):
    cupy = pytest.importorskip("cupy")
    x, y = cupy.zeros((2, 4), cupy.float32), cupy.zeros((2, 2), cupy.float32)
    db["gated"](x)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        torch.cuda._sleep(50_000_000)
        torch.from_dlpack(x).fill_(3)
        assert db["gated"](x, out=y) is y
    stream.synchronize()
    assert y.tolist() == [[9, 9], [9, 9]]


@on_gpu_only
def test_calls_follow_the_current_stream(db):
    stream = torch.cuda.Stream()
    x = torch.zeros(2, 4)
    db["gated"](x)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        y = db["gated"](x.fill_(3))
    stream.synchronize()
    assert y.tolist() == [[9, 9], [9, 9]]


@on_gpu_only
@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_other_libraries_on_the_gpu(db, library, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    arrays = pytest.importorskip(library)
    x = arrays.asarray([[1, 2, 3, 4]], dtype=arrays.float32) + 1
    y = db["gated"](x)
    assert type(y) is type(x)
    assert y.tolist() == [[8, 15]]
