"""A keyed table comes back filled, and predictions leave as graphs."""

import csv
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyoxigraph as ox
import pytest

import jaxkg
from jaxkg.answers.distances import distance_odds
from jaxkg.errors import JaxkgError
from jaxkg.families.reasoner.counting import NEAR, Counter
from jaxkg.families.reasoner.sources import evidence_of
from jaxkg.results.graph_files import graph_writers
from jaxkg.results.rows import Rows

KINDS = ("kettle", "tent", "=cmd")
BLANK = (4, 9, 14)
TABLE = [["sku", "kind", "room", "offset", "remark"]] + [
    [f"P{n}", KINDS[n % 3] * (n not in BLANK), f"room {n % 3}", f"-{n % 3}.50", " @x"]
    for n in range(60)
]
TABLE[31][1] = "tent"  # P30 is like the kettles.


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    path.write_text("".join(",".join(row) + "\n" for row in TABLE))
    return jaxkg.train(path, path.parent / "run", settings={"data.key": "sku"})


def test_only_the_blanks_change(shop, command, tmp_path):
    status, _, notes = command(
        "predict", shop.path, "--fill", f"--out={tmp_path}/f.csv"
    )
    assert status == 0
    assert "Filled 3 blank cells" in notes
    header, *rows = read(tmp_path / "f.csv")
    assert header == ["sku", "kind", "kind_probability", "room", "offset", "remark"]
    chances = {n: float(cell) for n, row in enumerate(rows) if (cell := row.pop(2))}
    assert tuple(chances) == BLANK
    assert all(0.5 < chance <= 1 for chance in chances.values())
    expected = [list(row) for row in TABLE[1:]]
    expected[4][1], expected[9][1], expected[14][1] = "tent", "kettle", "'=cmd"
    assert rows == expected


def test_a_new_row_is_filled_after_an_update(shop, tmp_path):
    updated = shop.update([{"sku": "Q1", "room": "room 1"}], tmp_path / "new")
    last = updated.predict(fill=True)[-1]
    assert (last["sku"], last["kind"], last["offset"]) == ("Q1", "tent", "-1.5")


def test_the_audit_leads_with_the_wrong_cell(shop):
    first, second = shop.audit(top=2)
    assert (first["head"], first["tail"], first["suggestion"]) == (
        "P30",
        "tent",
        "kettle",
    )
    assert first["probability"] < second["probability"]


def test_a_number_is_doubted_for_its_distance():
    prices = np.arange(300.0)
    prices[[0, 1]] = 30, 290
    table = pd.DataFrame({"price": prices, "shop": "ours"})
    dataset = jaxkg.load_dataset(table, {"data.key": "row", "data.holdout": 0})
    scale, rows = dataset.schema.scales["price"], dataset.schema.tables[0].entities
    ranges = dataset.entities.ids(scale.labels())
    expected = np.zeros((len(dataset.entities), 1), int)
    expected[rows, 0] = ranges[np.searchsorted(scale.bounds, np.arange(300), "right")]
    priced = dataset.train[dataset.train[:, 1] == dataset.relations.id_of("price")]
    ranker = mock.Mock(
        top=lambda asked, *_: (0.0 * asked[:, :1], expected[asked[:, 0]])
    )
    facts = priced[np.argsort(priced[:, 0])][np.argsort(np.argsort(rows))]
    near, far, *right = distance_odds(
        mock.Mock(dataset=dataset, ranker=ranker), facts, scale
    )
    assert far < -5 < -1 < near < min(right)


def test_the_users_own_table_is_not_written_over(shop, command):
    path = shop.path.parent / "shop.csv"
    assert command("predict", shop.path, "--fill", f"--out={path}")[0] == 2
    assert read(path) == TABLE


def test_fill_says_what_it_needs(shop, run):
    with pytest.raises(JaxkgError, match=r"no table to fill.*--data\.key"):
        run.predict(fill=True)
    with pytest.raises(JaxkgError, match="no table 'shops' among shop"):
        shop.predict(fill=True, table="shops")
    with pytest.raises(JaxkgError, match="no query"):
        shop.predict("P4", fill=True)


def test_predictions_load_into_neo4j(shop, tmp_path):
    rows = shop.predict("P14", "kind", top=1)
    rows.save(tmp_path / "a.neo4j.csv")
    rows.save(tmp_path / "a.neo4j-nodes.csv")
    assert read(tmp_path / "a.neo4j.csv") == [
        [":START_ID", ":TYPE", ":END_ID", "probability:double"],
        ["P14", "kind", "=cmd", str(rows[0]["probability"])],
    ]
    assert read(tmp_path / "a.neo4j-nodes.csv") == [
        ["id:ID", "name", ":LABEL"],
        ["=cmd", "=cmd", "kind"],
        ["P14", "", "sku"],
    ]


def test_labels_become_iris(shop, tmp_path):
    shop.predict("P14", "kind", top=1).save(tmp_path / "a.nt")
    line = "<urn:jaxkg:P14> <urn:jaxkg:kind> <urn:jaxkg:%3Dcmd> .\n"
    assert (tmp_path / "a.nt").read_text() == line


@pytest.mark.parametrize("name", ["a.nt", "a.ttl"])
def test_rdf_terms_leave_as_they_came(tmp_path, name):
    source = tmp_path / "source.ttl"
    source.write_text(
        '@prefix x: <http://x.org/> . x:a x:p x:b, _:c, "say \\"hi\\"\\n"@en ;'
        " x:doors 2, 3, 4 ."
    )
    dataset = jaxkg.load_dataset(source, {"data.holdout": 0})
    sides = (dataset.entities, dataset.relations, dataset.entities)
    columns = [side.take(ids) for side, ids in zip(sides, dataset.train.T, strict=True)]
    table = pa.table(columns, names=["head", "relation", "tail"])
    Rows(table, writers=graph_writers(dataset)).save(tmp_path / name)
    assert set(ox.parse(path=tmp_path / name)) == set(ox.parse(path=source))


def test_a_hidden_number_is_no_evidence_for_itself(shop):
    """Not through its coarser ranges either: its counts are as if it were blank."""
    dataset = shop.answerer.dataset
    fact = dataset.train[dataset.train[:, 1] == dataset.relations.id_of("offset")][:1]
    blank = replace(dataset, train=dataset.train[(dataset.train != fact).any(axis=1)])
    describer = shop.answerer.ranker.describer
    nearness = []
    for data, hidden in ((dataset, fact[0, 2]), (blank, -1)):
        counter = Counter(evidence_of(data, None)[0], describer.rules, describer.mined)
        asked = np.array([[*fact[0, :2], hidden]], np.int32)
        nearness.append(counter.count(asked, fact[:, 2:].copy())[1][:, NEAR:])
    np.testing.assert_allclose(*nearness, rtol=1e-4)
