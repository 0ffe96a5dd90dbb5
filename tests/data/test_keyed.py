"""Tables in which a row is an entity and a column a relation."""

import sqlite3
from contextlib import closing

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.loading import load_dataset
from jaxkg.data.updating import read_additions
from jaxkg.errors import JaxkgError

KINDS = ("kettle", "toaster", "tent")
HEADER = "sku,name,category,colour,maker,price,added,zip"


def row(n):
    kind, price = KINDS[n % 3], 10 ** (n % 3) * (10 + n)
    category = "" if n == 4 else kind
    colour, maker = ("white", "red")[n % 2], ("white", "Bolt", "Crane", "Dart")[n % 4]
    day = np.datetime64("2024-01-13") + 9 * n
    return (
        f"P{n},Model{n} {kind},{category},{colour},{maker},{price}.25,{day},0{n % 3}1"
    )


TABLE = "\n".join([HEADER, *map(row, range(60))]) + "\n"


def load(source, key="sku", **settings):
    keys = tuple(key.split(",")) if key else None
    return load_dataset(source, DataSettings(key=keys, holdout=0, **settings), seed=0)


def kinds(dataset):
    return {c.name: c.kind for table in dataset.schema.tables for c in table.columns}


def test_each_filled_cell_is_one_fact(write, facts_of):
    dataset = load(write("t.csv", TABLE))
    assert list(kinds(dataset).values()) == [
        *("key", "name", "category", "category"),
        *("category", "number", "date", "category"),
    ]
    facts = facts_of(dataset)
    assert len(facts) == 60 * 6 - 1
    assert {("P0", "category", "kettle"), ("P1", "zip", "zip:011")} <= set(facts)
    assert dataset.entities.id_of("Model7 toaster") == dataset.entities.id_of("P7")
    assert dataset.single_valued.all()
    assert "category  category, 3 values, 1 blank" in "\n".join(dataset.notes)


def test_equal_values_of_unrelated_columns_are_two_entities(write, facts_of):
    own = {r: t for h, r, t in facts_of(load(write("t.csv", TABLE))) if h == "P0"}
    assert (own["colour"], own["maker"]) == ("colour:white", "maker:white")


def test_a_flag_overrides_a_kind(write):
    path = write("t.csv", TABLE)
    dataset = load(path, kinds=("zip:number", "maker:ignore"))
    assert "zip" in dataset.schema.scales
    assert "maker" not in dataset.relations.labels.to_pylist()
    with pytest.raises(JaxkgError, match="Did you mean 'number'"):
        load(path, kinds=("zip:numbr",))
    with pytest.raises(JaxkgError, match=r"no column 'skus'.*Did you mean 'sku'"):
        load(path, key="skus")


def test_a_table_without_a_key_is_told_about_the_flag(write):
    with pytest.raises(JaxkgError, match=r"--data\.key=sku"):
        load(write("t.csv", TABLE), key=None)


def test_other_spellings_give_the_same_dataset(write, tmp_path):
    clean = load(path := write("t.csv", TABLE)).fingerprint()
    frame = pd.read_csv(path, dtype={"zip": str}, parse_dates=["added"])
    assert load(frame).fingerprint() == clean
    marks = str.maketrans(",.", ".,")
    german = frame.assign(price=[f"{p:,.2f} €".translate(marks) for p in frame.price])
    german.to_csv(path, sep=";", index=False, date_format="%d.%m.%Y", na_rep="n/a")
    assert load(path).fingerprint() == clean
    american = frame.assign(price=[f"${p:,.2f}" for p in frame.price])
    american.to_csv(path, index=False, date_format="%b %d, %Y")
    assert load(path).fingerprint() == clean


@pytest.mark.parametrize(
    "text",
    [
        TABLE + "Total,,,,,98765,,\n",
        f"```csv\n{TABLE}```\n",
        TABLE.replace(",red,", ",RED,", 1).replace(",red,", ",\uff52ed ,", 1),
    ],
    ids=["totals", "fence", "case"],
)
def test_what_people_add_changes_nothing(write, text):
    clean = load(write("t.csv", TABLE)).fingerprint()
    assert load(write("t.csv", text)).fingerprint() == clean


