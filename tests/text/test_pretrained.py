import json
import re
import shutil
from unittest import mock

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError
from safetensors.numpy import load_file, save_file

from jaxkg.errors import JaxkgError, TemporaryError
from jaxkg.text.pretrained import Pretrained
from tests.tiny_bert import write_tiny_bert


def test_a_saved_model_keeps_its_weights_head_and_cased_tokenizer(tiny, tmp_path):
    from transformers import AutoTokenizer

    (tiny / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    original = load_file(tiny / "model.safetensors")
    Pretrained.load(tiny).save(tmp_path / "first")
    shutil.rmtree(tiny)

    loaded = Pretrained.load(tmp_path / "first")
    loaded.save(tmp_path / "second")

    saved = load_file(tmp_path / "second" / "model.safetensors")
    assert len(saved) == len(original)
    for name, weight in original.items():
        name = name.replace("gamma", "weight").replace("beta", "bias")
        np.testing.assert_array_equal(saved[name], weight)
    encoded = loaded.tokenizer.encode("The cat")
    assert encoded.tokens == ["[CLS]", "[UNK]", "cat", "[SEP]"]
    assert loaded.mask_token == "[MASK]"
    theirs = AutoTokenizer.from_pretrained(tmp_path / "second")
    assert theirs("The cat")["input_ids"] == encoded.ids


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_weights_become_float32(tiny, dtype):
    path = tiny / "model.safetensors"
    halved = {name: value.astype(dtype) for name, value in load_file(path).items()}
    save_file(halved, path)

    words = Pretrained.load(tiny).transformer.words.embedding[...]

    assert words.dtype == np.float32
    stored = halved["bert.embeddings.word_embeddings.weight"]
    np.testing.assert_array_equal(words, stored.astype(np.float32))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "t5"}, "has model_type 't5'. jaxkg reads bert, roberta"),
        ({"hidden_act": "relu"}, "its hidden_act is 'relu'"),
        ({"position_embedding_type": "relative_key"}, "is 'relative_key'"),
        ({"num_hidden_layers": 3}, "has no weight encoder.layer.2"),
        ({"intermediate_size": 21}, "does not match config.json"),
    ],
)
def test_another_architecture_is_refused(tmp_path, config, message):
    with pytest.raises(JaxkgError, match=message):
        Pretrained.load(write_tiny_bert(tmp_path, **config))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "vocab.txt"])
def test_a_missing_file_is_named(tiny, name):
    (tiny / name).unlink()

    with pytest.raises(JaxkgError, match=name):
        Pretrained.load(tiny)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_file_is_a_clear_error(tiny, name, saved):
    if saved:
        Pretrained.load(tiny).save(tiny)
    (tiny / name).write_text('{"cut": ')

    with pytest.raises(JaxkgError, match="cannot be read"):
        Pretrained.load(tiny)


def test_a_model_that_cannot_be_found_is_a_clear_error(tiny, monkeypatch):
    asked = []

    def download(model, name, revision):
        asked.append(model)
        raise OSError("404")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)

    with pytest.raises(JaxkgError, match=r"'some/name' .* could not be fetched"):
        Pretrained.load("some/name")
    for path in (tiny / "absent", tiny / "config.json", "./absent"):
        with pytest.raises(JaxkgError, match="neither a folder nor"):
            Pretrained.load(path)
    assert asked == ["some/name"]


MINI = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.parametrize(
    ("model", "revision"),
    [(MINI, "[0-9a-f]{40}"), (f"{MINI}@main", "main"), ("some/name@v1.0", "v1.0")],
)
def test_every_file_comes_from_one_revision(tiny, monkeypatch, model, revision):
    from transformers import AutoTokenizer

    asked, tokenizer = [], AutoTokenizer.from_pretrained(tiny)

    def download(model, name=None, *, revision, **options):
        asked.append(f"{model} {revision}")
        return tiny / name if name else tokenizer

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(AutoTokenizer, "from_pretrained", download)
    Pretrained.load(model)

    assert asked == asked[:1] * 4
    assert re.fullmatch(f"{model.partition('@')[0]} {revision}", asked[0])


def test_the_hubs_refusals_are_told_apart(tiny, monkeypatch):
    def download(model, name, revision):
        if name == "config.json":
            return tiny / name
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    error = RemoteEntryNotFoundError("404", response=mock.MagicMock(headers={}))
    with pytest.raises(
        JaxkgError, match=r"no model\.safetensors.*not PyTorch or shard"
    ):
        Pretrained.load("some/name")
    error = LocalEntryNotFoundError("No connection")
    with pytest.raises(TemporaryError, match="could not be fetched"):
        Pretrained.load("some/name")
