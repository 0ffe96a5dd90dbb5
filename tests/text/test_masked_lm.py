from collections import Counter

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import log_softmax

from jaxkg.config.text import TextSettings
from jaxkg.errors import JaxkgError
from jaxkg.text.features import TextFeatures
from jaxkg.text.masked_lm import MaskedBatches, MaskedLM
from jaxkg.text.tuning import objective, tune
from tests.tiny_bert import (
    VOCABULARY,
    WORDS,
    NumpyBert,
    sentences,
    token_ids,
    write_tiny_bert,
)


def batches_of(folder, texts, batch_size=32, seed=0):
    features = TextFeatures(TextSettings(str(folder)))
    return MaskedBatches(features.tokens(texts), features.pretrained, batch_size, seed)


def test_an_epoch_shows_each_text_once_and_masks_as_bert_did(tiny):
    texts = sentences(6000, 12)
    batches = batches_of(tiny, [*texts, ""], batch_size=256)
    seen, shown, targets, shapes = Counter(), [], [], set()

    for step in range(batches.steps_per_epoch, 2 * batches.steps_per_epoch):
        batch = batches.batch(step)
        used = batch.weights > 0
        shapes.add(tuple(part.shape for part in batch))
        assert batch.weights.sum() == pytest.approx(1)
        shown += batch.ids.flat[batch.places[used]].tolist()
        targets += batch.targets[used].tolist()
        batch.ids.flat[batch.places[used]] = batch.targets[used]
        for owner in set(batch.owners.flat) - {-1}:
            seen[tuple(batch.ids[batch.owners == owner])] += 1

    assert len(shapes) == 1
    assert batches.steps_per_epoch == pytest.approx(6000 / 256, abs=1)
    assert seen == Counter(tuple(token_ids(text)) for text in texts)
    assert {VOCABULARY[target] for target in targets} == set(WORDS)
    words = sum(len(text.split()) for text in texts)
    assert len(targets) / words == pytest.approx(0.15, abs=0.002)
    masked = np.equal(shown, VOCABULARY.index("[MASK]"))
    assert masked.mean() == pytest.approx(0.8, abs=0.02)
    assert np.equal(shown, targets).mean() == pytest.approx(0.1, abs=0.02)


def test_a_batch_depends_only_on_the_seed_and_the_step(tiny):
    used, fresh, other = (batches_of(tiny, sentences(99, 9), seed=s) for s in (0, 0, 1))
    earlier = [used.batch(step) for step in range(12)]

    np.testing.assert_equal(tuple(fresh.batch(9)), tuple(earlier[9]))
    assert (other.batch(9).ids != earlier[9].ids).any()
    assert (earlier[0].owners != earlier[used.steps_per_epoch].owners).any()


def test_the_loss_with_a_loaded_head_matches_numpy(tiny):
    pretrained = TextFeatures(TextSettings(str(tiny))).pretrained
    batch = batches_of(tiny, sentences(20, 9)).batch(0)
    losses = []
    for place, target in zip(
        batch.places[batch.weights > 0], batch.targets, strict=False
    ):
        (text,) = np.nonzero(batch.owners.ravel() == batch.owners.flat[place])
        logits = NumpyBert(tiny).logits(batch.ids.flat[text])[place - text[0]]
        losses.append(-log_softmax(logits)[target])

    loss, _ = jax.jit(objective)(
        MaskedLM(pretrained, rngs=nnx.Rngs(0)), batch, None, {}
    )

    assert loss == pytest.approx(np.mean(losses), abs=1e-5)


def test_tuning_lowers_the_loss_and_the_saved_model_keeps_it(tmp_path):
    settings = TextSettings(
        str(write_tiny_bert(tmp_path / "tiny")), tune_epochs=30, tune_learning_rate=0.02
    )
    features = TextFeatures(settings)
    texts = [f"{word} " * 6 for word in WORDS] * 40
    before = features.encode(["cat"])

    history = tune(features, texts, settings, seed=0)
    features.save(tmp_path / "run")

    # Ignoring the context, the best loss on a masked word is log 10 = 2.3.
    assert history.epochs[0]["loss"] > 2.3
    assert history.epochs[-1]["loss"] < 1.2
    loaded = TextFeatures(settings, tmp_path / "run")
    assert not np.allclose(features.encode(["cat"]), before, atol=0.01)
    np.testing.assert_array_equal(loaded.encode(["cat"]), features.encode(["cat"]))
    assert loaded.pretrained.head["cls.predictions.bias"].any()


def test_tuning_on_nothing_is_refused(tiny):
    with pytest.raises(JaxkgError, match="All texts are empty"):
        batches_of(tiny, ["", " "])
