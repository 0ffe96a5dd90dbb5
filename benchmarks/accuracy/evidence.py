"""What each kind of evidence adds to a trained `hybrid` run.

    python -m benchmarks evidence runs/fb15k-237 runs/wn18rr

The network learns again on the validation triples, with some features blank, and ranks
the test triples. The candidates stay the same, and an answer outside them counts 0.
"""

import numpy as np
from absl import flags, logging
from tabulate import tabulate

import jaxkg
from jaxkg.families.reasoner import counting as c
from jaxkg.families.reasoner.network import Examples, Network, learn, members_of, weigh
from jaxkg.graph import with_inverses

_QUERIES = flags.DEFINE_integer("queries", 16_000, "The most from each split.")
RULES = np.r_[: c.QUERY_PEERS, c.BY_LENGTH : c.LINKS]
PEERS = np.r_[c.QUERY_PEERS : c.BY_LENGTH]
LEFT_OUT = {
    "Nothing": [],
    "Rules": RULES,
    "Peers": PEERS,
    "Rules and peers": np.r_[RULES, PEERS],
    "Direct links": [c.LINKS],
    "Rules, peers and direct links": np.r_[: c.SLOTS],
    "Degrees and kinds": np.r_[c.SLOTS : c.CELLS],
    "Everything but the vectors": np.r_[: c.COUNTED],
}


def measure(folder: str) -> list[float]:
    answerer, rng = jaxkg.load(folder).answerer, np.random.default_rng(0)
    dataset, count = answerer.dataset, len(answerer.dataset.relations)

    def examples(triples: np.ndarray, known: jaxkg.graph.Graph) -> Examples:
        asked = rng.permutation(with_inverses(triples, count))[: _QUERIES.value]
        parts = answerer.ranker.describer.examples(asked, known)
        return Examples(*map(np.concatenate, zip(*parts, strict=True)))

    def blanked(found: Examples, columns: np.ndarray) -> Examples:
        features = found.features.copy()
        features[..., columns] = 0
        return found._replace(features=features)

    valid = examples(dataset.valid, dataset.without_test.known_graph)
    test, figures = examples(dataset.test, dataset.known_graph), []
    for columns in LEFT_OUT.values():
        network = Network(2 * count, 0).with_first_stage()
        network = learn(network, blanked(valid, columns), 0)
        scores = weigh(
            members_of(network), blanked(test, columns).features, test.relations
        )
        total = test.reciprocal_ranks(scores.mean(axis=0)).sum()
        figures.append(total / min(_QUERIES.value, 2 * len(dataset.test)))
    return figures


def main(argv: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    rows = zip(LEFT_OUT, *map(measure, argv[1:]), strict=True)
    print(tabulate(rows, ["Left out", *argv[1:]], "github", floatfmt=".3f"))
