"""COMET against brute force: every entity's sentence, read whole and by itself."""

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.special import log_softmax

import jaxkg
from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.arrays import strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.families.comet.family import Comet
from jaxkg.families.comet.ranker import CometRanker
from jaxkg.families.comet.reader import Reader
from jaxkg.graph.signed import with_inverses
from jaxkg.ranking.allowed import Allowed
from jaxkg.ranking.ranker import Filter
from jaxkg.text.features import TextFeatures
from tests.text.models.write import MODELS, TEXTS

GPT2 = str(MODELS / "gpt2")
RNG = np.random.default_rng(0)
# Many begin alike, some are another's beginning, and some are the same.
NAMES = ["".join(RNG.choice(list("abc"), size)) for size in RNG.integers(1, 6, 59)]
NAMES.append("<|endoftext|>")
FACTS = np.unique(RNG.integers(0, [8, 2, 60], (30, 3), np.int32), axis=0)
QUESTIONS = with_inverses(FACTS, 2)[::4]


@pytest.fixture(scope="module")
def family():
    given = {"text.model": GPT2, "train.batch_size": 1000}
    settings = Settings().updated(read_preset("comet") | given)
    entities = Vocabulary(strings(list(map(str, range(60)))), names=strings(NAMES))
    relations = Vocabulary(strings(["IsA", "eats"]), kind="relation")
    dataset = Dataset(entities, relations, FACTS, FACTS[:0], FACTS[:0])
    return Comet(settings, dataset, text=TextFeatures(settings.text))


@pytest.fixture(scope="module")
def likelihoods(family):
    """The log-probability of each of some phrases, after an entity and a relation."""
    model, tokenizer = family.text.transformer, family.texts.tokenizer
    read = jax.jit(lambda ids: model.words.attend(model(ids, 0 * ids)))

    def of(entity, relation, phrases=NAMES):
        asked = f"{NAMES[entity]} | {'inverse ' * int(relation > 1)}"
        prompt = f"{asked}{['Is A', 'eats'][relation % 2]}:"
        rows = [tokenizer.encode(f"{prompt} {phrase}").ids for phrase in phrases]
        ids = np.array([row + [0] * (64 - len(row)) for row in rows])
        chances = log_softmax(np.asarray(read(ids), float), axis=-1)
        return np.array(
            [
                sum(chance[i - 1, row[i]] for i in range(1 + len(prompt), len(row)))
                for row, chance in zip(rows, chances, strict=True)
            ]
        )

    return of


def test_the_reader_gives_pytorchs_next_token(family):
    ids = tuple(family.texts.tokenizer.encode(TEXTS[0]).ids)
    prefixes = [ids[:size] for size in range(len(ids), 0, -1)]

    rows = dict(Reader(family.text.transformer, 64).next_tokens(prefixes))

    expected = log_softmax(np.load(MODELS / "gpt2/pytorch.npz")["logits"], axis=1)
    np.testing.assert_allclose([rows[i] for i in range(5)], expected[::-1], atol=1e-5)


def test_scores_and_the_loss_are_the_answers_likelihood(family, likelihoods):
    questions, task = with_inverses(FACTS, 2), family.task()
    model = family.init()

    scores = family.bind(model).score(questions)
    loss, _ = nnx.jit(task.objective)(model, task.feed(model).batch(0), None, {})

    expected = [likelihoods(e, r)[answer] for e, r, answer in questions]
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    written = sum(len(NAMES[answer]) + 2 for answer in questions[:, 2])
    assert loss == pytest.approx(-sum(expected) / written, 1e-4)


@pytest.mark.parametrize("listed", [None, np.arange(0, 60, 9)])
def test_the_trie_ranks_as_brute_force_does(family, likelihoods, listed):
    allowed = None if listed is None else Allowed.only(listed, 60, 2)
    rules = Filter(family.dataset.graph, True, allowed)
    ranker = family.bind(family.init())
    cut_short = CometRanker(family.text.transformer, family.texts, exact_ranks=5)

    ranks, bounds = ranker.ranks(QUESTIONS, rules), cut_short.ranks(QUESTIONS, rules)
    best, ids = ranker.top(QUESTIONS[:, :2], 8, rules, batch_size=5)

    for row, (entity, relation, answer) in enumerate(QUESTIONS):
        scores, everyone = likelihoods(entity, relation), np.arange(60)
        competes = rules.admits(np.full(60, entity), np.full(60, relation), everyone)
        leads = (scores - scores[answer])[competes & (everyone != answer)]
        assert ranks.better[row] == np.sum(leads > 1e-6)
        assert ranks.tied[row] == np.sum(abs(leads) <= 1e-6)
        expected = np.append(np.sort(scores[competes])[::-1], [-np.inf] * 8)[:8]
        np.testing.assert_allclose(best[row], expected, atol=1e-4)
        found = ids[row, expected > -np.inf]
        np.testing.assert_allclose(scores[found], expected[: len(found)], atol=1e-4)
        assert competes[found].all()
    is_near = ranks.better < 5
    assert is_near.any() and not is_near.all()
    np.testing.assert_array_equal(bounds.mean[is_near], ranks.mean[is_near])
    assert (bounds.optimistic <= ranks.optimistic).all()
    assert (bounds.pessimistic >= ranks.pessimistic).all()


def test_the_search_leaves_most_of_the_trie_unread(family, monkeypatch):
    read, next_tokens = [], Reader.next_tokens
    monkeypatch.setattr(
        Reader,
        "next_tokens",
        lambda *given: read.extend(given[1]) or next_tokens(*given),
    )

    family.bind(family.init()).top(QUESTIONS[:1, :2], 1, Filter())

    nodes = {name[:size] for name in NAMES for size in range(len(name) + 1)}
    assert len(read) < len(nodes) / 2


@pytest.fixture(scope="module")
def run():
    facts = [(a, "to", a + b) for a in "abcd" for b in "xyz" if a + b != "dz"]
    settings = {"text.model": GPT2, "data.holdout": 0, "train.epochs": 400}
    settings |= {"train.learning_rate": 0.01, "train.precision": "float32"}
    return jaxkg.train(facts, preset="comet", settings=settings)


def test_a_run_learns_its_facts_and_writes_tails_that_the_graph_lacks(run):
    known = run.predict(head="a", relation="to", top=3, include_known=True)
    written = run.predict(head="d", relation="to", top=3, generate=True)

    assert {row["tail"] for row in known} == {"ax", "ay", "az"}
    assert [row["new_tail"] for row in written] == [True] * 3
    assert written[0]["tail"] == "dz"
    scored = run.score([("d", "to", row["tail"]) for row in written])
    scores = [row["score"] for row in written]
    assert [row["score"] for row in scored] == pytest.approx(scores, abs=1e-4)
    assert run.predict(tail="ax", relation="to", top=1, generate=True)[0]["new_head"]
    assert run.similar("ax", top=1)[0]["similarity"] < 1


def test_what_cannot_be_generated_is_refused(run, cube_run):
    for asked in ({"relation": "to"}, {"head": "a"}, {"queries": [("a", "to", "?")]}):
        with pytest.raises(jaxkg.JaxkgError, match="To generate, give a relation"):
            run.predict(**asked, generate=True)
    with pytest.raises(jaxkg.JaxkgError, match="--preset=comet"):
        cube_run.predict(head="g0m0", relation="up", generate=True)
    with pytest.raises(jaxkg.JaxkgError, match="COMET writes text"):
        encoder = {"text.model": MODELS / "roberta"}
        jaxkg.train("demo", preset="comet", settings=encoder)
