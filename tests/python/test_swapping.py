"""Quantised layers in models. Runs on the CPU, and again on a GPU where there is one."""

import copy

import pytest

import tilewright

torch = pytest.importorskip("torch")
twt = pytest.importorskip("tilewright.torch")
nn = torch.nn
pytestmark = pytest.mark.usefixtures("db", "torch_defaults")


@pytest.fixture(scope="module")
def db(device, tuned):
    problems = [(name, "m=1..32,k=16,n=16", "T=f32") for name in ("quant_matmul", "quant_matmul.grad")]
    twt.load(tuned(*problems, ("quant_matmul", "m=1..32,k=16,n=48", "T=f32"), device=device, options=["--no-fallback"]))


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def with_dequantised_weights(reference, model):
    for name, layer in model.named_modules():
        if isinstance(layer, twt.QuantizedLinear):
            original = reference.get_submodule(name)
            original.weight.data = layer.weight if isinstance(original, nn.Linear) else layer.weight.T
    return reference


def int8_products_in(function):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = function()
    return result, sum(event.name == "tilewright::quant_matmul" for event in profile.events())


def test_quantize_is_symmetric_for_each_column():
    steps, scale = twt.quantize(torch.tensor([[127.0, 0, -254], [-31.6, 0, 100]]))
    assert steps.tolist() == [[127, 0, -127], [-32, 0, 50]]
    assert scale.tolist() == [1, 0, 2]


def swapped_and_dequantised():
    shared = nn.Linear(16, 16, bias=False)
    reference = nn.Sequential(nn.Linear(16, 16), nn.GELU(), nn.Sequential(shared), shared)
    model = twt.swap_linears(copy.deepcopy(reference))
    return model, with_dequantised_weights(reference, model)


def test_swapped_layers_match_their_dequantised_weights():
    model, reference = swapped_and_dequantised()
    assert model[2][0] is model[3]
    expected_problems = [("quant_matmul", {"m": (1, 32), "k": 16, "n": 16}, {"T": "f32"})]
    assert twt.linear_problems(model, (1, 32)) == twt.linear_problems(reference, (1, 32)) == expected_problems

    for x in (leaf(16), leaf(2, 5, 16)):
        ours, theirs = model(x), reference(x)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(
            torch.autograd.grad(ours.sum(), [x, model[0].bias]),
            torch.autograd.grad(theirs.sum(), [x, reference[0].bias]),
        )

    restored = twt.QuantizedLinear(16, 16)
    restored.load_state_dict(model[0].state_dict())
    assert torch.equal(restored(x), model[0](x))


def test_a_swapped_model_compiles_with_inductor():
    # With no bias and no probing of the processor, Inductor has no C++ to compile, which takes half a minute.
    model, reference = (whole[2:] for whole in swapped_and_dequantised())
    compiled, x = torch.compile(model, fullgraph=True, options={"cpp.vec_isa_ok": True}), torch.randn(2, 4, 16)
    with torch.no_grad():
        torch.testing.assert_close(compiled(x), reference(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_every_weight_is_within_half_a_step_however_small_its_column(dtype):
    w = (torch.rand(64, 200) * torch.logspace(-8, 2, 200)).to(dtype)
    steps, scale = twt.quantize(w)
    assert ((steps * scale.double() - w).abs() <= scale.double() * 0.5001).all()
    assert (scale.double() <= w.double().amax(0) / 126 + 2**-24).all()


def with_own_forward(layer):
    layer.forward = lambda x: 2 * nn.Linear.forward(layer, x)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (nn.utils.weight_norm, "hooks"),
        (nn.utils.spectral_norm, "hooks"),
        (nn.utils.parametrizations.weight_norm, "parametrized"),
        (lambda layer: layer.register_forward_hook(lambda _, __, y: 2 * y), "hooks"),
        (lambda layer: layer.register_forward_pre_hook(lambda _, inputs: 2 * inputs[0]), "hooks"),
        (lambda layer: layer.register_full_backward_hook(lambda *_: None), "hooks"),
        (with_own_forward, "forward was replaced"),
        (lambda layer: layer.register_buffer("mask", torch.ones(16)), "holds more"),
        (lambda layer: setattr(layer, "__class__", type("Scaled", (nn.Linear,), {})), "Scaled is a subclass"),
    ],
)
def test_a_layer_that_may_compute_something_else_is_left_alone_and_named(change, reason):
    model = nn.Sequential(nn.Linear(16, 16), nn.Sequential(odd := nn.Linear(16, 32)))
    change(odd)
    assert [problem.shape["n"] for problem in twt.linear_problems(model)] == [16]
    with pytest.warns(tilewright.SlowPathWarning, match=f"\n  1.0: .*{reason}"):
        twt.swap_linears(model)
    assert isinstance(model[0], twt.QuantizedLinear)
    assert model[1][0] is odd


