"""What a row's other cells, taken together, say about one of its cells.

Rules and peers weigh one cell at a time, and so count the same evidence twice where
columns are correlated. This is a ridge regression of each column's values on the row's
other traits: its values, coarser ranges and words. One matrix inverse solves it for
every column of a table, and gives exactly what a fit without the row itself would say.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from jaxkg.data.arrays import blocks
from jaxkg.data.dataset import Dataset
from jaxkg.graph.ragged import Ids

MOST_ROWS = 50_000  # More would change the weights little.
MOST_TRAITS = 3000  # The commonest are kept. The inverse takes the cube of this.
CONSTANT = 10.0  # A trait of every row, so large that the penalty spares its weight.
# A number's quantile, less a half, is a trait too, so that a trend needs one weight.
TREND = 8.0
RANGE_PENALTY = 2.5  # Times the usual one: a number gives six traits, and a word one.
_SPARSE = 0.7  # A column that fewer of the rows have is fitted on those rows alone.


class Columns:
    """Estimates for the single-valued columns of a dataset's keyed tables."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._single = dataset, dataset.single_valued
        self._fits: dict[object, _Fit] = {}
        self._columns: dict[int, _Column | None] = {}

    def shares(self, facts: Int[np.ndarray, "facts 3"]) -> Float[np.ndarray, " facts"]:
        """About the share of rows like each head that have that tail, or else 0."""
        shares = np.zeros(len(facts), np.float32)
        for relation in np.unique(facts[self._single[facts[:, 1]], 1]).tolist():
            if relation not in self._columns:
                self._columns[relation] = self._solve(relation)
            if column := self._columns[relation]:
                rows = np.flatnonzero(facts[:, 1] == relation)
                shares[rows] = column.shares(facts[rows, 0], facts[rows, 2])
        return shares

    @functools.cached_property
    def _traits(self) -> "_Traits":
        dataset, evidence = self._dataset, self._dataset.evidence
        edges, width = [dataset.train, evidence.triples], len(evidence.entities) + 1
        values = [np.ones(len(part), np.float32) for part in edges]
        penalties = np.where(evidence.restates < 0, 1, RANGE_PENALTY)
        for label, scale in dataset.schema.scales.items():
            relation = dataset.relations.id_of(label)
            facts = dataset.train[dataset.train[:, 1] == relation]
            ranges = dataset.entities.ids(scale.labels())
            ranges, quantiles = ranges[ranges >= 0], np.zeros(width, np.float32)
            shares = np.bincount(facts[:, 2], None, width)[ranges] / max(len(facts), 1)
            quantiles[ranges] = shares.cumsum() - shares / 2 - 0.5
            values.append(TREND * quantiles[facts[:, 2]])
            facts[:, 2], penalties[relation] = width - 1, RANGE_PENALTY
            edges.append(facts)
        heads, relations, tails = np.vstack(edges).T
        places = heads, relations * np.int64(width) + tails
        shape = len(dataset.entities), len(penalties) * width
        matrix = csr_array((np.concatenate(values), places), shape)
        return _Traits(matrix, width, penalties)

    def _solve(self, relation: int) -> "_Column | None":
        dataset = self._dataset
        (label,) = dataset.relations.take([relation])
        table = next(
            table
            for table in dataset.schema.tables
            if any(column.relation == label for column in table.columns)
        )
        rows = np.unique(table.entities[table.entities >= 0])
        filled = np.unique(dataset.train[dataset.train[:, 1] == relation, 0])
        if len(filled) < 2:
            return None
        key: object = table
        if len(filled) < _SPARSE * len(rows):
            key, rows = relation, filled
        if key not in self._fits:
            self._fits[key] = _Fit(self._traits, rows)
        fit = self._fits[key]
        relations, tails = np.divmod(fit.kept, self._traits.width)
        if not (own := relations == relation).any():
            return None
        # A cell's coarser ranges were made from it, so they are hidden with it.
        hidden = own | (dataset.evidence.restates[relations] == relation)
        return _Column(fit, np.flatnonzero(hidden), tails[own], len(filled) / len(rows))


class _Traits(NamedTuple):
    matrix: csr_array  # Each entity's edges, at the places relation × width + tail.
    width: int  # A relation's last place holds its trend.
    penalties: Float[np.ndarray, " relations"]


class _Fit:
    """The inverse of the penalised Gram matrix of some rows' traits."""

    def __init__(self, traits: _Traits, rows: Ids) -> None:
        if len(rows) > MOST_ROWS:
            rows = np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False)
        self._traits = traits.matrix
        places, counts = np.unique(traits.matrix[rows].indices, return_counts=True)
        self.kept = np.sort(places[np.argsort(-counts, kind="stable")[:MOST_TRAITS]])
        matrix = self.matrix(rows)
        gram = (matrix.T @ matrix).toarray()
        # The more traits a row has, the more of them repeat each other.
        penalties = np.append(traits.penalties[self.kept // traits.width], 1)
        gram[np.diag_indices_from(gram)] += penalties * matrix.nnz / len(rows)
        self.inverse = np.linalg.inv(gram)
        self.leverages = np.zeros(traits.matrix.shape[0])  # Zero outside the fit.
        for part in blocks(len(rows), 1 << 10):
            products = matrix[part].multiply(matrix[part] @ self.inverse)
            self.leverages[rows[part]] = products.sum(axis=1)

    def matrix(self, rows: Ids) -> csr_array:
        """The rows' kept traits, and then the constant."""
        given, width = self._traits[rows].tocoo(), len(self.kept)
        places = np.searchsorted(self.kept, given.col).clip(max=width - 1)
        kept = self.kept[places] == given.col
        values = np.append(given.data[kept], np.full(len(rows), CONSTANT))
        owners = np.append(given.row[kept], np.arange(len(rows)))
        places = np.append(places[kept], np.full(len(rows), width))
        return csr_array((values, (owners, places)), (len(rows), width + 1))


class _Column:
    """One column's regression.

    With P the inverse and c the hidden traits, a row x leaves the residual
    x P[:, c] P[c, c]⁻¹. Dividing that by 1 - leverage takes the row out of the fit.
    """

    def __init__(self, fit: _Fit, hidden: Ids, tails: Ids, filled: float) -> None:
        self._fit, self._hidden, self._tails, self._filled = fit, hidden, tails, filled
        self._outer = np.ascontiguousarray(fit.inverse[:, hidden])
        self._inner = np.linalg.inv(self._outer[hidden])

    def shares(self, heads: Ids, tails: Ids) -> Float[np.ndarray, " heads"]:
        places = np.searchsorted(self._tails, tails).clip(max=len(self._tails) - 1)
        known = np.flatnonzero(self._tails[places] == tails)
        rows, owners = np.unique(heads[known], return_inverse=True)
        shares = np.zeros(len(heads))
        for part in blocks(len(rows), 1 << 12):
            own = (owners >= part.start) & (owners < part.stop)
            cells = owners[own] - part.start, places[known[own]]
            shares[known[own]] = self._estimates(rows[part])[cells]
        return shares / self._filled

    def _estimates(self, rows: Ids) -> Float[np.ndarray, "rows hidden"]:
        matrix = self._fit.matrix(rows)
        products = matrix @ self._outer
        residuals = products @ self._inner
        whole = self._fit.leverages[rows]
        leverages = (whole - (products * residuals).sum(axis=1)) * (whole > 0)
        return matrix[:, self._hidden].toarray() - residuals / (1 - leverages[:, None])
