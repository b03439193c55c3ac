"""twt.translate, twt.compile and the back end of torch.compile. tools/studies/core_aten.py covers single operators."""

import copy
import itertools
import re
import sys
import types

import pytest

import tilewright

torch = pytest.importorskip("torch")
twt = pytest.importorskip("tilewright.torch")
MODULES_AFTER_IMPORT = set(sys.modules)
nn, F, Dim = torch.nn, torch.nn.functional, torch.export.Dim
pytestmark = [pytest.mark.usefixtures("seed"), pytest.mark.filterwarnings("ignore::FutureWarning")]


@pytest.fixture
def seed():
    torch.manual_seed(0)


@pytest.fixture
def settings(tmp_path):
    return {"db": tmp_path / "model.db", "space": 0, "budget": 1, "quiet": True}


def interpreted(function, *inputs, **named):
    return tilewright.Reference(twt.translate(function, inputs, **named))(*inputs)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.RMSNorm(8), nn.Linear(8, 16), nn.Linear(8, 8, bias=False)

    def forward(self, x):
        q, k, v = (t.unflatten(-1, (-1, 4)).transpose(1, 2) for t in self.qkv(self.norm(x)).split([8, 4, 4], -1))
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return x + self.out(y.transpose(1, 2).flatten(2))


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head, self.unused = nn.Embedding(10, 4), nn.Linear(4, 10, bias=False), nn.Linear(2, 2)
        self.head.weight = self.embed.weight
        self.register_buffer("cache", torch.zeros(8, 4))

    def forward(self, ids, pos, scale=1.0):
        self.cache.index_copy_(0, pos, self.embed(ids))
        return {"logits": self.head(self.cache.sum(0)) * scale, "nothing": None}


def test_a_deployment_does_not_import_the_translator():
    assert "tilewright.torch.translation" not in MODULES_AFTER_IMPORT


def test_running_extremes_take_ties_and_infinities_as_pytorch_does():
    def function(x):
        return *x.cummax(1), *x.cummin(0), x.logcumsumexp(1)

    x = torch.randn(3, 12).round()
    x[0, :3], x[1, 4], x[1, 7], x[2, 5] = -torch.inf, torch.nan, torch.nan, torch.inf
    torch.testing.assert_close(tuple(interpreted(function, x)), function(x), equal_nan=True)


def test_index_arithmetic_agrees_with_integers():
    from tilewright.torch.translation import indices

    n = indices.size("n", 1, 3)
    i, j = indices.variable("i", n), indices.variable("j", indices.index(4))
    starts = [lambda i, j, n: i * 4 + j, lambda i, j, n: j * n + i, lambda i, j, n: j - 2 * i + 1]
    steps = [
        lambda x, n: x // 4,
        lambda x, n: x % 4,
        lambda x, n: x // n,
        lambda x, n: x % n,
        lambda x, n: (x - 1) // (n + 1),
        lambda x, n: n * 4 - 1 - x,
        lambda x, n: x // 2 * 2 + x % 2,
        lambda x, n: (min if isinstance(x, int) else indices.minimum)(x, n),
        lambda x, n: (max if isinstance(x, int) else indices.maximum)(x, 2),
    ]
    points = [{"n": n, "i": i, "j": j} for n in (1, 2, 3) for i in range(n) for j in range(4)]
    for start, first, second in itertools.product(starts, steps, steps):
        text = second(first(start(i, j, n), n), n).rejoined().text
        code = compile(text.replace("/", "//"), text, "eval")
        for at in points:
            assert eval(code, dict(at)) == second(first(start(**at), at["n"]), at["n"]), (text, at)


def test_a_chain_of_views_is_one_read():
    def function(x):
        return x.view(2, 3, 4).transpose(0, 1).transpose(0, 1).reshape(24)[2:].flip(0)

    assert "\n  y[i] = x[23 - i]\n}" in twt.translate(function, (torch.ones(24),))


@pytest.mark.skipif(torch.__version__ < "2.7", reason="its export does not name the layers")
def test_repeated_layers_differ_only_in_names():
    model, x = nn.Sequential(*(nn.Linear(4, 4) for _ in range(4))), torch.randn(3, 4)
    layers = re.split(r"  # \d+\n", twt.translate(model, (x,)))[1:]
    assert len(layers) == 4
    assert len({re.sub(r"layer_\d+", "", layer) for layer in layers[1:-1]}) == 1


def test_a_residual_that_several_operators_read_is_rounded():
    model, x = nn.Sequential(Block(), Block()).to(torch.bfloat16), torch.randn(1, 3, 8, dtype=torch.bfloat16)
    assert len(re.findall(r"let \w*add\w*\[.*\] = bf16\(", twt.translate(model, (x,)))) == 1


