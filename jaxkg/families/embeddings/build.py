"""The one place where settings become a link predictor."""

import dataclasses
import inspect
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxkg import sharding
from jaxkg.config.settings import Settings
from jaxkg.errors import JaxkgError, suggestion
from jaxkg.families.embeddings.model import LinkPredictor
from jaxkg.families.paths.term import Paths
from jaxkg.nn.layers.encoder import build_encoder
from jaxkg.nn.scorers import SCORERS, Scorer
from jaxkg.nn.tables import FeatureSource, TableSource

_MOST_DRAWN_AT_ONCE = 2**18  # Rows. A draw takes four times its result's memory.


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


def scorer_options(scorer: type[Scorer]) -> set[str]:
    return set(inspect.signature(scorer.__init__).parameters) - {"self", "dim", "rngs"}


def build_link_predictor(
    settings: Settings,
    entity_count: int,
    relation_count: int,
    *,
    features: Float[Array, "entities width"] | None = None,
    similarity_edges: int = 0,
    seed: Any = None,  # A traced one, in place of the settings'.
) -> LinkPredictor:
    key = jax.random.key(settings.seed if seed is None else seed)
    rngs, dim = nnx.Rngs(key), settings.model.dim
    assert dim
    joined = None
    if features is not None and settings.model.text == "joined":
        joined, features = TableSource(features), None
    scorer = _build_scorer(settings, dim + (joined().shape[1] if joined else 0), rngs)
    source: Any
    if features is None:
        source = TableSource(_first_vectors(scorer, rngs(), entity_count, dim))
    else:
        source = FeatureSource(features)
    encoder = None
    if settings.graph.encoder != "none":
        encoder = build_encoder(
            settings.graph,
            in_dim=source().shape[1],
            dim=dim,
            relation_count=relation_count,
            relation_dim=scorer.relation_dim,
            rngs=rngs,
        )
    # A weakly typed array would compile the step again after the first refresh.
    no_edges = jnp.full((similarity_edges, 2), -1, jnp.int32)
    has_paths = settings.model.paths
    return LinkPredictor(
        source,
        scorer.init_relations(rngs(), 2 * relation_count),
        scorer,
        encoder=encoder,
        joined=joined,
        bias=jnp.zeros(entity_count) if settings.model.entity_bias else None,
        similar=no_edges if similarity_edges else None,
        paths=Paths(entity_count, relation_count, rngs) if has_paths else None,
        reciprocal=settings.model.reciprocal,
        dropout=settings.model.dropout,
        rngs=rngs,
    )


def _first_vectors(scorer: Scorer, key: Array, count: int, dim: int) -> Any:
    if count <= _MOST_DRAWN_AT_ONCE:
        return scorer.init_entities(key, count)[:, :dim]

    def row(key: Array, entity: Array) -> Array:  # The same on any devices.
        return scorer.init_entities(jax.random.fold_in(key, entity), 1)[0, :dim]

    return sharding.built(jax.vmap(row, (None, 0)), key, count)


def _build_scorer(settings: Settings, dim: int, rngs: nnx.Rngs) -> Scorer:
    """Passes those of `model.*` and `encoded` that its constructor names."""
    cls = scorer_class(settings.model.scorer)
    encoded = {"encoded": settings.graph.encoder != "none"}
    options: dict[str, Any] = {
        name: value
        for name, value in (dataclasses.asdict(settings.model) | encoded).items()
        if name in scorer_options(cls) and value is not None
    }
    return cls(dim, **options, rngs=rngs)
