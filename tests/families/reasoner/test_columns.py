"""A column's estimates, against a ridge regression that is refitted for each row."""

import numpy as np
import pandas as pd
import pytest

from jaxkg import load_dataset
from jaxkg.families.reasoner.columns import CONSTANT, RANGE_PENALTY, TREND, Columns


@pytest.mark.parametrize("column", ["kind", "size", "rare"])
def test_a_cell_is_estimated_without_its_own_row(column):
    random = np.random.default_rng(0)
    kinds = random.integers(3, size=40)
    table = pd.DataFrame({"kind": np.array(["cup", "pan", "jar"])[kinds]})
    table["size"] = kinds + random.random(40)
    table["rare"] = np.where(np.arange(40) % 2, "", random.choice(["x", "y"], 40))
    dataset = load_dataset(table, {"data.key": "row", "data.holdout": 0})
    relation, evidence = dataset.relations.id_of(column), dataset.evidence

    rows = np.unique(dataset.train[dataset.train[:, 1] == relation, 0])
    edges = np.vstack([dataset.train, evidence.triples])
    edges = edges[np.isin(edges[:, 0], rows)]
    traits, places = np.unique(edges[:, 1:], axis=0, return_inverse=True)
    has = np.zeros((len(rows), len(traits)))
    has[np.searchsorted(rows, edges[:, 0]), places] = 1
    own = traits[:, 0] == relation
    others = ~own & (evidence.restates[traits[:, 0]] != relation)
    ranges = np.searchsorted(
        dataset.schema.scales["size"].bounds, table["size"], "right"
    )
    trend = pd.Series(ranges, dataset.schema.tables[0].entities).rank()[rows]
    trend = TREND * ((trend - 0.5) / 40 - 0.5) * (column != "size")
    given = np.column_stack([has[:, others], trend, np.full(len(rows), CONSTANT)])
    is_range = ["size" in label for label in evidence.relations.take(traits[others, 0])]
    penalty = np.diag(np.where([*is_range, True, False], RANGE_PENALTY, 1))
    penalty *= len(edges) / len(rows) + 2

    columns = Columns(dataset)
    for place, row in enumerate(rows):
        x, y = np.delete(given, place, 0), np.delete(has[:, own], place, 0)
        expected = given[place] @ np.linalg.solve(x.T @ x + penalty, x.T @ y)
        facts = np.insert(traits[own], 0, row, axis=1)
        np.testing.assert_allclose(columns.shares(facts), expected, atol=1e-5)
