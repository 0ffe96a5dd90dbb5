"""The evaluation protocol, on graphs small enough to rank by eye."""

import numpy as np
import pytest

import jaxkg
from jaxkg.config.training import EvalSettings
from jaxkg.evaluation.evaluator import Evaluator
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.nn.tables import Candidates
from jaxkg.ranking.metrics import rank_metrics
from jaxkg.ranking.scan_ranker import ScanRanker
from jaxkg.reports.metrics import metrics_text
from tests import small_graph as cube

A, B, C, D = range(4)


@pytest.fixture(scope="module")
def measure():
    """Metrics of the test split, when every query gives these four scores."""
    names = list("abcd")
    family = Embeddings(cube.plain_settings(), cube.as_dataset(entities=names))
    encoded = family.init()()

    def metrics(scores, train=(), valid=(), test=(), **settings):
        dataset = cube.as_dataset(train, valid, test, names)
        fixed = Candidates(np.zeros((4, 16), np.float32), np.float32(scores))
        evaluator = Evaluator(dataset, EvalSettings(**settings))
        return evaluator.metrics(
            ScanRanker(encoded.replace(candidates=fixed)), dataset.test
        )

    return metrics


def test_a_head_is_not_filtered_from_a_tail_query(measure):
    metrics = measure([3, 1, 2, 0], train=[(A, 0, B)], test=[(B, 0, C)])
    assert (metrics["tail"]["mean_rank"], metrics["head"]["mean_rank"]) == (2, 3)


def test_every_split_is_filtered_and_listed(measure):
    scores, test = [1, 4, 3, 2], [(A, 0, D)]
    metrics = measure(scores, [(A, 0, B)], [(A, 0, C)], test)
    assert metrics["tail"]["mean_rank"] == 1
    assert metrics["filtered"] == ["train", "valid", "test"]
    assert measure(scores, [(A, 1, B)], test=test)["tail"]["mean_rank"] == 3


def test_ties_count_half_and_both_extremes_are_given(measure):
    metrics = measure([1, 1, 1, 1], [(A, 1, B)], test=[(A, 0, B)])
    extremes = [metrics[name]["mean_rank"] for name in ("optimistic", "pessimistic")]
    assert metrics["mean_rank"] == 2.5 and extremes == [1, 4]


@pytest.mark.parametrize(
    ("protocol", "rank"), [("standard", 2), ("inductive-paper", 1)]
)
def test_the_inductive_protocol_drops_the_querys_own_entity(measure, protocol, rank):
    metrics = measure([4, 3, 2, 1], [(C, 1, D)], test=[(A, 0, B)], protocol=protocol)
    assert (metrics["tail"]["mean_rank"], metrics["protocol"]) == (rank, protocol)


def test_unseen_entities_are_ranked_and_counted(measure):
    test = [(B, 0, A), (C, 0, A), (A, 1, C), (A, 1, D)]
    metrics = measure([4, 3, 2, 1], [(A, 0, B), (B, 0, C)], test=test)
    assert (metrics["count"], metrics["unseen"]["count"]) == (8, 2)
    assert metrics["unseen"]["tail"]["mean_rank"] == 3
    text = metrics_text({"test": metrics | {"before_refit": False}})
    assert "unseen entity" in text and "baseline" in text and "train, test" in text


def test_a_checkpoint_can_be_chosen_on_unseen_entities_alone():
    def sample(valid):
        dataset = cube.as_dataset([(A, 0, B), (B, 0, C)], valid, [], list("abcd"))
        return Evaluator(dataset, EvalSettings(select_on="unseen")).validation_sample

    assert sample([(A, 0, C), (D, 0, A), (C, 1, A)]).tolist() == [[D, 0, A]]
    with pytest.raises(jaxkg.JaxkgError, match="No validation triple has an unseen"):
        sample([(A, 0, C)])


def test_triples_that_training_gives_away_are_also_left_out(measure):
    mirrored = [(A, 0, B), (B, 0, A), (B, 0, C), (C, 0, B), (C, 0, D), (D, 0, C)]
    test = [(A, 0, D), (A, 1, C)]
    metrics = measure([4, 3, 2, 1], [*mirrored, (D, 0, A)], test=test)
    assert metrics["not_given_away"] == metrics["relations"]["up"]


def test_relations_add_up_to_the_total(measure):
    test = [(A, 0, B), (A, 0, B), (C, 0, D), (D, 2, A)]
    metrics = measure([4, 3, 2, 1], [(A, 1, B)], test=test)
    parts = metrics["relations"]
    assert {name: part["count"] for name, part in parts.items()} == {
        "right": 6,
        "up": 0,
        "back": 2,
    }
    for side in ("head", "tail"):
        weighted = (3 * parts["right"][side]["mrr"] + parts["back"][side]["mrr"]) / 4
        assert metrics[side]["mrr"] == pytest.approx(weighted)


