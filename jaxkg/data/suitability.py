"""Which link-prediction preset suits a graph."""

import re

import numpy as np

from jaxkg.data.arrays import indices
from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError

_SPARSE = 2.0  # Facts an entity. Below this, most entities have too few to learn from.
_SAMPLE = 2000
_ID = re.compile(r"[A-Z]*[_.-]?\d[\d_.-]*|[a-z]{1,2}\d{4,}|0\w+|[0-9a-fA-F-]{16,}")


def suited_preset(dataset: Dataset) -> tuple[str, str]:
    """A preset's name, and the reason for it."""
    if dataset.schema.tables:
        return "rules", "a row's own cells and words say more than a vector of it would"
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
    return "hybrid", "the most accurate choice without a text model"


def check_has_text(dataset: Dataset) -> None:
    """Refuses to let a text model read ids, such as 00260881 or /m/0zz6w, as words."""
    entities = dataset.entities
    sample = np.linspace(0, len(entities) - 1, min(_SAMPLE, len(entities))).astype(int)
    columns = (entities.labels, entities.names, entities.descriptions)
    cells = [c.take(indices(sample)).to_pylist() for c in columns if c is not None]
    bare = [
        label
        for label, *text in zip(*cells, strict=True)
        if _is_id(label) and not any(text)
    ]
    if len(bare) > 0.9 * len(sample):
        raise JaxkgError(
            f"A text model needs words, but the entities are bare ids, such as "
            f"{bare[0][:60]!r}. Give a table of their names or descriptions with "
            "--data.entities, or choose a preset without text, such as complex."
        )


def _is_id(label: str) -> bool:
    """Whether a label ends as DB00945, /m/0zz6w or a UUID does, unlike drug10."""
    return bool(_ID.fullmatch(re.split("[/#:]", label.rstrip("/"))[-1]))


def _is_phrase(label: str) -> bool:
    return sum(word.isalpha() for word in label.split()) >= 2
