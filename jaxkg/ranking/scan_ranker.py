"""The `Ranker` of any model that scores queries against a table of candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxkg import sharding
from jaxkg.background import prefetched
from jaxkg.graph.ragged import Ids, expand, padded, places_in_runs
from jaxkg.graph.signed import query_keys
from jaxkg.nn.products import unit
from jaxkg.progress import bar
from jaxkg.ranking import scan
from jaxkg.ranking.excluded import Excluded
from jaxkg.ranking.ranker import Filter, Queries, Questions, Ranks

_MOST_ANSWERS = 32  # A query with more is scored again, which bounds a batch's memory.
_MOST_FILTERED = 2**20  # About how many known answers a batch's filter lists.


@dataclass(frozen=True)
class ScanRanker:
    """Runs the blocked scan over a `scan.Scoring`, a batch of queries at a time.

    Attributes:
        most_queries: A limit on a batch, if each query takes much memory.
        block: Candidates scored at once. Default: by the device.
        inputs: Maps a batch's entities and relations to what `scoring.query` takes.
    """

    scoring: Any
    cost: float = 1
    most_queries: int = 2**31
    block: int | None = None
    inputs: Callable[[Ids, Ids], tuple[Any, ...]] = lambda *query: query

    @property
    def vectors(self) -> tuple[Any, Any]:
        return self.scoring.candidates.vectors, self.scoring.relations

    def score(self, questions: Questions) -> Float[np.ndarray, " questions"]:
        most = 1024 if jax.default_backend() == "cpu" else 8192
        size = most if len(questions) > most // 4 else 64  # Only two are compiled.
        rows = questions.astype(np.int32)
        parts = [
            _paired(self.scoring, padded(rows[start : start + size], size, 0))
            for start in range(0, len(rows), size)
        ]
        scores = np.concatenate([np.zeros(0, np.float32), *parts])[: len(rows)]
        scan.require_finite(np.isfinite(scores))
        return scores

    def score_lists(
        self, queries: Queries, ids: Int[np.ndarray, "queries each"]
    ) -> Float[np.ndarray, "3 queries each"]:
        """For each query's own answers: their scores, and two further signs.

        One is the reverse query's score of the entity, which is zero unless the
        scoring has a `reverse_query`. The other is the cosine of the two entities.
        """
        size = scan.batch_rows(len(queries), min(64, self.most_queries))
        parts = [
            _listed(
                self.scoring,
                *(padded(x[i : i + size], size, 0) for x in (queries, ids)),
            )
            for i in range(0, len(queries), size)
        ]
        scores = np.concatenate(parts, axis=1)[:, : len(queries)]
        scan.require_finite(np.isfinite(scores))
        return scores

    def top(
        self, queries: Queries, k: int, filter: Filter, *, batch_size: int = 512
    ) -> tuple[Float[np.ndarray, "queries k"], Int[np.ndarray, "queries k"]]:
        # A repeated query is answered once, so no batch lists a hub's answers twice.
        _, firsts, places = np.unique(
            query_keys(queries), return_index=True, return_inverse=True
        )
        queries = queries[firsts].astype(np.int32)
        most = min(batch_size, self.most_queries)
        size = scan.batch_rows(len(queries), most)
        # Each block costs a selection, so on a CPU wider ones than ranking's pay.
        block = self.block or (2**21 // most if scan.on_cpu() else None)
        enough = scan.selected(k, len(queries))

        def best(start: int) -> tuple[np.ndarray, np.ndarray]:
            real = queries[start : start + size]
            inputs, excluded = self._batch(real, size, filter)
            found = scan.top_k(self.scoring, inputs, excluded, k=enough, block=block)
            scores, ids, finite = jax.device_get(found)
            scan.require_finite(finite)
            return scores[: len(real), :k], ids[: len(real), :k]

        # Selecting uses one core, so one batch's selection overlaps the next's product.
        # Several devices must all run their programs in one order.
        starts = range(0, len(queries), size)
        overlaps = jax.device_count() == 1 and len(starts) > 1
        parts = prefetched(best, starts, ahead=2) if overlaps else map(best, starts)
        none = np.zeros((0, k), np.float32), np.zeros((0, k), np.int32)
        scores, ids = map(np.concatenate, zip(none, *parts, strict=True))
        return scores[places], ids[places]

    def ranks(
        self, questions: Questions, filter: Filter, *, batch_size: int = 512
    ) -> Ranks:
        """Questions that share a query share its scores, which can halve the work."""
        ranks = np.zeros((2, len(questions)), np.int32)
        if not len(questions):
            return Ranks(*ranks)
        keys = query_keys(questions)
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(places_in_runs(keys[order]) % _MOST_ANSWERS == 0)
        sizes, queries = np.diff(starts, append=len(keys)), questions[order[starts], :2]
        filtered = filter.known.spans(*queries.T)[1].sum() if filter.known else 0
        wanted = -(-len(starts) // (1 + int(filtered) // _MOST_FILTERED))
        size = scan.batch_rows(wanted, min(batch_size, self.most_queries))
        batches = -(-len(starts) // min(size, wanted))
        # Batch i takes every i-th group, largest first, so all get as many answers.
        largest_first = np.argsort(-sizes, kind="stable")
        room = size * -(-int(sizes[largest_first[::batches]].sum()) // size)

        def prepare(batch: int) -> tuple[np.ndarray, tuple]:
            groups = largest_first[batch::batches]
            owners, places = expand(starts[groups], sizes[groups])
            inputs, excluded = self._batch(queries[groups], size, filter)
            answers = padded(questions[order[places], 2], room, 0)
            return order[places], (inputs, padded(owners, room, 0), answers, excluded)

        with bar("Ranking", len(questions), "query") as progress:
            for asked, inputs in prefetched(prepare, range(batches)):
                counted = scan.count_rivals(self.scoring, *inputs, block=self.block)
                *counts, finite = jax.device_get(counted)
                scan.require_finite(finite)
                ranks[:, asked] = np.stack(counts)[:, : len(asked)]
                progress.update(len(asked))
        return Ranks(*ranks)

    def _batch(
        self, queries: Queries, size: int, filter: Filter
    ) -> tuple[tuple[Any, ...], Excluded]:
        entities, relations = padded(queries, size, 0).T
        shape = size, scan.candidate_count(self.scoring)
        excluded = Excluded.at(*filter.pairs(*queries.T), shape)
        inputs = self.inputs(entities, relations)
        return inputs, excluded.narrowed(relations, filter.allowed)


@jax.jit
@jax.default_matmul_precision("highest")
def _paired(scoring: Any, questions: Array) -> Array:
    return scoring.paired(*questions.T)


@jax.jit
@jax.default_matmul_precision("highest")
def _listed(scoring: Any, queries: Array, ids: Array) -> Array:
    rows = sharding.map_arrays(lambda table: table[ids], scoring.candidates)

    def compare(query: Any, own: Any) -> Array:
        return scoring.compare(jax.tree.map(lambda x: x[None], query), own)[0]

    scores = jax.vmap(compare)(scoring.query(*queries.T), rows)
    turned = getattr(scoring, "reverse_query", lambda *query: None)(*queries.T)
    reverse = 0 * scores if turned is None else jax.vmap(compare)(turned, rows)
    own = unit(scoring.candidates.vectors[queries[:, 0]])[:, None]
    lengths = jnp.sqrt(jnp.sum(rows.vectors**2, axis=-1) + 1e-12)
    cosines = jnp.sum(rows.vectors * own, axis=-1) / lengths
    return sharding.pinned(jnp.stack([scores, reverse, cosines]))
