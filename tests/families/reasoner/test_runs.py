import dataclasses

import numpy as np
import pytest

import jaxkg
from jaxkg.families.reasoner.sources import evidence_of
from jaxkg.ranking.ranker import Filter
from tests.tiny_bert import write_tiny_bert

TINY = {
    "model.dim": 8,
    "train.epochs": 1,
    "train.batch_size": 32,
    "train.precision": "float32",
}


@pytest.fixture(scope="module")
def mirrored():
    """Random pairs, stated both ways: neither text nor a vector says which."""
    rng = np.random.default_rng(0)
    pairs = np.unique(np.sort(rng.integers(200, size=(500, 2))), axis=0)
    pairs = rng.permutation(pairs[pairs[:, 0] != pairs[:, 1]])
    facts = [(f"e{a}", "knows", f"e{b}") for a, b in [*pairs, *pairs[:, ::-1]]]
    return facts[100:], facts[:100]


@pytest.fixture(scope="module")
def run(mirrored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirrored")
    train, held = mirrored
    for name, facts in {"train": train, "valid": held[:70], "test": held[70:]}.items():
        (folder / f"{name}.tsv").write_text("\n".join(map("\t".join, facts)))
    bert = write_tiny_bert(tmp_path_factory.mktemp("bert"))
    return jaxkg.train(folder, preset="text", settings=TINY | {"text.model": bert})


def test_paths_find_what_the_vectors_cannot(run):
    assert run.history[-1]["valid_mrr"] < 0.2
    assert run.metrics["test"]["mrr"] > 0.9
    assert run.evaluate()["test"]["mrr"] == pytest.approx(run.metrics["test"]["mrr"])


def test_predict_and_score_agree_on_known_and_new_entities(run):
    for head in ("e3", "a red fish"):
        rows = run.predict(head=head, relation="knows", top=5)

        scored = run.score([(head, "knows", row["tail"]) for row in rows])

        for column in ("score", "probability"):
            expected = [row[column] for row in rows]
            assert [row[column] for row in scored] == pytest.approx(expected, abs=1e-3)


def test_paths_run_through_another_graph(run):
    graph = [("cat", "knows", "dog"), ("red", "knows", "fish"), ("a", "knows", "big")]

    ranks = run.ranks(graph=graph, triples=[("dog", "knows", "cat")])

    assert (ranks[0]["head_rank"], ranks[0]["tail_rank"]) == (1, 1)


def test_an_update_adds_paths(run, tmp_path):
    updated = run.update([("newcomer", "knows", "e107")], tmp_path / "updated")

    assert updated.predict(head="e107", relation="knows")[0]["tail"] == "newcomer"


def test_minor_updates_keep_the_statistics_until_they_add_up(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr("jaxkg.runs.update.LARGE_GRAPH", 0)
    facts = [(f"new{n}", "knows", f"e{100 + n}") for n in range(12)]

    minor = run.update(facts[:6], tmp_path / "minor")
    major = minor.update(facts[6:], tmp_path / "major")

    assert minor.predict(head="e103", relation="knows")[0]["tail"] == "new3"
    assert minor.metrics["test"] == run.metrics["test"] | {"before_update": True}
    assert minor.rules() == run.rules() != major.rules()
    assert "before_update" not in major.metrics["test"]
    assert [r.last_update["stale_facts"] for r in (minor, major)] == [6, 0]


def test_known_facts_are_as_likely_as_held_out_ones(run, mirrored):
    known, held = (
        np.median([row["score"] for row in run.score(facts[:40])]) for facts in mirrored
    )

    assert known == pytest.approx(held, abs=2)


def test_the_first_stage_is_measured_beside_it(run):
    assert run.metrics["test"]["vectors"]["mrr"] < 0.2


@pytest.fixture(scope="module")
def rules(mirrored):
    """Split by jaxkg, which holds a fact out together with its mirror."""
    return jaxkg.train(mirrored[0], preset="rules", settings={"data.holdout": 0.2})


def test_mirrors_held_out_together_still_teach_that_mirrors_are_true(rules, mirrored):
    train, held = mirrored
    lacking = [fact for fact in held if fact[::-1] in train]

    best = rules.predict(queries=[(h, r, "?") for h, r, _ in lacking], top=8)

    assert set(lacking) <= {(row["head"], "knows", row["tail"]) for row in best}


def test_rules_and_reasons_give_counts_and_facts(rules, mirrored):
    (rule,) = rules.rules("knows", top=1)
    head, _, tail = mirrored[0][-1]
    support = sum(fact[::-1] in mirrored[0] for fact in mirrored[0])

    (row,) = rules.score([(head, "knows", tail)], evidence=True)

    assert (rule["rule"], rule["support"]) == ("X [knows] Y, if Y [knows] X", support)
    own = f"{tail} [knows] {head} (held for {support - 1} of "
    assert row["evidence_paths"][0].startswith(own)
    with pytest.raises(jaxkg.JaxkgError, match="no vectors"):
        rules.embed(head)


def test_a_known_fact_ranks_as_it_would_in_a_graph_without_it(rules):
    ranker, dataset = rules.answerer.ranker, rules.dataset
    counts = ranker.describer
    counts = dataclasses.replace(counts, mined=np.zeros_like(counts.mined))
    filter = Filter(dataset.graph)
    unmirrored = dataset.train[~dataset.graph.contains(*dataset.train.T[::-1])][:8]

    def rank(fact, facts):
        evidence = evidence_of(dataclasses.replace(dataset, train=facts), None)[0]
        own = dataclasses.replace(counts, evidence=evidence)
        return dataclasses.replace(ranker, describer=own).ranks(fact[None], filter).mean

    known = [rank(fact, dataset.train) for fact in unmirrored]
    absent = [rank(f, dataset.train[(dataset.train != f).any(1)]) for f in unmirrored]

    assert np.median(known) > 10
    assert np.median(known) == pytest.approx(np.median(absent), rel=0.3)


def test_rules_answer_for_new_entities_at_once(rules, tmp_path):
    updated = rules.update(
        [("newcomer", "knows", "e107"), ("e7", "is", "e8")], tmp_path / "r"
    )
    ranks = rules.ranks(
        graph=[("a", "knows", "b"), ("c", "knows", "d")], triples=[("b", "knows", "a")]
    )

    assert updated.predict(head="e107", relation="knows")[0]["tail"] == "newcomer"
    assert (ranks[0]["head_rank"], ranks[0]["tail_rank"]) == (1, 1)


@pytest.mark.parametrize("name", ["run", "rules"])
def test_ranks_are_the_places_in_the_best_answers(name, request):
    """Also for the answers beyond the pool, which the first stage orders."""
    answerer = request.getfixturevalue(name).answerer
    ranker, graph = answerer.ranker, answerer.dataset.graph
    count, filter = graph.entity_count, Filter(answerer.dataset.known_graph)
    scores, ids = ranker.top(np.array([[3, 0]]), count, filter)
    listed = ids[0][ids[0] >= 0]

    questions = np.stack([np.full_like(listed, 3), 0 * listed, listed], axis=1)
    ranks = dataclasses.replace(ranker, validated=None).ranks(questions, filter)

    assert len(listed) == count - filter.known.spans(3, 0)[1] > 150
    places = np.arange(1, len(listed) + 1)
    assert np.all((ranks.optimistic <= places) & (places <= ranks.pessimistic))
    assert np.mean(ranks.tied == 0) > 0.5
    np.testing.assert_allclose(ranker.score(questions[:20]), scores[0, :20], atol=1e-3)


def test_other_test_triples_change_no_score(mirrored, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxkg.families.reasoner.network._MOST_STEPS", 8)
    train, held = mirrored

    def scores(name, test):
        (folder := tmp_path / name).mkdir()
        for split, facts in {"train": train, "valid": held[:70], "test": test}.items():
            (folder / f"{split}.tsv").write_text("\n".join(map("\t".join, facts)))
        return [row["score"] for row in jaxkg.train(folder, preset="rules").score(held)]

    assert scores("many", held[70:]) == scores("few", held[70:71])


def test_a_printed_row_has_its_reasons_beneath_it(rules, mirrored):
    rows = rules.score(mirrored[0][-2:], evidence=True)

    lines = str(rows).splitlines()

    reasons = [*rows[0]["evidence_paths"], *rows[0]["evidence_peers"]]
    assert lines[3 : 3 + len(reasons)] == [f"  - {reason}" for reason in reasons] != []
    assert lines[3 + len(reasons)].startswith(rows[1]["head"])
