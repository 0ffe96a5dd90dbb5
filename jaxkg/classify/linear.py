"""A linear head on fixed features: ridge regression onto the classes.

Its leave-one-out predictions come in closed form. They choose the penalty, set the
scale that makes a softmax of the scores a probability, and compare sets of features.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

Classes = Int[np.ndarray, " labelled"]

PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # For rows of about unit length.
MOST_VALIDATED = 2000  # The closed form is cubic in the number of labels.
_SCALES = np.geomspace(0.5, 32, 25)


class Validation(NamedTuple):
    """The penalty and scale with the lowest leave-one-out cross-entropy."""

    loss: float
    accuracy: float
    penalty: float
    scale: float


def validate_head(features: Any, classes: Classes, class_count: int) -> Validation:
    """`features` is a dense or sparse matrix with a row for each label."""
    from scipy.special import log_softmax
    from sklearn.linear_model import RidgeCV

    rows = np.random.default_rng(0).permutation(len(classes))[:MOST_VALIDATED]
    features, classes = features[rows].astype(np.float64), classes[rows]
    # With a scorer, RidgeCV stores its predictions and not their errors.
    search = RidgeCV(PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
    held_out = search.fit(features, _targets(classes, class_count)).cv_results_
    return min(
        Validation(
            float(
                -log_softmax(scale * scores, 1)[np.arange(len(rows)), classes].mean()
            ),
            float(np.mean(scores.argmax(axis=1) == classes)),
            penalty,
            float(scale),
        )
        for penalty, scores in zip(PENALTIES, np.moveaxis(held_out, 2, 0), strict=True)
        for scale in _SCALES
    )


def fit_head(
    features: Any, classes: Classes, class_count: int, chosen: Validation
) -> tuple[Float[np.ndarray, "features classes"], Float[np.ndarray, " classes"]]:
    """The kernel and bias that give logits."""
    from sklearn.linear_model import Ridge

    ridge = Ridge(chosen.penalty, tol=1e-6)
    ridge.fit(features.astype(np.float64), _targets(classes, class_count))
    kernel, bias = chosen.scale * ridge.coef_.T, chosen.scale * ridge.intercept_
    return kernel.astype(np.float32), bias.astype(np.float32)


def _targets(classes: Classes, count: int) -> Float[np.ndarray, "labelled classes"]:
    return 1.0 * (classes[:, None] == np.arange(count))