def test_attention_and_norms_with_a_dynamic_length():
    model, x = Block(), torch.randn(2, 5, 8)
    source = twt.translate(model, (x,), dynamic_shapes={"x": {1: Dim("length", max=9)}})
    assert "qkv_weight: const f32[16, 8]" in source and "x: f32[2, length, 8]" in source
    for x in (torch.randn(2, 1, 8), torch.randn(2, 7, 8)):
        torch.testing.assert_close(tilewright.Reference(source)(x, *model.parameters()), model(x))


def test_a_query_that_sees_no_key_gives_zeros():
    def function(q, k, mask):
        return F.scaled_dot_product_attention(q, k, k, mask)

    inputs = torch.randn(2, 3, 4), torch.randn(2, 5, 4), torch.arange(15).view(3, 5) > 6
    torch.testing.assert_close(interpreted(function, *inputs), function(*inputs))


def test_integers_wrap_around_and_nan_sorts_last():
    def function(a, x):
        return a * 3, (a - 100).to(torch.uint8), x.sort().indices, x[a.long() % 4 - 4]

    inputs = torch.tensor([100, -128, 7], dtype=torch.int8), torch.tensor([2, torch.nan, -1, 2, torch.inf])
    torch.testing.assert_close(interpreted(function, *inputs), function(*inputs), equal_nan=True)


def test_earlier_elements_of_mutated_inputs_stay_readable():
    def function(a, b, sum):
        before = a * 2
        a[sum] = 0.0
        a[1:] += b[:2]
        b.copy_(before)
        return before + a

    ours = torch.randn(3), torch.randn(3), torch.tensor([1])
    theirs = copy.deepcopy(ours)
    source = twt.translate(function, ours)
    assert "a: inout f32[3], b: inout f32[3], sum_: i64[1]" in source
    torch.testing.assert_close((tilewright.Reference(source)(*ours), ours), (function(*theirs), theirs))


def test_a_mask_that_positions_decide_is_written_out():
    def function(q):
        at = torch.arange(q.shape[1])
        sequence = (torch.diff(at, prepend=at[:1] - 1) != 1).cumsum(0)
        return F.scaled_dot_product_attention(q, q, q, (at <= at[:, None]) & (sequence[at] == sequence[at, None]))

    q = torch.randn(2, 5, 4)
    source = twt.translate(function, (q,), dynamic_shapes=({1: Dim("n", max=9)},))
    assert "= where(k <= j, sum[" in source and source.count("let ") == 3
    torch.testing.assert_close(tilewright.Reference(source)(q), function(q))


def test_what_a_function_captures_keeps_its_name_and_may_be_mutated():
    layer, state = nn.Linear(2, 2), types.SimpleNamespace(rows=[torch.zeros(4, 2)], length=torch.tensor(1))

    def append(x):
        state.rows[0].index_copy_(0, torch.arange(2) + state.length, layer(x))
        state.length.add_(2)

    x = torch.randn(2, 2)
    source = twt.translate(append, (x,))
    assert state.length == 1 and not state.rows[0].any()
    assert "state_rows_0[(i + state_length[]), j] = " in source
    rows, length = torch.zeros(4, 2), torch.tensor(1)
    weights = {"layer_weight": layer.weight, "layer_bias": layer.bias}
    tilewright.Reference(source)(x, state_rows_0=rows, state_length=length, **weights)
    with torch.no_grad():
        append(x)
    torch.testing.assert_close((rows, length), (state.rows[0], state.length))


def test_indices_that_are_a_result_are_not_copied():
    def function(logits, book):
        codes = torch.where(torch.arange(2) <= 7, logits.argmax(-1), 0)
        return codes, book[torch.arange(2), codes].sum(0), codes

    inputs = torch.randn(2, 5), torch.randn(2, 5, 3)
    assert "{\n  y0[i] = argmax[j < 5](logits[i, j])\n" in twt.translate(function, inputs)
    torch.testing.assert_close(interpreted(function, *inputs), function(*inputs))


def test_all_refusals_come_at_once_with_their_lines():
    def function(x):
        y = torch.lgamma(x) + 1
        z = y * torch.rand_like(y)
        z = torch.cond(z.sum() > 0, torch.sin, torch.cos, (z,))
        return z[z > 0].sum()

    with pytest.raises(tilewright.InvalidArgument) as error:
        twt.translate(function, (torch.ones(3),))
    assert re.search(
        r"(?s)test_importing.py:\d+: y = torch.lgamma.*no translation.*z = y \* torch.rand_like.*random numbers"
        r".*return z\[z > 0\].*depends on data",
        str(error.value),
    )
    assert "cond: there is no control flow" in str(error.value)


