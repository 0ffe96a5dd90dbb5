"""Which link-prediction preset suits a graph."""

import numpy as np

from jaxkg.data.dataset import Dataset

_SPARSE = 2.0  # Facts an entity. Below this, most entities have too few to learn from.
_SAMPLE = 2000


def suited_preset(dataset: Dataset) -> tuple[str, str]:
    """A preset's name, and the reason for it."""
    entities = dataset.entities
    density = len(dataset.known) / len(entities)
    sample = np.linspace(0, len(entities) - 1, min(_SAMPLE, len(entities))).astype(int)
    phrases = np.mean([_is_phrase(label) for label in entities.take(sample)])
    # A few facts teach a text model nothing either, and it would be a download.
    if density < _SPARSE and phrases >= 0.5 and len(entities) >= 1000:
        return "text", (
            f"the graph has only {density:.1f} facts an entity and {phrases:.0%} of "
            "its labels are phrases, so their text says more than their edges"
        )
    return "complex", "the most accurate choice for links between known entities"


def _is_phrase(label: str) -> bool:
    return sum(word.isalpha() for word in label.split()) >= 2
