"""Settings for entity classification."""

from dataclasses import dataclass
from typing import Literal

from jaxkg.config.fields import setting


@dataclass(frozen=True)
class ClassifierSettings:
    method: Literal["network", "rdf2vec", "rrgcn", "wl", "feat"] | None = setting(
        None,
        "How entities are classified; network trains graph.encoder. "
        "Default: the preset's.",
    )
    depth: int | None = setting(
        None,
        "wl, rdf2vec: the most edges in a path. Default: by cross-validation for wl, "
        "and 3 for rdf2vec.",
        least=1,
        most=8,
    )
    hub: int = setting(
        30,
        "wl: a path ends where a relation leads to more neighbours than this.",
        least=1,
    )
    shared_inputs: bool = setting(
        False,
        "network: learn nothing for an entity that only one labelled entity reads, "
        "since that could only memorise its label.",
    )
    walks: int = setting(50, "rdf2vec: walks from each entity in an epoch.", least=1)
