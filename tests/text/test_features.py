import dataclasses
import shutil

import numpy as np
import pytest
from flax import nnx

from jaxkg.config.text import TextSettings
from jaxkg.errors import JaxkgError
from jaxkg.text import features as features_module
from jaxkg.text.features import CACHE_FROM, TextFeatures
from tests.tiny_bert import WIDTH, NumpyBert, sentences, token_ids, write_tiny_bert

MANY = sentences(CACHE_FROM, 9)


@pytest.fixture
def features(tiny):
    return TextFeatures(TextSettings(str(tiny)))


@pytest.fixture
def encoded(monkeypatch):
    """How many texts reached BERT, call by call."""
    counts, encode = [], features_module.encode

    def counting(bert, tokens, pooling):
        counts.append(len(tokens))
        return encode(bert, tokens, pooling)

    monkeypatch.setattr(features_module, "encode", counting)
    return counts


def test_long_and_empty_texts_follow_their_rules_and_are_counted(tiny):
    features = TextFeatures(TextSettings(str(tiny), max_tokens=5))

    vectors = features.encode(
        ["the big dog" + " eats" * 9999, "The Big dog", "", " \n"]
    )

    kept = ["the big dog", "the big dog", "", ""]
    expected = [NumpyBert(tiny).hidden(token_ids(text)).mean(0) for text in kept]
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    cut, empty = features.notes
    assert cut == "Texts cut to 5 tokens (text.max_tokens): 1 of 4."
    assert "empty" in empty and empty.endswith("2 of 4.")
    assert features.encode([]).shape == (0, WIDTH)
    assert features.notes == []


def test_the_models_own_limit_holds_too(features):
    tokens = features.tokens(["cat " * 46, "cat " * 47])

    assert tokens.lengths.tolist() == [48, 48]
    assert tokens.cut.tolist() == [False, True]


def test_the_cache_spares_every_text_already_encoded(tiny, features, encoded):
    new = [text for text in dict.fromkeys(sentences(400, 9, 1)) if text not in MANY]
    mixed = MANY[::-1] + new

    first = features.encode(MANY)
    again = TextFeatures(features.settings).encode(MANY)
    features.encode(mixed)
    vectors = features.encode(mixed)

    assert encoded == [len(set(MANY)), len(new)]
    np.testing.assert_array_equal(first, again)
    reference = NumpyBert(tiny)
    expected = [reference.hidden(token_ids(text)).mean(0) for text in mixed[::10]]
    np.testing.assert_allclose(vectors[::10], expected, atol=1e-5)


@pytest.mark.parametrize("change", [{"pooling": "cls"}, {"max_tokens": 6}])
def test_the_cache_tells_settings_apart(features, change):
    before = features.encode(MANY)

    after = TextFeatures(dataclasses.replace(features.settings, **change)).encode(MANY)

    assert not np.allclose(before, after, atol=0.01)


def test_a_changed_bert_misses_the_cache_and_is_what_gets_saved(
    tiny, features, tmp_path
):
    before = features.encode(MANY)
    features.pretrained.transformer = features.transformer.copied(nnx.Rngs(0))
    features.transformer.layers[-1].output_norm.bias[...] += 1
    features.transformer.train()

    after = features.encode(MANY)
    features.save(tmp_path / "run")
    shutil.rmtree(tiny)
    moved = (tmp_path / "run").rename(tmp_path / "moved")

    np.testing.assert_allclose(after, before + 1, atol=1e-5)
    np.testing.assert_array_equal(
        TextFeatures(features.settings, moved).encode(["a new phrase"]),
        features.encode(["a new phrase"]),
    )


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_cache_file_is_replaced(features, cache, encoded, capsys, kept):
    first = features.encode(MANY)
    (path,) = cache.rglob("*.*")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])

    np.testing.assert_array_equal(features.encode(MANY), first)
    features.encode(MANY)

    assert len(encoded) == 2
    assert capsys.readouterr().err.count("damaged cache file") == 1


def test_an_unwritable_cache_is_only_a_note(features, cache, capsys):
    cache.write_text("a file where the folder should be")

    assert features.encode(MANY).shape == (len(MANY), WIDTH)
    assert "not cached" in capsys.readouterr().err


def test_features_without_a_model_name_the_setting():
    with pytest.raises(JaxkgError, match=r"--text\.model"):
        TextFeatures(TextSettings())


def test_lexical_vectors_weigh_words_by_rarity_and_are_saved(tmp_path):
    settings = TextSettings(str(write_tiny_bert(tmp_path / "bert")), lexical=True)
    features = TextFeatures(settings)
    features.count_words(["the cat", "the dog", "the red dog"])
    features.save(tmp_path / "run")

    vectors = TextFeatures(settings, tmp_path / "run").encode(["the cat fish", ""])

    table = np.asarray(features.transformer.words.embedding[...])
    cat, dog, red, fish = table[token_ids("cat dog red fish")[1:-1]]
    once, twice, never = np.log([4 / 2, 4 / 3, 4 / 1])  # "the" is in every text.
    centre = (once * (cat + red) + 2 * twice * dog) / (2 * once + 2 * twice)
    expected = once * (cat - centre) + never * (fish - centre)
    context, words = np.split(vectors[0], 2)
    expected *= 0.75 * np.linalg.norm(context) / np.linalg.norm(expected)
    np.testing.assert_allclose(words, expected, atol=1e-5)
    assert not vectors[1, len(context) :].any()
