"""The densifier's time and peak memory on a graph of ATOMIC's size.

    python benchmarks/densifier.py [--entities=300000] [--dim=500]

The vectors are random, and every entity wants three edges, which is the worst case. A
sample of the edges is checked against a brute-force search.
"""

import time

import numpy as np
from absl import app, flags
from harness import peak_gib

from jaxkg.ranking.neighbours import similarity_edges

ENTITIES = flags.DEFINE_integer("entities", 300_000, "Entities.")
DIM = flags.DEFINE_integer("dim", 500, "Numbers in each one's vector.")
WANTED = 3


def main(_: list[str]) -> None:
    count = ENTITIES.value
    vectors = np.random.default_rng(0).standard_normal((count, DIM.value), np.float32)
    started = time.perf_counter()
    edges = similarity_edges(vectors, np.full(count, WANTED), np.arange(count))
    seconds = time.perf_counter() - started
    peak = peak_gib()

    sample = np.linspace(0, count - 1, 50).astype(int)
    cosines = vectors[sample] @ vectors.T / np.linalg.norm(vectors, axis=1)
    nearest = np.argsort(-cosines, axis=1)[:, 1 : WANTED + 1]
    np.testing.assert_array_equal(edges[:, 0].reshape(count, -1)[sample], nearest)
    print(f"{len(edges):,} edges in {seconds:.0f} s, with a peak of {peak:.1f} GiB.")


if __name__ == "__main__":
    app.run(main)
