"""Each route gives the command's rows, and refuses the rest with a cause."""

import json
import re

import jax
import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from jaxkg.cli import main
from jaxkg.server import schema
from tests.answers.world import FACTS, triples, write
from tests.server.conftest import MARKUP, Client

QUERY = {"head": "drug00", "relation": "treats"}


@pytest.fixture
def printed(run, monkeypatch, capsys):
    monkeypatch.setattr("jaxkg.load", lambda path: run)

    def command(name, *files, **options):
        flags = [f"--{flag}={value}" for flag, value in options.items()]
        assert main.run([name, str(run.path), *files, *flags, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return command


@pytest.mark.parametrize(
    ("route", "options"),
    [
        ("predict", QUERY),
        ("predict", {"tail": "GENE00", "relation": "binds", "top": 3}),
        ("predict", {"head": "drug00", "tail": "gene10", "include_known": True}),
        ("predict", QUERY | {"evidence": True, "missing_share": 0.3, "top": 100}),
        ("predict", {"head": MARKUP}),
        ("predict", {"relation": "treats", "top": 5}),
        ("similar", {"entity": "007", "top": 4}),
        ("similar", {}),
        ("rules", {"relation": "treats", "top": 3}),
        ("audit", {"relation": "binds"}),
    ],
)
def test_the_rows_are_the_commands(client, printed, route, options):
    assert client.rows(route, **options) == printed(route, **options) != []


def test_lists_stand_for_the_commands_files(client, printed, tmp_path):
    for rows in (FACTS[:3], [*FACTS[-20:], ("nobody", "binds", "007")]):
        file = write(tmp_path / "triples.tsv", rows)
        expected = printed("score", file, keep_unknown=True)
        assert client.rows("score", rows, keep_unknown=True) == expected
    queries = [("drug00", "treats", "?"), ("?", "binds", "gene10")]
    file = write(tmp_path / "queries.tsv", queries)
    assert client.rows("predict", queries) == printed("predict", queries=file)
    listed = ["disease10", "disease20"]
    rows = client.rows("predict", **QUERY, candidates=listed)
    assert sorted(row["tail"] for row in rows) == listed


def test_no_query_compiles(client):
    events = []

    def listen(event, seconds, **details):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    for top in (1, 7, 17, 33, 999):
        client.rows("predict", head="drug11", relation="resembles", top=top)
        client.rows("predict", tail="gene12", top=top)
        client.rows("similar", entity="drug11", top=top)
        client.rows("score", FACTS[:top])
    client.rows("reasons", head="drug00", relation="treats", tail="disease00")
    jax.monitoring.unregister_event_duration_listener(listen)
    assert [event for event in events if "compile" in event] == []


def test_a_search_ignores_case_accents_and_order_and_puts_whole_matches_first(client):
    def found(words, **options):
        return [row["entity"] for row in client.rows("entities", q=words, **options)]

    assert found("ZOE img") == [MARKUP]
    assert sorted(found("twin")) == ["gene10", "gene11"]
    assert found("00", top=1) == ["007"] and len(found("00")) == 4
    assert found(".*") == []
    counts = [row["facts"] for row in client.rows("entities", top=1000)]
    assert counts == sorted(counts, reverse=True) and len(counts) == 62


def test_an_entitys_facts_come_once_each_and_in_pages(client, run):
    expected = {fact for fact in FACTS if "gene00" in fact}
    expected |= {(MARKUP, r, t) for h, r, t in expected if h == "drug00"}
    pages = [client.rows("facts", entity="GENE00", top=5, skip=n) for n in (0, 5, 10)]
    assert sorted(triples(row for page in pages for row in page)) == sorted(expected)
    relations = {row["relation"]: row["facts"] for row in client.rows("relations")}
    assert relations["=regulates"] == 2
    assert sum(relations.values()) == client.rows("run")["facts"]


def test_a_reason_is_grounded_in_known_facts(client):
    (best,) = client.rows("predict", relation="treats", top=1)
    asked = {role: best[role] for role in ("head", "relation", "tail")}
    facts = [row for why in client.rows("reasons", **asked) for row in why["facts"]]
    assert facts and all(row["known"] for row in client.rows("score", triples(facts)))
    assert all("tail_name" in fact for fact in facts)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("predict?head=drug0O&relation=treats", None, 400, "Did you mean"),
        ("predict?top=1001", None, 422, "top: .* 1000"),
        (f"similar?text={'a' * 1001}", None, 422, "text: .* 1000 characters"),
        ("similar?text=a", None, 400, "preset=text"),
        ("classify?entity=007", None, 400, "knows no classes"),
        ("predict?queries=facts.tsv", None, 422, "no option 'queries'"),
        ("predict?out=facts.tsv", None, 422, "no option 'out'"),
        ("score", '"facts.tsv"', 422, "JSON list"),
        ("score", "[[", 422, "JSON list"),
        ("score", '[["a", "b", "c"], ["a", "b"]]', 422, "Row 2"),
        ("score", '[["head", "relation", "tail"]]', 400, "Unknown entity 'head'"),
        ("score", json.dumps([list("abc")] * 10_001), 422, "at most 10000"),
        ("predict?top=1000", json.dumps([list("ab?")] * 101), 400, "limit is 100,000"),
        ("score", " " * (schema.MOST_BYTES + 1), 413, "1,048,576 bytes"),
        ("score", iter([b" " * 2**19] * 3), 413, "1,048,576 bytes"),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str | int) else "",
)
def test_a_refusal_names_its_cause(client, path, body, status, cause):
    response = client.request("POST" if body else "GET", f"/api/{path}", data=body)
    assert response.status_code == status
    assert re.search(cause, response.json()["detail"])


