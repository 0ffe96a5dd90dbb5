"""Which of SymCL's pairs a classifier aligns.

The paper does not say which entities may be positives. An unlabelled one gets no
gradient from the task, so under Adam even a tiny α decides its vector. That helps
where positives tend to share a class, and ruins the classifier where they do not.
"""

import numpy as np
from jaxtyping import Int

from jaxkg.graph.ragged import Ids

_LEAST_AGREEMENT = 0.25  # Cohen's κ between the classes of labelled pairs.


def trusted_positives(
    anchors: Int[np.ndarray, "steps anchors"],
    positives: Int[np.ndarray, "steps anchors count"],
    labelled: Ids,
    classes: Ids,
    entity_count: int,
) -> Int[np.ndarray, "steps anchors count"]:
    """The positives, with -1 for those that are left out.

    Labelled ones stay if they have their anchor's class. Unlabelled ones stay if the
    labelled pairs agree well above chance. A class of -1 is no label.
    """
    class_of = np.full(entity_count + 1, -1)  # The last is for an absent positive.
    class_of[labelled] = classes
    own, other = class_of[anchors][..., None], class_of[positives]
    both = (own >= 0) & (other >= 0)
    agree = both & (own == other)
    shares = np.bincount(classes[classes >= 0]) / np.sum(classes >= 0)
    chance = shares @ shares
    informs = agree.sum() > (chance + _LEAST_AGREEMENT * (1 - chance)) * both.sum()
    return np.where(agree | (informs & ~both), positives, -1)