def test_a_module_with_a_cache_and_tied_weights(settings, tmp_path):
    model = Cached()
    twin = copy.deepcopy(model)
    count = {0: Dim("count", max=4)}
    examples = torch.tensor([1, 2]), torch.tensor([0, 1]), 2.0
    fast = twt.compile(model, examples, dynamic_shapes=(count, count, None), **settings)
    assert not model.cache.any()
    assert "cache: inout f32[8, 4]" in fast.source and "for i < count, j < 4: cache[" in fast.source

    with torch.no_grad():
        for ids, pos in ((torch.tensor([3, 4, 9]), torch.tensor([0, 1, 2])), (torch.tensor([5]), torch.tensor([3]))):
            torch.testing.assert_close(fast(ids, scale=2.0, pos=pos), twin(ids, pos, 2.0))
    torch.testing.assert_close(model.cache, twin.cache)
    with pytest.raises(tilewright.InvalidArgument, match="scale was compiled as 2.0"):
        fast(ids, pos, 3.0)
    with pytest.raises(tilewright.NotTuned):
        fast(torch.arange(5), torch.arange(5), 2.0)

    safetensors = pytest.importorskip("safetensors.torch")
    fast.save_weights(tmp_path / "model.safetensors")
    saved = safetensors.load_file(tmp_path / "model.safetensors")
    torch.testing.assert_close(saved, {"embed_weight": model.embed.weight, "cache": model.cache})


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(18))
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        for layer in self.layers:
            x = x + layer(x).tanh()
        return x + self.total.add_(x[0])


@torch.no_grad()
def test_entry_points_of_a_model_share_pieces_weights_and_state(settings):
    model, x = Stack(), torch.randn(4, 3).T
    twin = copy.deepcopy(model)
    first = twt.compile(model, (x,), name="first", **settings)
    database = tilewright.Database(settings["db"])
    trials = database.query("SELECT count(*) FROM trials")
    second = twt.compile(model, (x,), name="second", **settings)
    assert database.query("SELECT count(*) FROM trials") == trials
    assert database.operators == ["first", "second"] and len(database.winners()) < 10

    torch.testing.assert_close([first(x), second(x)], [twin(x), twin(x)])
    for one in (model, twin):
        one.layers[5].weight.neg_()
    torch.testing.assert_close((first(x), model.total), (twin(x), twin.total))


def test_what_is_prepared_from_a_buffer_follows_its_changes(settings):
    state, x = torch.ones(4), torch.ones(4)

    def deep(x):
        for _ in range(17):
            x = x - x.mean() / 2
        return x

    def read(x):
        return deep(x * state.exp().sum())

    def write(x):
        state.add_(deep(x) + 1)

    reader = twt.compile(read, (x,), name="read", **settings)
    twt.compile(write, (x,), name="write", **settings)(x)
    torch.testing.assert_close(reader(x), read(x), atol=0, rtol=1e-4)
    state.data.neg_()
    reader.rebind()
    torch.testing.assert_close(reader(x), read(x), atol=0, rtol=1e-4)


def test_noise_is_told_from_a_wrong_tile():
    from tilewright.torch.translation.comparison import difference

    exact = torch.randn(100_000)
    noisy = exact + 0.03 * torch.randn_like(exact)
    assert difference(noisy, exact, 0.1) is None
    assert difference(exact * 1.2, exact, 0.1)
    noisy[:128] = 0
    assert difference(noisy, exact, 0.1)

    rows = torch.where(torch.arange(500) % 10 == 0, 1000, 1)[:, None]
    exact = exact.view(500, 200) * rows
    noisy = exact + 0.02 * rows * torch.randn_like(exact)
    assert difference(noisy, exact, 0.1) is None
    noisy[:8, :16] = 0
    assert difference(noisy, exact, 0.1)


def test_a_result_that_differs_from_the_original_is_not_handed_back(settings):
    calls = itertools.count()
    with pytest.raises(tilewright.Error, match="does not agree with PyTorch.* 4 of its 4 elements differ"):
        twt.compile(lambda x: x + next(calls), (torch.ones(4),), **settings)


def test_a_range_needs_an_end(settings):
    with pytest.raises(tilewright.InvalidArgument, match="no largest value to tune rows"):
        twt.compile(lambda x: x + 1, (torch.ones(4),), dynamic_shapes=({0: Dim("rows")},), **settings)


