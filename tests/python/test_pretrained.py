"""Unmodified models with their published weights, on `host`. `tools/test --with-models` lets these download them."""

import os
import subprocess

import pytest

if not os.environ.get("TILEWRIGHT_TEST_PRETRAINED"):
    pytest.skip("it downloads models; use tools/test --with-models", allow_module_level=True)

import timm
import torch
import transformers

import tilewright.torch as twt

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "error::tilewright.SlowPathWarning")
PROMPT, NEW_TOKENS = "The three primary colours are", 32


@pytest.fixture
def settings(tmp_path):
    with torch.no_grad():
        yield {"db": tmp_path / "model.db", "space": 0, "budget": 0, "quiet": True}


def load_language_model(name):
    """The model, an empty cache, the prompt, and the tokens that PyTorch goes on with."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt").input_ids
    tokens = model.generate(prompt, max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=-1, pad_token_id=0)
    c = model.config
    cache = transformers.StaticCache(config=c, max_cache_len=64)
    key_heads = getattr(c, "num_key_value_heads", c.num_attention_heads)
    cache.early_initialization(1, key_heads, c.hidden_size // c.num_attention_heads, torch.float32, "cpu")
    return model, cache, prompt, tokens[0, prompt.shape[1] :].tolist()


def greedy(step, ids):
    tokens = []
    for _ in range(NEW_TOKENS):
        ids = step(ids).argmax(-1)
        tokens.append(ids.item())
    return tokens


# PyTorch takes three times as long to export a range of lengths, so the deeper model takes a token at a time.
@pytest.mark.parametrize(("name", "most"), [("HuggingFaceTB/SmolLM2-135M-Instruct", 1), ("openai-community/gpt2", 8)])
def test_a_language_model_gives_pytorchs_tokens_in_python_and_in_c(name, most, settings, tmp_path):
    model, cache, prompt, expected = load_language_model(name)

    def step(ids):
        return model(ids, past_key_values=cache, logits_to_keep=1).logits

    *earlier, last = prompt.split(most, 1)
    shapes = ({1: torch.export.Dim("s", max=most)},) if most > 1 else None
    fast = twt.compile(step, (last,), dynamic_shapes=shapes, **settings)
    weights = tmp_path / "model.safetensors"
    fast.save_weights(weights)
    for ids in earlier:
        fast(ids)
    assert greedy(fast, last) == expected

    words = [os.environ["GENERATE"], settings["db"], weights, NEW_TOKENS, *prompt[0].tolist()]
    printed = subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout
    weights.unlink()
    assert list(map(int, printed.split())) == expected


def test_a_sentence_encoder_agrees_on_padded_sentences(settings):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenizer = (
        transformers.AutoModel.from_pretrained(name).eval(),
        transformers.AutoTokenizer.from_pretrained(name),
    )

    def encoded(*sentences):
        return dict(tokenizer(list(sentences), padding="max_length", max_length=12, return_tensors="pt"))

    fast = twt.compile(model, (), encoded("A short one.", "This sentence is a little longer."), **settings)
    inputs = encoded("Kernels are tuned ahead of time.", "Yes.")
    torch.testing.assert_close(dict(fast(**inputs)), dict(model(**inputs)), atol=1e-4, rtol=1e-4)


def test_a_resnet_agrees(settings):
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    torch.manual_seed(0)
    example, image = torch.randn(2, 1, 3, 64, 64)
    torch.testing.assert_close(twt.compile(model, (example,), **settings)(image), model(image), atol=1e-4, rtol=1e-4)