def test_evidence_is_made_from_words_and_training_facts_alone(write):
    settings = DataSettings(key=("sku",), holdout=0.4)
    dataset = load_dataset(write("t.csv", TABLE), settings, seed=0)
    edges, entities, relations, restates = dataset.evidence
    assert edges[:, 1].min() == len(dataset.relations)
    assert edges[:, 2].min() >= len(dataset.entities)
    worded = edges[edges[:, 1] == relations.id_of("has word")]
    pairs = zip(entities.take(worded[:, 0]), entities.take(worded[:, 2]), strict=True)
    values = {(kind, kind) for kind in KINDS}
    values |= {("colour:white", "white"), ("maker:white", "white")}
    assert set(pairs) == {(f"P{n}", KINDS[n % 3]) for n in range(60)} | values
    price, about = relations.id_of("price"), relations.id_of("price is about")
    assert restates[about] == price
    priced = dataset.train[dataset.train[:, 1] == price, 0]
    assert set(edges[edges[:, 1] == about, 0]) == set(priced)
    assert len(priced) < 60


def test_a_stored_dataset_keeps_its_table(write, tmp_path):
    dataset = load(write("t.csv", TABLE))
    dataset.save(tmp_path)
    again = Dataset.load(tmp_path)
    assert again.fingerprint() == dataset.fingerprint()
    assert np.array_equal(again.evidence.triples, dataset.evidence.triples)
    assert again.schema.tables[0].cells()[5][1].as_py() == "110.25"


SHOP = {
    "makers": [("id", "country"), *((n, ("UK", "PL")[n % 2]) for n in (1, 2, 3))],
    "parts": [
        ("id", "maker_id", "stock"),
        *((n, n % 3 + 1, n % 2 + 1) for n in range(1, 7)),
    ],
}


def shop_folder(folder):
    for name, rows in SHOP.items():
        lines = (",".join(map(str, row)) + "\n" for row in rows)
        (folder / f"{name}.csv").write_text("".join(lines))
    return load(folder, key="id")


def shop_workbook(folder):
    book = openpyxl.Workbook()
    for name, rows in SHOP.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "shop.xlsx")
    return load(folder / "shop.xlsx", key="id")


def shop_database(folder):
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute("create table makers (id primary key, country)")
        database.execute(
            "create table parts (id primary key, maker_id references makers, stock)"
        )
        database.executemany("insert into makers values (?, ?)", SHOP["makers"][1:])
        database.executemany("insert into parts values (?, ?, ?)", SHOP["parts"][1:])
    return load(folder / "shop.db", key=None)


@pytest.mark.parametrize("shop", [shop_folder, shop_workbook, shop_database])
def test_tables_join_through_their_keys(shop, tmp_path, facts_of):
    expected = {(f"makers:{n}", "country", place) for n, place in SHOP["makers"][1:]}
    for part, maker, stock in SHOP["parts"][1:]:
        expected.add((f"parts:{part}", "maker_id", f"makers:{maker}"))
        expected.add((f"parts:{part}", "stock", f"stock:{stock}"))
    assert set(facts_of(shop(tmp_path))) == expected


def test_an_update_adds_rows_and_replaces_changed_cells(write, facts_of):
    old = load(write("t.csv", TABLE))
    rows = "Price,SKU,colour\n11.5,P99,red\n,P0,red\n"
    added = read_additions(write("new.csv", rows), old, DataSettings(), {})
    kept = added.widened(old)
    assert set(facts_of(old)) - set(facts_of(kept)) == {
        ("P0", "colour", "colour:white")
    }
    cheapest = next(t for h, r, t in facts_of(old) if (h, r) == ("P0", "price"))
    new = added.facts["train"]
    assert set(facts_of(Dataset(kept.entities, kept.relations, new, new, new))) == {
        ("P0", "colour", "red"),
        ("P99", "colour", "red"),
        ("P99", "price", cheapest),
    }
    keys, _, _, colours, _, prices, *_ = kept.schema.tables[0].cells()
    assert (colours[0].as_py(), prices[0].as_py()) == ("red", "10.25")
    assert keys[-1].as_py() == "P99"
