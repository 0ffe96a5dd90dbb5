"""Each kind of transformer against PyTorch, and sentence-transformers' settings."""

import json

import jax
import numpy as np
import pytest
from flax import nnx
from safetensors.numpy import load_file

from jaxkg.config.text import TextSettings
from jaxkg.errors import JaxkgError
from jaxkg.text.features import TextFeatures
from jaxkg.text.masked_lm import MaskedBatch, MaskedLM
from jaxkg.text.pretrained import Pretrained
from tests.text.models.write import KINDS, MODELS, TEXTS
from tests.tiny_bert import NumpyBert, token_ids


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_matches_pytorch_after_it_is_saved_whole(kind, tmp_path):
    settings = TextSettings(str(MODELS / kind), max_tokens=500)
    TextFeatures(settings).save(tmp_path)

    vectors = TextFeatures(settings, tmp_path).encode(TEXTS)

    expected = np.load(MODELS / kind / "pytorch.npz")["means"]
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    saved = load_file(tmp_path / "bert" / "model.safetensors")
    np.testing.assert_equal(saved, load_file(MODELS / kind / "model.safetensors"))


@pytest.mark.parametrize("kind", ["roberta", "distilbert"])
def test_a_masked_language_model_head_matches_pytorch(kind):
    pretrained = Pretrained.load(MODELS / kind)
    ids = np.array([pretrained.tokenizer.encode(TEXTS[0]).ids])
    batch = MaskedBatch(ids, 0 * ids, np.arange(ids.size), None, None)

    logits = jax.jit(MaskedLM.__call__)(MaskedLM(pretrained, rngs=nnx.Rngs(0)), batch)

    expected = np.load(MODELS / kind / "pytorch.npz")["logits"]
    np.testing.assert_allclose(logits, expected, atol=1e-5)


def test_robertas_reserved_positions_shorten_its_limit():
    assert TextFeatures(TextSettings(str(MODELS / "roberta"))).max_tokens == 40


def as_sentence_model(folder, pooling):
    (folder / "1_Pooling").mkdir()
    for name, content in {
        "modules.json": [{"path": "1_Pooling", "type": "models.Pooling"}],
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": False} | pooling,
        "config_sentence_transformers.json": {"prompts": {"query": "the red "}},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return str(folder)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda hidden: hidden[0]),
        ({"pooling_mode_max_tokens": True}, lambda hidden: hidden.max(0)),
        ({"pooling_mode": "lasttoken"}, lambda hidden: hidden[-1]),
    ],
)
def test_a_sentence_models_pooling_and_prefix_are_kept(tiny, tmp_path, pooling, pool):
    settings = TextSettings(as_sentence_model(tiny, pooling))
    TextFeatures(settings).save(tmp_path / "run")

    vectors = TextFeatures(settings, tmp_path / "run").encode(["cat", "big dog", ""])

    read = ["the red cat", "the red big dog", ""]
    expected = [pool(NumpyBert(tiny).hidden(token_ids(text))) for text in read]
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_settings_override_a_sentence_models_own(tiny):
    model = as_sentence_model(tiny, {"pooling_mode_weightedmean_tokens": True})
    with pytest.raises(JaxkgError, match=r"weightedmean_tokens.*--text\.pooling"):
        TextFeatures(TextSettings(model))

    (vector,) = TextFeatures(TextSettings(model, "mean", prefix="")).encode(["cat"])

    expected = NumpyBert(tiny).hidden(token_ids("cat")).mean(0)
    np.testing.assert_allclose(vector, expected, atol=1e-5)