def test_a_candidate_is_a_label_and_never_a_path(client, tmp_path):
    file = write(tmp_path / "candidates.tsv", [("disease10",)])
    response = client.get("/api/predict", params=QUERY | {"candidates": file})
    assert response.status_code == 400 and "Unknown entity" in response.text


def test_requests_drawn_from_the_schema_get_rows_that_fit_it_or_a_4xx(server):
    client = Client(server.url)
    document = client.get("/openapi.json").json()
    routes = [
        (path, method, route)
        for path, methods in document["paths"].items()
        for method, route in methods.items()
    ]
    assert len(routes) > 12
    entities = st.sampled_from(["drug00", "GENE00", "twin", "007", MARKUP, "?", " "])
    relations = st.sampled_from(["treats", "=regulates", "?"])
    facts = st.lists(st.tuples(entities, relations, entities), max_size=10)
    real = dict.fromkeys(["head", "tail", "entity", "q"], entities)
    real |= {"relation": relations, "candidates": st.lists(entities, max_size=3)}

    def json_of(part):
        return part["content"]["application/json"]["schema"]

    def requests_to(path, method, route):
        options = {True: {}, False: {}}
        for option in route.get("parameters", []):
            drawn = from_schema(option["schema"])
            known = real.get(option["name"], drawn)
            options[option["required"]][option["name"]] = st.one_of(known, drawn)
        body = route.get("requestBody")
        return st.tuples(
            st.just((path, method, route)),
            st.fixed_dictionaries(options[True], optional=options[False]),
            facts | from_schema(json_of(body)) if body else st.none(),
        )

    @settings(
        max_examples=150,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([requests_to(*route) for route in routes]))
    def check(request):
        (path, method, route), options, body = request
        response = client.request(method, path, params=options, json=body)
        assert response.status_code in (200, 400, 422), response.text
        promised = route["responses"]["200" if response.ok else "4XX"]
        promised = json_of(promised) | {"components": document["components"]}
        jsonschema.Draft202012Validator(promised).validate(response.json())

    with client:
        check()
