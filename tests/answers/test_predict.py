import itertools
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import jaxkg
from jaxkg import JaxkgError
from jaxkg.answers import missing, queries
from tests.answers.world import (
    DISEASES,
    DRUGS,
    FACTS,
    GENES,
    MISSING,
    RELATIONS,
    complex_logits,
    triples,
    write,
)

TAILS = {"treats": DISEASES, "binds": [*GENES, "007"], "resembles": DRUGS}


def test_both_sides_match_the_equation_and_leave_out_known_facts(run):
    logits, ids = complex_logits(run), run.dataset.entities.id_of
    treats, count = run.dataset.relations.id_of("treats"), len(run.dataset.relations)
    tails = {
        ("drug10", "treats", t): logits[treats, ids("drug10"), ids(t)] for t in DISEASES
    }
    heads = {
        (h, "treats", "disease21"): logits[treats + count, ids("disease21"), ids(h)]
        for h in DRUGS
    }
    for scores, query in ((tails, {"head": "drug10"}), (heads, {"tail": "disease21"})):
        expected = sorted(set(scores) - set(FACTS), key=scores.get, reverse=True)[:10]
        rows = run.predict(relation="treats", **query)
        assert triples(rows) == expected
        np.testing.assert_allclose(
            [row["score"] for row in rows], [scores[t] for t in expected], atol=1e-4
        )


def test_types_restrict_answers_and_their_metrics_stand_beside_the_others(run, command):
    rows = run.predict("drug00", "treats", top=1000, include_known=True)
    assert sorted(row["tail"] for row in rows) == DISEASES
    assert [row["known"] for row in rows] == [t in FACTS for t in triples(rows)]

    logits, labels = complex_logits(run), run.dataset.entities.labels.to_pylist()
    ranks = []
    for h, r, t in run.dataset.test:
        relation = run.dataset.relations.take([r])[0]
        rivals = [
            labels.index(tail)
            for tail in TAILS.get(relation, TAILS["binds"])
            if (labels[h], relation, tail) not in FACTS
        ]
        ranks.append(1 + np.sum(logits[r, h, rivals] > logits[r, h, t]))
    typed = run.metrics["test"]["type_restricted"]
    assert typed["tail"]["mean_rank"] == pytest.approx(np.mean(ranks))
    assert typed["mrr"] >= run.metrics["test"]["mrr"]
    assert "among the allowed types" in command("evaluate", run.path)[1]


def test_an_entity_answers_its_own_query_only_where_the_relation_has_loops(refitted):
    def tails(relation):
        return {row["tail"] for row in refitted.predict("gene11", relation, top=1000)}

    assert "gene11" in tails("=regulates")
    assert tails("=regulates") - tails("binds") == {"gene11"}
    assert "type_restricted" not in refitted.metrics["test"]


def test_a_triple_has_one_probability_in_every_command(run):
    head, relation, tail = fact = MISSING[0]
    (scored,) = run.score([fact])
    routes = [
        run.predict(head, relation),
        run.predict(head, None, tail),
        run.predict(head, relation, candidates=[tail]),
        run.predict(queries=[(head, relation, "?")]),
        run.predict(relation=relation, top=50),
        run.predict(head, top=50),
        run.predict(relation=relation, tail=tail),
    ]
    rows = [rows[triples(rows).index(fact)] for rows in routes]
    for row in rows:
        assert row["probability"] == pytest.approx(scored["probability"], abs=1e-5)
    for row in rows[:-1]:
        assert row["score"] == pytest.approx(scored["score"], abs=1e-4)


@pytest.mark.parametrize("is_large", [False, True])
def test_the_likeliest_missing_facts_equal_a_search_of_every_triple(
    run, monkeypatch, is_large
):
    if is_large:
        monkeypatch.setattr(missing, "CHEAP", 0)
    genes = TAILS["binds"]
    every = [(h, r, t) for h in DRUGS for r in RELATIONS for t in TAILS[r] if h != t]
    every += itertools.product(genes, ["=regulates"], genes)
    scored = run.score([triple for triple in every if triple not in FACTS])
    ranked = triples(sorted(scored, key=lambda row: -row["probability"]))

    assert triples(run.predict(top=12)) == ranked[:12]
    assert len(set(ranked[:12]) & set(MISSING)) >= 9
    binds = [triple for triple in ranked if triple[1] == "binds"]
    assert triples(run.predict(relation="binds")) == binds[:10]
    listed = run.predict(relation="binds", candidates=["gene22", "GENE30"])
    assert triples(listed) == [t for t in binds if t[2] in ("gene22", "gene30")][:10]


def test_a_search_that_is_cut_short_says_so(run, monkeypatch, capsys):
    for name, most in (("CHEAP", 0), ("MOST_ON_CPU", 61), ("MOST_ELSEWHERE", 61)):
        monkeypatch.setattr(missing, name, most)
    assert len(run.predict()) == 10
    assert re.search(r"the 1 queries .* reach \d\d?% of", capsys.readouterr().err)


def test_names_stand_beside_ids_and_can_be_asked_by(run):
    rows = run.predict("DRUG10", "treats")
    assert rows == run.predict("drug10", "treats")
    assert all(row["tail_name"] == row["tail"].upper() for row in rows)
    with pytest.raises(JaxkgError, match="belongs to 2 ids: 'gene10', 'gene11'"):
        run.predict(relation="binds", tail="twin")
    with pytest.raises(JaxkgError, match=r"row 2: The entity name 'twin' belongs"):
        run.score([FACTS[0], ("drug00", "binds", "twin")])


