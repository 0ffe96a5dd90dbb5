import dataclasses
import shutil

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.sparse.csgraph import shortest_path
from scipy.special import logsumexp

import jaxkg
from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.arrays import strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.families.towers import family as tower_setup
from jaxkg.families.towers.batches import TowerBatches
from jaxkg.families.towers.family import TextTowers
from jaxkg.text.features import TextFeatures
from jaxkg.training import loop
from tests.tiny_bert import VOCABULARY, WORDS, NumpyBert, sentences, write_tiny_bert

SMALL = {"train.batch_size": 8, "train.precision": "float32", "text.max_tokens": 32}
NAMES, RELATIONS = WORDS, ["eats", "sees"]
DESCRIPTIONS = [*sentences(9, 3), "a " * 20]
FACTS = np.array(
    [
        *[(0, 0, 1), (0, 0, 2), (3, 0, 1), (1, 1, 4), (4, 1, 4)],
        *[(2, 1, 0), (5, 0, 6), (9, 1, 7), (6, 1, 7), (0, 1, 9)],
    ],
    np.int32,
)
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("bert"), **NO_DROPOUT)


def setup_of(bert, changes=()):
    values = read_preset("simkgc") | SMALL | {"text.model": bert} | dict(changes)
    settings = Settings().updated(values)
    entities = Vocabulary(
        strings(NAMES), names=strings(NAMES), descriptions=strings(DESCRIPTIONS)
    )
    relations = Vocabulary(strings(RELATIONS), kind="relation")
    dataset = Dataset(entities, relations, FACTS, FACTS[:0], FACTS[:0])
    return TextTowers(settings, dataset, text=TextFeatures(settings.text))


class Reference:
    """SimKGC from its definition: one text, and one pair of texts, at a time."""

    def __init__(self, bert, family):
        self.bert, self.setup = NumpyBert(bert), family
        self.facts = {*map(tuple, FACTS), *((t, r + 2, h) for h, r, t in FACTS)}

    def tokens(self, text):
        return self.setup.text.pretrained.tokenizer.encode(text).ids

    def entity_tokens(self, entity, hidden=()):
        text = f"{NAMES[entity]}: {DESCRIPTIONS[entity]}"
        others = {t for h, _, t in self.facts if h == entity != t}
        if len(DESCRIPTIONS[entity].split()) < 20:
            shown = [t for t in sorted(others) if (entity, t) not in hidden]
            text = " ".join([text, *(NAMES[t] for t in shown)])
        ids, limit = self.tokens(text), self.setup.texts.limit
        return ids if len(ids) <= limit else [*ids[: limit - 1], ids[-1]]

    def vector(self, first, second=()):
        types = [0] * len(first) + [1] * len(second)
        mean = self.bert.hidden([*first, *second], np.array(types)).mean(axis=0)
        return mean / np.linalg.norm(mean)

    def entity(self, entity, hidden=()):
        return self.vector(self.entity_tokens(entity, hidden))

    def query(self, entity, relation, hidden=()):
        text = "inverse " * (relation >= 2) + RELATIONS[relation % 2]
        return self.vector(self.entity_tokens(entity, hidden), self.tokens(text)[1:])

    def loss(self, questions, earlier):
        """`earlier` holds (entity, vector) of the batch before."""
        hidden = {(h, t) for h, _, t in questions}
        queries = [self.query(h, r, hidden) for h, r, _ in questions]
        tails = [(t, self.entity(t, hidden)) for *_, t in questions]
        total = 0
        for (h, r, t), query, (_, tail) in zip(questions, queries, tails, strict=True):
            true = 20 * (query @ tail - 0.02)
            rivals = [*tails, *((e, vector / 2) for e, vector in earlier)]
            wrong = [20 * query @ v for e, v in rivals if (h, r, e) not in self.facts]
            others = zip(questions, queries, strict=True)
            back = [
                20 * q @ tail for (e, s, _), q in others if (e, s, t) not in self.facts
            ]
            total += logsumexp([true, *wrong]) + logsumexp([true, *back]) - 2 * true
        return total / len(questions), tails


def test_the_loss_and_its_masks_follow_the_definition(bert):
    family = setup_of(bert, {"text.earlier_batches": 1})
    batches = TowerBatches(family.dataset.graph, family.texts, family.settings)
    model, objective = family.init(), family.task().objective
    reference, earlier = Reference(bert, family), []
    step_loss = nnx.jit(lambda model, batch: objective(model, batch, None, {})[0])

    for step in range(2):
        questions = batches.questions(step)[0].tolist()
        expected, earlier = reference.loss(questions, earlier)

        assert step_loss(model, batches.batch(step)) == pytest.approx(expected, 1e-4)
        assert {h for h, *_ in questions} == {t for *_, t in questions}  # Self ones.


