"""The one place where settings become a link predictor."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from jaxkg import sharding
from jaxkg.config.plugins import REGISTERED, load_plugins, parameter_names
from jaxkg.config.settings import Settings
from jaxkg.errors import JaxkgError, suggestion
from jaxkg.families.embeddings.model import LinkPredictor
from jaxkg.nn.layers.encoder import build_encoder
from jaxkg.nn.scorers import SCORERS, Scorer
from jaxkg.nn.tables import FeatureSource, TableSource

MOST_DRAWN_AT_ONCE = 2**18  # Rows. A draw takes four times its result's memory.


def scorer_class(name: str) -> type[Scorer]:
    if name not in SCORERS:
        load_plugins()
    scorers = SCORERS | REGISTERED["model.scorer"]
    if name not in scorers:
        raise JaxkgError(
            f"There is no scorer {name!r}.{suggestion(name, scorers)} The scorers are "
            f"{', '.join(scorers)}; jaxkg.register_scorer adds your own."
        )
    return scorers[name]


def new_link_predictor(
    settings: Settings,
    entity_count: int,
    relation_count: int,
    features: Float[Array, "entities width"] | None = None,
    similarity_edges: int = 0,
) -> LinkPredictor:
    # Runs that differ only in other settings share one compiled initialiser.
    shaping = Settings(model=settings.model, graph=settings.graph, own=settings.own)
    counts = entity_count, relation_count, similarity_edges
    layer = REGISTERED["graph.encoder"].get(settings.graph.encoder)
    classes = scorer_class(settings.model.scorer), layer
    return _built(settings.seed, features, shaping, counts, classes)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _built(
    seed: int,
    features: Any,
    settings: Settings,
    counts: tuple[int, int, int],
    classes: tuple[Any, ...],  # Part of the key, since a name may be registered again.
) -> LinkPredictor:
    """One compiled program, where eager initialisers would compile dozens."""
    entity_count, relation_count, similarity_edges = counts
    rngs, dim = nnx.Rngs(jax.random.key(seed)), settings.model.dim
    assert dim
    joined, features = None, sharding.joined(features)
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
            **settings.encoder_options(),
            in_dim=source().shape[1],
            dim=dim,
            relation_count=relation_count,
            relation_dim=scorer.relation_dim,
            rngs=rngs,
        )
    # A weakly typed array would compile the step again after the first refresh.
    no_edges = jnp.full((similarity_edges, 2), -1, jnp.int32)
    model = LinkPredictor(
        source,
        scorer.init_relations(rngs(), 2 * relation_count),
        scorer,
        encoder=encoder,
        joined=joined,
        bias=jnp.zeros(entity_count) if settings.model.entity_bias else None,
        similar=no_edges if similarity_edges else None,
        reciprocal=settings.model.reciprocal,
        dropout=settings.model.dropout,
        rngs=rngs,
    )
    return sharding.placed(model)


def _first_vectors(scorer: Scorer, key: Array, count: int, dim: int) -> Any:
    if count <= MOST_DRAWN_AT_ONCE:
        return scorer.init_entities(key, count)[:, :dim]

    def row(key: Array, entity: Array) -> Array:  # The same on any devices.
        return scorer.init_entities(jax.random.fold_in(key, entity), 1)[0, :dim]

    return sharding.built(jax.vmap(row, (None, 0)), key, count)


def _build_scorer(settings: Settings, dim: int, rngs: nnx.Rngs) -> Scorer:
    """Passes those of `model.*`, its own settings and `encoded` that it names."""
    model, cls = settings.model, scorer_class(settings.model.scorer)
    offered = dataclasses.asdict(model) | settings.options_of(model.scorer)
    offered["encoded"] = settings.graph.encoder != "none"
    options: dict[str, Any] = {
        name: value
        for name, value in offered.items()
        if name in parameter_names(cls) - {"dim"} and value is not None
    }
    return cls(dim, **options, rngs=rngs)
