import gzip
import sys

import numpy as np
import pytest

from jaxkg.config.text import TextSettings
from jaxkg.errors import JaxkgError
from jaxkg.text.fasttext import FastText
from jaxkg.text.features import TextFeatures
from tests.tiny_bert import WIDTH, sentences

gensim = pytest.importorskip("gensim")


@pytest.fixture
def words(tmp_path):
    """Trains a model, writes words.bin and words.vec, and gives its vectors."""
    corpus = [text.split() for text in [*sentences(50, 6), "Paris paris ."]]
    model = gensim.models.FastText(
        corpus, vector_size=7, min_count=1, bucket=200, workers=1
    )
    gensim.models.fasttext.save_facebook_model(model, str(tmp_path / "words.bin"))
    model.wv.save_word2vec_format(str(tmp_path / "words.vec"))
    packed = gzip.compress((tmp_path / "words.vec").read_bytes())
    (tmp_path / "words.vec.gz").write_bytes(packed)
    return model.wv


@pytest.mark.parametrize("name", ["words.bin", "words.vec", "words.vec.gz"])
def test_a_text_gets_the_mean_of_its_words(words, tmp_path, name):
    texts = ["The cat_eats, cat.", "Paris", "dog catfish", "catfish", "..."]

    means = FastText.open(str(tmp_path / name)).encode(texts)

    subwords = name == "words.bin"
    expected = [
        words[["the", "cat", "eats", "cat"]].mean(0),
        words["Paris"],
        words[["dog", "catfish"]].mean(0) if subwords else words["dog"],
        words["catfish"] if subwords else np.zeros(7),
        np.zeros(7),
    ]
    np.testing.assert_allclose(means, expected, atol=1e-6)


def test_word_vectors_join_berts_and_survive_saving(words, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = TextSettings(str(tiny), fasttext="words.vec")
    features, texts = TextFeatures(settings), ["red fish", "zebra"]

    vectors = features.encode(texts)
    features.save(tmp_path / "run")
    monkeypatch.chdir(tiny)

    assert features.width == WIDTH + 7
    alone = TextFeatures(TextSettings(str(tiny))).encode(texts)
    np.testing.assert_array_equal(vectors[:, :WIDTH], alone)
    np.testing.assert_allclose(vectors[0, WIDTH:], words[["red", "fish"]].mean(0))
    (note,) = features.notes
    assert "fastText" in note and note.endswith("1 of 2.")
    loaded = TextFeatures(settings, tmp_path / "run")
    np.testing.assert_array_equal(loaded.encode(texts), vectors)


def test_a_recorded_file_that_changed_or_went_is_named(words, tmp_path):
    path, record = tmp_path / "words.vec", tmp_path / "fasttext.json"
    FastText.open(str(path)).record(record)

    path.write_text(path.read_text().replace("1", "2"))
    with pytest.raises(JaxkgError, match=r"words\.vec has changed"):
        FastText.recorded(record).encode(["cat"])
    path.unlink()
    with pytest.raises(JaxkgError, match=r"words\.vec is gone"):
        FastText.recorded(record).encode(["cat"])


@pytest.mark.parametrize("name", ["words.bin", "words.vec", "words.vec.gz"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.3])
def test_a_cut_file_is_a_clear_error(words, tmp_path, name, kept):
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])

    with pytest.raises(JaxkgError, match="is not a whole fastText"):
        FastText.open(str(path))


def test_other_mistakes_are_clear_errors(words, tiny, tmp_path, monkeypatch):
    with pytest.raises(JaxkgError, match="no fastText file"):
        FastText.open(str(tmp_path / "absent.bin"))
    with pytest.raises(JaxkgError, match=r"must end in \.bin or \.vec"):
        FastText.open(str(tiny / "vocab.txt"))
    with pytest.raises(JaxkgError, match="is not a whole fastText"):
        FastText.open(str((tmp_path / "words.vec").rename(tmp_path / "text.bin")))
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    with pytest.raises(JaxkgError, match=r"jaxkg\[fasttext\]"):
        FastText.open(str(tmp_path / "words.bin"))
