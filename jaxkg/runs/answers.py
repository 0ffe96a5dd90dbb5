"""Scores of whole triples, and the likeliest completions of partial ones."""

import jax
import numpy as np
import pyarrow as pa
from jaxtyping import Array, Float, Int

from jaxkg.errors import JaxkgError
from jaxkg.models.link_predictor import Encoded
from jaxkg.ranking import scan
from jaxkg.runs.labelled import labelled
from jaxkg.runs.rows import Rows
from jaxkg.runs.trained import Trained


def score(
    encoded: Encoded, triples: Int[np.ndarray, "triples 3"]
) -> Float[np.ndarray, " triples"]:
    """The logit of each triple's tail query."""
    batches = scan.query_batches([triples], 1, 4096)
    scores = np.concatenate([_score(encoded, *rows)[:real] for real, rows in batches])
    scan.require_finite(np.isfinite(scores))
    return scores


@jax.jit
@jax.default_matmul_precision("highest")
def _score(encoded: Encoded, triples: Array) -> Array:
    queries = encoded.query(triples[:, 0], triples[:, 1])
    return encoded.compare_paired(queries, encoded.take(triples[:, 2]))


def predict(
    trained: Trained,
    head: str | None,
    relation: str | None,
    tail: str | None,
    top: int,
    include_known: bool,
) -> Rows:
    dataset, known = trained.dataset, trained.setup.evaluator.known
    if [head, relation, tail].count(None) != 1:
        raise JaxkgError("Give two of head, relation and tail.")
    count = len(dataset.relations)
    if relation is None:
        ends = dataset.entities.id_of(head), dataset.entities.id_of(tail)
        triples = np.array([(ends[0], r, ends[1]) for r in range(count)])
        triples = triples[include_known | ~known.contains(*triples.T)]
        scores = score(trained.encoded, triples)
        order = np.argsort(-scores, kind="stable")[:top]
        triples, scores = triples[order], scores[order]
    else:
        entity = np.array([dataset.entities.id_of(tail if head is None else head)])
        plain = dataset.relations.id_of(relation)
        signed = np.array([plain + count * (head is None)])
        excluded = np.zeros((1, len(dataset.entities)), bool)
        excluded[known.pairs(entity, signed)] = not include_known
        facts = dataset.known[dataset.known[:, 1] == plain]
        excluded[0, entity] |= not np.any(facts[:, 0] == facts[:, 2])
        k = min(top, len(dataset.entities))
        best, ids, finite = jax.device_get(
            scan.top_k(trained.encoded, (entity, signed), excluded, k=k)
        )
        scan.require_finite(finite)
        scores, ids = best[best > -np.inf], ids[best > -np.inf]
        triples = np.stack(np.broadcast_arrays(entity, plain, ids), axis=1)
        triples = triples[:, ::-1] if head is None else triples
    return Rows(pa.table(labelled(dataset, triples) | {"score": scores}))