@pytest.mark.skipif(not callable(Dim.AUTO), reason="this PyTorch cannot bound Dim.AUTO")
def test_what_tracing_assumed_of_a_size_is_checked(settings):
    def function(x):
        return x.view(-1, 2).sum(1) if x.shape[0] % 4 == 0 else x

    fast = twt.compile(function, (torch.ones(8),), dynamic_shapes=({0: Dim.AUTO(max=16)},), **settings)
    assert fast(torch.arange(4.0)).tolist() == [1, 5]
    with pytest.raises(tilewright.InvalidArgument, match="traced assuming .* but here x_0=6"):
        fast(torch.ones(6))


def test_the_back_end_trains_and_leaves_the_rest_to_pytorch(settings):
    def function(x, w):
        return torch.lgamma(F.silu(x @ w).T + 2)

    inputs = [torch.randn(shape, requires_grad=True) for shape in ((3, 4), (4, 5))]
    fast = torch.compile(function, backend="tilewright", options=settings)
    with pytest.warns(tilewright.SlowPathWarning, match="aten.(l|di)gamma") as said:
        ours, theirs = ((y := f(*inputs), torch.autograd.grad(y.sum(), inputs)) for f in (fast, function))
        fast(*inputs)
    torch.testing.assert_close(ours, theirs)
    assert len([one for one in said if one.category is tilewright.SlowPathWarning]) == 2
    assert len(tilewright.Database(settings["db"]).operators) == 2


@pytest.mark.filterwarnings("error::tilewright.SlowPathWarning")
def test_the_back_end_trains_attention(settings):
    def function(x):
        q, k, v = (t.unflatten(-1, (-1, 4)).transpose(1, 2) for t in x.split([8, 4, 4], -1))
        y = F.scaled_dot_product_attention(q, k, v, torch.arange(25).view(5, 5) > 6, enable_gqa=True)
        return y.transpose(1, 2).view(2, 5, 8)

    x, d_y = torch.randn(2, 5, 16, requires_grad=True), torch.randn(2, 5, 8)
    fast = torch.compile(function, backend="tilewright", options=settings)
    ours, theirs = ((y := f(x), torch.autograd.grad(y, x, d_y)) for f in (fast, function))
    torch.testing.assert_close(ours, theirs)


def test_training_saves_what_came_from_a_buffer_that_then_changed(settings, monkeypatch):
    from tilewright.torch.translation.subgraph import Subgraph

    def function(x, state):
        y = x * state.sigmoid()
        state.add_(1)
        return y

    monkeypatch.setattr(Subgraph, "_tuned", lambda self, _: tilewright.Reference(self._text.source))
    x = torch.randn(4, 8, requires_grad=True)
    y = torch.compile(function, backend="tilewright", options=settings)(x, torch.zeros(4, 8))
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0], torch.full((4, 8), 0.5))


@pytest.mark.filterwarnings("error::tilewright.SlowPathWarning")
def test_training_saves_no_activation_and_pads_odd_logits(settings, monkeypatch):
    from tilewright.torch.translation.subgraph import Subgraph

    def loss(x, w, labels):
        return F.cross_entropy(F.linear(x.tanh() * x.sigmoid(), w).float().flatten(0, 1), labels)

    texts = []
    monkeypatch.setattr(
        Subgraph, "_tuned", lambda self, _: texts.append(self._text.source) or tilewright.Reference(texts[-1])
    )
    inputs = [torch.randn(shape).bfloat16().requires_grad_() for shape in ((2, 3, 8), (1027, 8))]
    labels = torch.tensor([0, 1026, -100, 5, 5, 77])
    fast = torch.compile(loss, backend="tilewright", options=settings)
    ours, theirs = ((y := f(*inputs, labels), torch.autograd.grad(y, inputs)) for f in (fast, loss))
    torch.testing.assert_close(ours, theirs, rtol=0.03, atol=0.01)
    assert re.findall(r"y\d+: (\w+\[\d+, [^]]*])", texts[0]) == ["bf16[6, 8]", "bf16[6, 1088]"]
    assert "for " not in texts[1]


def test_products_are_in_tf32_only_where_pytorch_allows_it(request):
    def roundings(device):
        with torch._subclasses.FakeTensorMode():
            x, w = torch.empty(8, 8, device=device), torch.empty(8, 8, device=device)
        return str(twt.translate(torch.matmul, (x, w))).count("tf32(")

    assert roundings("cuda") == 0
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    torch.backends.cuda.matmul.allow_tf32 = True
    assert (roundings("cuda"), roundings("cpu")) == (2, 0)
