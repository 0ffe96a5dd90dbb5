import dataclasses

import numpy as np
import pytest

import jaxkg
from jaxkg import JaxkgError
from tests.answers.world import triples

PHRASE = "the big red fish"


def test_a_new_phrase_is_a_query_and_a_candidate_and_is_marked(text_run):
    rows = text_run.predict(head_text=PHRASE, relation="treats")
    assert rows == text_run.predict(PHRASE, "treats")
    assert {(r["head"], r["new_head"], r["new_tail"]) for r in rows} == {
        (PHRASE, True, False)
    }
    assert text_run.score(triples(rows)[:1])[0]["score"] == pytest.approx(
        rows[0]["score"]
    )

    listed = text_run.predict("drug00", "treats", candidates=[PHRASE, "gene00"])
    assert {r["tail"]: r["new_tail"] for r in listed} == {PHRASE: True, "gene00": False}


def test_one_querys_phrase_does_not_answer_another(text_run):
    asked = [(PHRASE, "treats", "?"), ("drug00", "treats", "?")]
    rows = text_run.predict(queries=asked, top=1000)
    assert PHRASE not in {row["tail"] for row in rows}


def test_known_labels_and_a_new_string_embed_together(text_run):
    vectors = text_run.embed(["drug00", PHRASE, "007"])
    assert vectors.shape == (3, 8)
    np.testing.assert_allclose(
        vectors[::2], text_run.embed(["drug00", "007"]), atol=1e-5
    )

    best = text_run.similar(text=PHRASE)[0]
    other = text_run.embed(best["entity"])[0]
    cosine = vectors[1] @ other / np.linalg.norm(vectors[1]) / np.linalg.norm(other)
    assert best["new_query"] and best["entity"] != PHRASE
    assert best["similarity"] == pytest.approx(cosine, abs=1e-5)


def test_where_labels_are_ids_an_unknown_one_is_an_error_unless_called_text(text_run):
    run = jaxkg.load(text_run.path)
    entities = dataclasses.replace(
        run.dataset.entities, names=run.dataset.entities.labels
    )
    family = run.answerer.family
    dataset = dataclasses.replace(family.dataset, entities=entities)
    family = dataclasses.replace(family, dataset=dataset)
    run.answerer = dataclasses.replace(text_run.answerer, family=family)

    with pytest.raises(JaxkgError, match=r"Unknown entity .* --new_text"):
        run.predict(PHRASE, "treats")
    assert run.predict(head_text=PHRASE, relation="treats")[0]["new_head"]
    assert run.score([(PHRASE, "treats", "007")], new_text=True)[0]["new_head"]


def test_an_empty_phrase_or_an_unknown_relation_is_refused(text_run):
    with pytest.raises(JaxkgError, match="phrase is empty"):
        text_run.similar(text=" ")
    with pytest.raises(JaxkgError, match="row 1: Unknown relation 'cures'"):
        text_run.score([("drug00", "cures", "007")])