@pytest.mark.filterwarnings("ignore:under autocast")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_chooses_the_results_type(device, dtype):
    model, reference = swapped_and_dequantised()
    x = torch.randn(4, 16)
    with torch.autocast(device, dtype):
        torch.testing.assert_close(model(x), reference(x), atol=0.01, rtol=0.02)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("is_padded", [False, True])
def test_a_transformer_encoder_runs_its_feed_forward_layers_as_int8(is_padded):
    reference = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 16, batch_first=True), 2).eval()
    with pytest.warns(tilewright.SlowPathWarning, match="layers.0.self_attn.out_proj, layers.1.self_attn.out_proj"):
        model = twt.swap_linears(copy.deepcopy(reference))
    x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [3]]) if is_padded else None
    torch.set_default_device(None)  # A mode would turn the fused path off by itself.
    with torch.no_grad():
        y, products = int8_products_in(lambda: model(x, src_key_padding_mask=padding))
        expected = with_dequantised_weights(reference, model)(x, src_key_padding_mask=padding)
    assert products == 4
    torch.testing.assert_close(y, expected, atol=1e-4, rtol=1e-4)


def test_jagged_batches_pass_through():
    model, reference = swapped_and_dequantised()
    x = torch.nested.nested_tensor([torch.randn(2, 16), torch.randn(5, 16)], layout=torch.jagged)
    with torch.no_grad():
        torch.testing.assert_close((x + model[0](x)).values(), (x + reference[0](x)).values())


def test_a_module_that_keeps_reading_the_weight_is_told():
    layer = twt.QuantizedLinear(16, 16)
    with pytest.warns(tilewright.SlowPathWarning, match="dequantises") as caught:
        assert all(layer.weight.shape == (16, 16) for _ in range(100))
    assert len(caught) == 1


def test_restores_shared_layers_and_names_a_misfit():
    model, reference = swapped_and_dequantised()
    state = {key: value for key, value in model.state_dict().items() if not key.startswith("2.")}
    reference[0].reset_parameters()
    with pytest.raises(tilewright.InvalidArgument, match="no int8 layers"):
        twt.restore_linears(reference, reference.state_dict())
    with pytest.raises(tilewright.InvalidArgument, match=r"0\.qweight does not fit"):
        twt.restore_linears(nn.Sequential(nn.Linear(16, 8)), state)
    x = torch.randn(3, 16)
    assert torch.equal(twt.restore_linears(reference, state)(x), model(x))
    assert reference[2][0] is reference[3]


def test_gpt2_runs_as_int8_and_survives_saving(device, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=48, n_positions=8, n_embd=16, n_layer=1, n_head=2, n_inner=16)
    reference = transformers.GPT2LMHeadModel(config).eval()
    reference.lm_head.weight = nn.Parameter(reference.lm_head.weight.clone())
    model = transformers.GPT2LMHeadModel(config).eval()
    model.load_state_dict(reference.state_dict())
    twt.swap_linears(model, include=lambda _, layer: layer.in_features == 16)
    tokens = torch.randint(48, (2, 8))
    with torch.no_grad():
        logits, products = int8_products_in(lambda: model(tokens).logits)
        assert products == 5
        torch.testing.assert_close(logits, with_dequantised_weights(reference, model)(tokens).logits)

        model.save_pretrained(tmp_path)
        restored = twt.restore_linears(transformers.GPT2LMHeadModel.from_pretrained(tmp_path).to(device), tmp_path)
        assert torch.equal(restored(tokens).logits, logits)


@pytest.mark.parametrize(("weights", "error"), [("int4", 1 / 14), ("fp8", 1 / 28)])
def test_other_formats_stay_close_run_and_are_restored(weights, error, tuned, device):
    original = nn.Sequential(nn.Linear(136, 7))
    (problem,) = twt.linear_problems(original, 3, weights=weights)
    twt.load(tuned(problem, device=device, options=["--no-fallback"]))
    model = twt.swap_linears(copy.deepcopy(original), weights=weights)
    assert twt.linear_problems(model, 3) == [problem]
    assert model[0].qweight.numel() == 136 * (4 if weights == "int4" else 7)
    assert (model[0].weight - original[0].weight).abs().max() <= original[0].weight.abs().max() * error * 1.001

    x = torch.randn(3, 136)
    with torch.no_grad():
        torch.testing.assert_close(model(x), nn.functional.linear(x, model[0].weight, original[0].bias))
        restored = twt.restore_linears(nn.Sequential(nn.Linear(136, 7)), model.state_dict())
        assert torch.equal(restored(x), model(x))
    assert model.half()[0].qweight.dtype == torch.uint8


def test_an_unknown_format_is_refused():
    with pytest.raises(tilewright.InvalidArgument, match="'int8', 'int4', 'fp8'"):
        twt.swap_linears(nn.ReLU(), weights="int3")