def test_chunks_change_no_gradient_and_symcl_reaches_only_the_entity_tower(bert):
    family = setup_of(bert, {"symcl.weight": 1, "symcl.positives": 2})
    batches = TowerBatches(family.dataset.graph, family.texts, family.settings)
    batches.in_chunks(3)
    model, objective, batch = (
        family.init(),
        family.task().objective,
        batches.batch(0),
    )
    model.train()

    @nnx.jit(static_argnums=1)
    def gradients(model, chunks, weight):
        chunked = dataclasses.replace(objective, chunks=chunks)
        hyper = {"symcl": (weight, weight, False), "progress": 0.0}
        grads = nnx.grad(lambda m: chunked(m, batch, None, hyper)[0])(model)
        towers = grads["query_tower"], grads["entity_tower"]
        return [jax.flatten_util.ravel_pytree(tower)[0] for tower in towers]

    whole, chunked, unaligned = (
        np.array(gradients(model, *options))
        for options in [(1, 1.0), (3, 1.0), (1, 0.0)]
    )

    np.testing.assert_allclose(chunked, whole, atol=1e-4)
    np.testing.assert_allclose(unaligned[0], whole[0], atol=1e-6)
    assert np.abs(unaligned[1] - whole[1]).max() > 1e-2


def test_ranking_adds_a_bonus_within_the_hops(bert):
    family = setup_of(bert, {"text.rerank_hops": 2})
    model, reference = family.init(), Reference(bert, family)
    model.eval()
    family.finish(model)
    encoded, edges = family.bind(model).scoring, np.zeros((10, 10))
    edges[FACTS[:, 0], FACTS[:, 2]] = 1

    @jax.jit
    def scores(encoded):
        queries = encoded.query(np.array([3]), np.array([3]))
        return encoded.compare(queries, encoded.candidates)[0]

    cosines = [reference.query(3, 3) @ reference.entity(e) for e in range(10)]
    near = shortest_path(edges, directed=False)[3] <= 2
    assert near.sum() == 4
    np.testing.assert_allclose(scores(encoded) / 20, cosines + 0.05 * near, atol=1e-5)


def test_a_batch_too_long_for_its_rows_loses_tokens_and_no_text(bert):
    family = setup_of(bert)
    batches = TowerBatches(family.dataset.graph, family.texts, family.settings)
    whole = batches.batch(0).queries
    batches.row_counts = [3, 1]

    queries = batches.batch(0).queries

    assert set(queries.owners.ravel()) - {-1} == set(range(8))
    assert np.sum(queries.ids == VOCABULARY.index("[CLS]")) == 8
    assert np.sum(queries.ids == VOCABULARY.index("[SEP]")) == 16
    assert np.sum(queries.owners >= 0) < np.sum(whole.owners >= 0)
    assert queries.types.sum() == whole.types.sum()  # The relations are whole.


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run that was interrupted and resumed, and one that was not."""
    folder = tmp_path_factory.mktemp("towers")
    data = [(NAMES[h], RELATIONS[r], NAMES[t]) for h, r, t in FACTS]
    settings = {
        "text.model": write_tiny_bert(
            folder / "bert", **dict.fromkeys(NO_DROPOUT, 0.01)
        ),
        "text.neighbour_names": False,
        "text.earlier_batches": 1,
        "text.rerank_hops": 0,
        "data.holdout": 0,
        "train.batch_size": 20,
        "train.epochs": 200,
        "train.learning_rate": 0.005,
        "train.checkpoint_seconds": 0,
    }

    def train(name):
        return jaxkg.train(data, folder / name, preset="simkgc", settings=settings)

    with pytest.MonkeyPatch.context() as patch:
        saves = []

        def save_twice(trainer, save=loop.Trainer.save):
            if len(saves) < 2:
                saves.append(save(trainer))
            elif len(saves) == 2:
                saves.append(None)
                raise KeyboardInterrupt

        patch.setattr(loop.Trainer, "save", save_twice)
        patch.setattr(tower_setup, "chunk_count", lambda *_: 2)
        with pytest.raises(KeyboardInterrupt):
            train("resumed")
        runs = train("resumed"), train("unbroken")
    shutil.rmtree(folder / "bert")
    return runs


def test_towers_learn_and_resume_to_the_same_bits(trained):
    resumed, unbroken = trained

    rows = unbroken.predict(head="the", relation="eats", top=2, include_known=True)

    assert {row["tail"] for row in rows} == {"a", "cat"}
    assert unbroken.history[-1]["loss"] < unbroken.history[0]["loss"] / 4
    np.testing.assert_array_equal(resumed.embed(NAMES[:8]), unbroken.embed(NAMES[:8]))


def test_a_saved_run_answers_for_new_phrases_without_the_text_model(trained):
    run = jaxkg.load(trained[0].path)

    # New to the run, and the same as "dog" to a tokenizer that ignores case.
    rows = run.predict(head_text="DOG", relation="eats", top=1)

    assert rows[0]["tail"] == "a"
    scored = run.score([("dog", "eats", "a")])
    assert scored[0]["score"] == pytest.approx(rows[0]["score"], abs=1e-3)
    assert run.similar(text="DOG", top=1)[0]["similarity"] == pytest.approx(1, 1e-4)
    ranks = run.ranks(graph=[("EATS", "sees", "SEES")], triples=[("DOG", "eats", "A")])
    assert ranks[0]["tail_rank"] == 1
    with pytest.raises(jaxkg.JaxkgError, match="cannot be updated"):
        run.update([("red", "eats", "fish")], run.path.parent / "updated")


@pytest.mark.parametrize(
    "extra",
    [{"graph.encoder": "gated"}, {"text.lexical": True}, {"text.max_tokens": 5}],
)
def test_towers_refuse_other_parts(extra):
    with pytest.raises(jaxkg.JaxkgError, match=next(iter(extra))):
        jaxkg.train("demo", preset="simkgc", settings=extra)
