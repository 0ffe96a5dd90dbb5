"""How far a number or date lies from the range that was to be expected.

A score alone cannot tell an absurd value from a near miss. Worse, values that were
mistyped alike share a range, and so vouch for each other.
"""

import numpy as np
from jaxtyping import Float

from jaxkg.data.dataset import Triples
from jaxkg.data.ranges import Scale
from jaxkg.evaluation.clues import Clues
from jaxkg.ranking.ranker import Filter

_RIVALS = 3  # A row may suggest several ranges. The nearest of these counts.
_LEAST_FACTS = 20  # To tell a usual distance.
_SUREST = 15.0  # Real distances have heavier tails than the normal curve.


def distance_odds(
    clues: Clues, facts: Triples, scale: Scale
) -> Float[np.ndarray, " facts"]:
    """The log-odds of each distance under a normal curve, against any range at random.

    They are NaN where a value has no place on the scale.
    """
    dataset = clues.dataset
    if len(facts) < _LEAST_FACTS:
        return np.full(len(facts), np.nan)
    ranges, places = dataset.entities.ids(scale.labels()), np.arange(scale.size)
    place_of = np.full(len(dataset.entities), np.nan)
    place_of[ranges[ranges >= 0]] = places[ranges >= 0]
    rules = Filter(dataset.graph, allowed=clues.filter.allowed)
    scores, rivals = clues.ranker.top(facts[:, :2], _RIVALS, rules)
    gaps = np.abs(place_of[facts[:, 2:]] - place_of[rivals])
    distances = np.fmin.reduce(np.where(scores > -np.inf, gaps, np.nan), axis=1)
    if np.isnan(distances).all():
        return distances
    spread = max(1, np.nanquantile(distances, 0.9) / 1.645)
    peak = np.log(scale.size / (spread * np.sqrt(2 * np.pi)))
    return np.maximum(peak - (distances / spread) ** 2 / 2, -_SUREST)
