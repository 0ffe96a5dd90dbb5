"""The one place where settings become a link predictor."""

import dataclasses
import inspect
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from jaxkg.config.settings import Settings
from jaxkg.errors import JaxkgError, suggestion
from jaxkg.models.layers.encoder import build_encoder
from jaxkg.models.link_predictor import LinkPredictor
from jaxkg.models.scorers import SCORERS, Scorer
from jaxkg.models.sources import FeatureSource, TableSource


def register_scorer(name: str, scorer: type[Scorer]) -> None:
    """Makes `model.scorer=name` mean this class, for training and for loading."""
    SCORERS[name] = scorer


def scorer_class(name: str) -> type[Scorer]:
    if name not in SCORERS:
        raise JaxkgError(
            f"There is no scorer {name!r}.{suggestion(name, SCORERS)} The scorers are "
            f"{', '.join(SCORERS)}; jaxkg.register_scorer adds your own."
        )
    return SCORERS[name]


def build_scorer(settings: Settings, rngs: nnx.Rngs) -> Scorer:
    """Passes the scorer each `model.*` setting that its constructor names."""
    cls = scorer_class(settings.model.scorer)
    named = inspect.signature(cls.__init__).parameters
    options: dict[str, Any] = {
        name: value
        for name, value in dataclasses.asdict(settings.model).items()
        if name in named and value is not None
    }
    return cls(**options, rngs=rngs)


def build_link_predictor(
    settings: Settings,
    entity_count: int,
    relation_count: int,
    *,
    features: Float[Array | np.ndarray, "entities width"] | None = None,
    similarity_edges: int = 0,
) -> LinkPredictor:
    rngs = nnx.Rngs(settings.seed)
    scorer = build_scorer(settings, rngs)
    source: nnx.Module
    if features is None:
        source, width = (
            TableSource(scorer.init_entities(rngs(), entity_count)),
            scorer.dim,
        )
    else:
        source, width = FeatureSource(jnp.asarray(features)), features.shape[1]
    encoder = None
    if settings.graph.encoder != "none":
        encoder = build_encoder(
            settings.graph,
            in_dim=width,
            dim=scorer.dim,
            relation_count=relation_count,
            relation_dim=scorer.relation_dim,
            rngs=rngs,
        )
    return LinkPredictor(
        source,
        scorer.init_relations(rngs(), 2 * relation_count),
        scorer,
        encoder=encoder,
        bias=jnp.zeros(entity_count) if settings.model.entity_bias else None,
        similar=jnp.full((similarity_edges, 2), -1) if similarity_edges else None,
        reciprocal=settings.model.reciprocal,
        dropout=settings.model.dropout,
        rngs=rngs,
    )
