"""Which facts the reasoner's networks learn on.

The first stage remembers its training facts, so the network that reads it learns on
validation facts only. Counts forget a hidden fact entirely, so the network that reads
them alone can also learn on training facts. It is also where the other starts, so
with too few validation facts the two stages simply have an equal say.
"""

from dataclasses import replace

import numpy as np

from jaxkg.data.dataset import Dataset, Triples
from jaxkg.families.reasoner.network import MEMBERS, Examples, Network, learn
from jaxkg.families.reasoner.pools import Describer
from jaxkg.families.reasoner.popularity import Popularity
from jaxkg.families.reasoner.sources import Alike, evidence_of
from jaxkg.graph.index import Graph
from jaxkg.graph.signed import with_inverses
from jaxkg.progress import say

_MOST_FACTS = 16_000  # To learn on. The network's gain flattens about here.
_BARE_FACTS = 3000
_LEAST_EXAMPLES = 60  # Fewer would teach only noise.


def learned(
    describer: Describer,
    dataset: Dataset,
    alike: Alike | None,
    seed: int,
    aside: Triples | None = None,
) -> tuple[tuple[Network, Network], bool]:
    """Both networks, and whether the first beats its first stage when cross-fitted.

    Args:
        aside: Training facts that the first stage did not learn.
    """
    rng, count = np.random.default_rng(seed), len(dataset.relations)
    true = dataset.without_test.known_graph
    hiding = describer
    if dataset.was_split and _has_mirrors(dataset.valid):
        # Our split holds mirrors out together, but real facts go missing one by one.
        both = replace(dataset, train=np.vstack([dataset.train, dataset.valid]))
        evidence, unmined = evidence_of(both, alike)[0], np.zeros_like(describer.mined)
        hiding = replace(describer, evidence=evidence, mined=unmined)

    valid = rng.permutation(dataset.valid)[:_MOST_FACTS]
    facts = dataset.train[rng.permutation(len(dataset.train))[: 2 * _BARE_FACTS]]
    if describer.has_vectors:
        enough = max(_BARE_FACTS // 2, len(dataset.train) // 8)
        counting = replace(describer, first=Popularity(dataset.graph))
        sources = [(counting, facts[:enough])]
    else:
        further = facts[len(valid) : _BARE_FACTS]
        sources = [(hiding, valid[:_BARE_FACTS]), (describer, further)]
    bare = Network(2 * count, seed)
    if found := _examples(sources, true, rng):
        bare = learn(bare, found, seed)
    network, unlearned = bare.with_first_stage(), facts[:0] if aside is None else aside
    if describer.has_vectors and (
        found := _examples([(hiding, valid), (describer, unlearned)], true, rng)
    ):
        network = learn(network, found, seed)
        return (network, bare), _helps(network, found)
    return (network, bare), True


def _examples(
    sources: list[tuple[Describer, Triples]], true: Graph, rng: np.random.Generator
) -> Examples | None:
    # Filled in place, since joining the parts would double the memory.
    room, count = 2 * sum(len(facts) for _, facts in sources), 0
    columns: list[np.ndarray] = []
    for describer, facts in sources:
        questions = rng.permutation(with_inverses(facts, true.relation_count))
        for part in describer.examples(questions, true):
            columns = columns or [np.empty((room, *x.shape[1:]), x.dtype) for x in part]
            for column, values in zip(columns, part, strict=True):
                column[count : count + len(values)] = values
            count += len(part.folds)
    if count < _LEAST_EXAMPLES:
        return None
    examples = Examples(*columns).take(slice(count))
    # A small graph fills only the start of each pool.
    width = np.flatnonzero(examples.competes.any(axis=0))[-1] // 16 * 16 + 16
    examples = examples._replace(
        features=examples.features[:, :width], competes=examples.competes[:, :width]
    )
    return examples if len(np.unique(examples.folds)) == MEMBERS else None


def _has_mirrors(facts: Triples) -> bool:
    """Whether any pair of entities is linked in both directions."""
    heads, _, tails = facts.T.astype(np.int64)
    return bool(np.isin(heads << 32 | tails, tails << 32 | heads).any())


def _helps(network: Network, examples: Examples) -> bool:
    before = examples.reciprocal_ranks(examples.logits).mean()
    after = examples.reciprocal_ranks(examples.unseen_scores(network)).mean()
    if after < before:
        say("The reasoner does not help on validation, so the vectors answer alone.")
    return bool(after >= before)


def set_aside_in_format_1(facts: Triples) -> Triples:
    """The facts that those runs kept from their vectors, for their second stage."""
    count = min(int(0.05 * len(facts)), 4000)
    order = np.random.default_rng([0, 3]).permutation(len(facts))
    return facts[order < count * (count >= 40)]