def test_queries_stream_in_order_and_equal_single_ones(
    run, tmp_path, monkeypatch, command
):
    monkeypatch.setattr(queries, "ROWS_AT_ONCE", 10)
    asked = [
        ("drug01", "treats", "?"),
        ("drug01", "?", "gene33"),
        ("?", "binds", "007"),
    ]
    file = write(tmp_path / "q.csv", [("Subject", "Predicate", "Object"), *asked], ",")
    singles = [run.predict(*(None if x == "?" else x for x in q)) for q in asked]

    assert len(list(run.predict(queries=file).tables())) == 3
    out = tmp_path / "out.tsv"
    _, rows, notes = command(
        "predict", run.path, f"--queries={file}", f"--out={out}", "--json"
    )
    assert triples(rows) == [triple for part in singles for triple in triples(part)]
    assert [(row["query"], row["rank"]) for row in rows] == [
        (query, rank + 1)
        for query, part in enumerate(singles, 1)
        for rank in range(len(part))
    ]
    assert triples(pd.read_csv(out, sep="\t", dtype=str).to_dict("records")) == triples(
        rows
    )
    assert command("predict", run.path, f"--queries={file}")[1] == out.read_text()
    assert "10% of the true facts are missing" in notes


def test_a_query_with_an_unknown_label_can_be_kept_and_marked(run):
    asked = [("?", "treats", "flu"), ("drug01", "treats", "?")]
    rows = run.predict(queries=asked, keep_unknown=True)
    assert [row["unknown"] for row in rows] == [True] + [False] * 10
    assert (triples(rows)[0], rows[0]["score"]) == (asked[0], None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"head": "drug0O", "relation": "treats"}, "Unknown entity 'drug0O'. Did you"),
        ({"relation": "treat"}, "Did you mean 'treats'"),
        ({"head": "drug00", "relation": "binds", "tail": "007"}, "jaxkg score"),
        ({"head": "drug00", "head_text": "a drug"}, "not both"),
        ({"head": "drug00", "queries": [("?", "binds", "007")]}, "not both"),
        (
            {"head": "drug00", "tail": "007", "candidates": ["007"]},
            "asks for a relation",
        ),
        ({"relation": "binds", "candidates": ["gene99"]}, "Unknown entity 'gene99'"),
        ({"queries": [("?", "binds", "007"), ("?", "binds", "?")]}, "row 2: .* has 2"),
        ({"queries": [FACTS[0]]}, "row 1: .* jaxkg score"),
        ({"top": 0}, "at least 1"),
        ({"head_text": "a new drug", "relation": "treats"}, "--preset=text"),
    ],
)
def test_a_mistaken_request_gets_its_cause(run, arguments, message):
    with pytest.raises(JaxkgError, match=message):
        run.predict(**arguments)


def test_no_answer_left_is_said_and_is_valid_json(run, command, tmp_path):
    head, relation, tail = FACTS[0]
    listed = write(tmp_path / "candidates.txt", [[tail]])
    flags = f"--head={head}", f"--relation={relation}", f"--candidates={listed}"
    status, rows, notes = command("predict", run.path, *flags, "--json")
    assert (status, rows) == (0, [])
    assert "No answer is left" in notes


def test_evidence_consists_of_training_facts(run):
    names = run.dataset.entities.names.to_pylist()
    links = run.dataset.relations.labels.to_pylist()
    trained = {(names[h], links[r], names[t]) for h, r, t in run.dataset.train}

    def facts(path):
        words = path.split(" ")
        for start, arrow, end in zip(
            words[:-2:2], words[1::2], words[2::2], strict=True
        ):
            link = arrow.strip("<-[]>")
            yield (start, link, end) if arrow.endswith(">") else (end, link, start)

    rows = run.score(MISSING[:8], evidence=True)
    assert "not the model's reasoning" in repr(rows)
    for row in rows:
        ends = row["head_name"], row["tail_name"]
        assert row["evidence_paths"] and row["evidence_peers"]
        for path in row["evidence_paths"]:
            assert set(facts(path)) <= trained
            assert (path.split()[0], path.split()[-1]) == ends
        for peer in row["evidence_peers"]:
            has, shared = peer.split(", and like ")
            (fact,), like, step = facts(has), *shared.split(" ", 1)
            assert like in ends and fact[1] == row["relation"]
            assert {fact, *facts(shared), *facts(f"{has.split()[0]} {step}")} <= trained
    (apart,) = run.score([("drug10", "treats", "disease20")], evidence=True)
    assert apart["evidence_paths"] == apart["evidence_peers"] == []


def test_similar_entities_are_the_nearest_by_cosine(run, command):
    labels = run.dataset.entities.labels.to_pylist()
    vectors = run.embed(labels)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors[labels.index("drug21")]
    order = np.argsort(-cosines)[1:]
    _, rows, _ = command("similar", run.path, "--entity=DRUG21", "--top=999", "--json")
    assert [row["entity"] for row in rows[:10]] == [labels[i] for i in order[:10]]
    np.testing.assert_allclose(
        [r["similarity"] for r in rows], cosines[order], atol=1e-5
    )


def test_a_moved_run_answers_alike_in_a_new_process_without_pandas(run, tmp_path):
    run.save(tmp_path / "moved")
    script = (
        "import json, sys, jaxkg; sys.argv.append('--not-a-flag');"
        "rows = jaxkg.load(sys.argv[1]).predict('drug10', 'treats'); str(rows);"
        "print(json.dumps([list(rows), 'pandas' in sys.modules]))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "moved"]
    )
    assert json.loads(printed) == [list(run.predict("drug10", "treats")), False]


def test_a_damaged_calibration_is_named(run, tmp_path):
    run.save(tmp_path / "copy")
    (tmp_path / "copy" / "calibration.json").write_text('{"means": [1]}')
    with pytest.raises(JaxkgError, match=r"calibration\.json is damaged"):
        jaxkg.load(tmp_path / "copy").predict()