@pytest.fixture(scope="module")
def rough_run(cube_folder):
    """Barely trained, so that its ranks differ from each other."""
    return cube.train_run(cube_folder, None, {"train.max_steps": 1})


def test_ranks_agree_with_predictions(rough_run):
    rows = rough_run.ranks()
    assert [tuple(row.values())[:3] for row in rows] == cube.as_labels(cube.TEST)
    known = set(cube.as_labels([*cube.TRAIN, *cube.VALID, *cube.TEST]))
    for row in list(rows)[:4]:
        true = row["head"], row["relation"], row["tail"]
        for side, other in [("head", "tail"), ("tail", "head")]:
            query = {other: row[other], "relation": row["relation"]}
            answers = rough_run.predict(**query, top=48, include_known=True)
            facts = [(a["head"], a["relation"], a["tail"]) for a in answers]
            ahead = [fact for fact in facts[: facts.index(true)] if fact not in known]
            # `predict` leaves out the query's own entity, which ranking keeps.
            assert row[f"{side}_rank"] - len(ahead) in (1, 2)
    ranks = [row[side] for row in rows for side in ("head_rank", "tail_rank")]
    assert rough_run.metrics["test"]["mean_rank"] == np.mean(ranks) > 4


def test_metrics_do_not_depend_on_the_batch_size(rough_run):
    measured = rough_run.evaluate("valid", settings={"eval.batch_size": 3})["valid"]
    assert measured == rough_run.metrics["valid"]


def test_reporting_on_one_relation(rough_run):
    only = rough_run.evaluate(settings={"eval.relations": "up"})["test"]
    expected = rough_run.metrics["test"]["relations"]["up"]
    assert only["mrr"] == pytest.approx(expected["mrr"])
    assert only["count"] == expected["count"] < rough_run.metrics["test"]["count"]


def test_triples_that_are_left_out_or_were_trained_on_are_counted(rough_run, capsys):
    facts = cube.as_labels(cube.TRAIN)
    up, back = (next(f for f in facts if f[1] == name) for name in ("up", "back"))
    only = {"eval.relations": "up"}
    assert rough_run.evaluate(triples=[up, back], settings=only)["test"]["count"] == 2
    said = capsys.readouterr().err
    assert "Ranking 1 of 2 triples" in said and "have a copy in training" in said
    with pytest.raises(jaxkg.JaxkgError, match="no triple here has such a relation"):
        rough_run.evaluate(triples=[back], settings=only)


def test_further_triples_join_the_filter(cube_run):
    false = [("g0m0", "up", f"g7m{member}") for member in range(2)]
    apart = [cube_run.ranks(triples=[triple])[0]["tail_rank"] for triple in false]
    together = [row["tail_rank"] for row in cube_run.ranks(triples=false)]
    assert sorted(together) == [min(apart), max(apart) - 1]


def test_another_graph_gives_the_candidates_and_the_filter(rough_run):
    graph = [("g0m0", "back", f"g7m{member}") for member in range(4)]
    rows = rough_run.ranks(
        graph=[*graph[:3], ("g7m3", "up", "g0m0")], triples=graph[3:]
    )
    assert rows[0]["tail_rank"] <= 2 and rows[0]["head_rank"] <= 5
    with pytest.raises(jaxkg.JaxkgError, match="has none for 'stranger'"):
        rough_run.evaluate(graph=[*graph, ("stranger", "up", "g0m0")], triples=graph)


def test_a_raw_rank_counts_the_known_answers_too(measure):
    splits = [(A, 0, B)], [(A, 0, C)], [(A, 0, D)]
    metrics = measure([1, 4, 3, 2], *splits, raw=True)
    assert (metrics["tail"]["mean_rank"], metrics["raw"]["tail"]["mean_rank"]) == (1, 3)


@pytest.mark.parametrize("count", [15, 200])
def test_the_interval_holds_the_true_mrr_19_times_in_20(count):
    ranks = np.random.default_rng(0).integers(1, 31, (1000, count))
    true = np.mean(1 / np.arange(1, 31))
    # Both of a triple's ranks are the same, so they count as one draw.
    low, high = np.transpose(
        [rank_metrics(np.stack([r, r]))["interval"] for r in ranks]
    )
    assert 0.93 < np.mean((low < true) & (true < high)) < 0.995


def test_folds_are_pooled_and_each_is_tested_on_facts_that_it_never_saw(cube_folder):
    run = cube.train_run(cube_folder, None, {"eval.folds": 3, "train.max_steps": 1})
    test = run.metrics["test"]
    assert test["count"] == 2 * len(run.dataset.known) and run.refitted
    assert len(set(test["folds"])) == 3
    assert test["mrr"] == pytest.approx(np.mean(test["folds"]), abs=0.005)
    assert "pools 3 folds" in metrics_text(run.metrics)
