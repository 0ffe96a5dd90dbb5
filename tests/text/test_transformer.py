import numpy as np
import pytest
from flax import nnx

from jaxkg.config.text import TextSettings
from jaxkg.errors import JaxkgError
from jaxkg.text.features import TextFeatures
from jaxkg.text.packing import Packer
from jaxkg.text.pretrained import Pretrained
from tests.tiny_bert import NumpyBert, sentences, token_ids, write_tiny_bert

IDS = np.array([token_ids("the cat eats a red fish")])
OWNERS = np.zeros_like(IDS)


@pytest.mark.parametrize(("pooling", "head"), [("mean", False), ("cls", True)])
def test_packed_batches_match_numpy_one_text_at_a_time(tmp_path, pooling, head):
    folder = write_tiny_bert(tmp_path, head=head)
    texts = sentences(300, 9) + sentences(4, 46, seed=1) + ["cat " * 46]
    hidden = [NumpyBert(folder).hidden(token_ids(text)) for text in texts]

    vectors = TextFeatures(TextSettings(str(folder), pooling)).encode(texts)

    expected = [h.mean(0) if pooling == "mean" else h[0] for h in hidden]
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_a_pair_of_sentences_matches_numpy(tiny):
    types = np.array([[0, 0, 0, 0, 0, 1, 1, 1]])

    hidden = nnx.jit(lambda bert: bert(IDS, OWNERS, types))(
        Pretrained.load(tiny).transformer
    )

    expected = NumpyBert(tiny).hidden(IDS[0], types[0])
    np.testing.assert_allclose(hidden[0], expected, atol=1e-5)


@pytest.mark.parametrize("off", ["hidden_dropout_prob", "attention_probs_dropout_prob"])
def test_each_dropout_acts_in_training_and_follows_the_seed(tmp_path, off):
    loaded = Pretrained.load(write_tiny_bert(tmp_path, **{off: 0})).transformer
    berts = [loaded.copied(nnx.Rngs(seed)) for seed in (0, 0, 1)]
    run = nnx.jit(lambda bert: bert(IDS, OWNERS))
    for bert in berts:
        bert.train()

    first, again, other = map(run, berts)

    assert (first == again).all()
    assert not np.allclose(first, other)
    assert not np.allclose(first, run(berts[0]))


def test_packing_places_every_text_once_and_wastes_little():
    lengths = np.random.default_rng(0).geometric(0.2, 2000) + 1

    texts, places = Packer(lengths).fill(2000, 64)

    ends = places + lengths[texts]
    assert sorted(texts) == list(range(2000))
    assert (ends[:-1] <= places[1:]).all()
    assert (places // 64 == (ends - 1) // 64).all()
    assert ends[-1] < 1.02 * lengths.sum()


def test_minilm_gives_pytorchs_vectors():
    try:
        features = TextFeatures(TextSettings("sentence-transformers/all-MiniLM-L6-v2"))
    except JaxkgError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip("MiniLM cannot be fetched")

    vectors = features.encode(["pay for the subway", "Café au lait"])

    # The first coordinates of the mean last hidden state in transformers' BertModel.
    expected = [[-0.17266, -0.02735, 0.70517], [0.20588, -0.15348, -0.22258]]
    np.testing.assert_allclose(vectors[:, :3], expected, atol=1e-4)
