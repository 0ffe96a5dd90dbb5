"""Suspected errors, duplicates, and the pages that show them."""

import numpy as np
import pytest

import jaxkg
from jaxkg.answers.duplicates import duplicates
from tests.answers.world import DRUGS, FACTS, is_true, triples
from tests.reports.test_page import Parsed

PLANTED = [
    ("drug01", "treats", "disease32"),
    ("drug13", "binds", "gene24"),
    ("drug22", "treats", "disease01"),
]


@pytest.fixture(scope="module")
def planted():
    settings = {"eval.relations": "treats"}
    return jaxkg.train(FACTS[:-2] + PLANTED, preset="rules", settings=settings)


def test_planted_errors_lead_the_audit_each_with_a_true_value_instead(planted, command):
    _, rows, _ = command("audit", planted.path, "--top=8", "--json")

    assert set(triples(rows[:3])) == set(PLANTED)
    chances = [row["probability"] for row in rows]
    assert chances == sorted(chances) and chances[2] < chances[3]
    mended = [row | {row["replaces"]: row["suggestion"]} for row in rows[:3]]
    suggested = [fact for fact in triples(mended) if None not in fact[::2]]
    assert any(is_true(*fact) for fact in suggested)
    assert all(row["reason"] for row in rows)
    assert triples(planted.audit("binds", top=1)) == PLANTED[1:2]


def test_one_small_relation_gets_enough_held_out_and_its_whole_list(planted):
    facts = sum(fact[1] == "treats" for fact in FACTS + PLANTED)
    test = planted.metrics["test"]
    assert test["count"] // 2 == pytest.approx(0.15 * facts, abs=1)
    assert test["raw"]["mrr"] < test["mrr"]
    own = test["lists"]["treats"]
    assert own["pairs"] == len(DRUGS) * 16 - facts + own["true"]
    assert own["auroc"] > 0.9 > own["baseline"]["auroc"]
    assert own["average_precision"] > 3 * own["baseline"]["average_precision"]


def test_the_report_leads_with_what_was_found_for_the_asked_relation(planted):
    texts = Parsed(jaxkg.report(planted).html).texts

    titles = ("Likeliest missing facts", "Suspected errors", "Strongest rules")
    places = [texts.index(f"{title}: treats") for title in titles]
    assert places == sorted(places) and places[-1] < texts.index("Accuracy")
    assert any("held for" in text for text in texts[places[0] : places[1]])


def test_a_list_alone_is_an_inert_page_with_reasons(run, tmp_path, command):
    out = tmp_path / "top.html"
    command("predict", run.path, "--tail=007", "--relation=binds", f"--out={out}")

    page = Parsed(out.read_text("utf-8"))
    assert page.tags.count("tr") == 11 and "script" not in page.tags
    assert {"<script>", "evidence_paths"} <= set(page.texts)


@pytest.mark.parametrize("is_named", [True, False])
def test_near_copies_are_found_among_rows_that_share_only_common_values(is_named):
    rng = np.random.default_rng(0)
    cells = rng.integers(12, size=(1020, 10))
    cells[1000:, 1:] = cells[:20, 1:]
    words = ["".join(word) for word in rng.choice(list("abcdefghij"), (1000, 8))]
    names = [*words, *(f"{word.upper()}." for word in words[:20])]
    labels = names if is_named else [f"Q{row}" for row in range(1020)]
    facts = [
        (labels[row], f"c{column}", f"v{column}-{value}")
        for (row, column), value in np.ndenumerate(cells)
    ]

    rows = duplicates(jaxkg.load_dataset(facts), 20)

    found = {frozenset([row["entity"], row["other"]]) for row in rows}
    assert found == set(map(frozenset, zip(labels, labels[1000:], strict=False)))
