"""Which settings an embedding model accepts, which it reads, and their defaults."""

import math

import jax
import numpy as np

from jaxkg.config.plugins import parameter_names
from jaxkg.config.settings import SHARED, Settings, named, unread_outside
from jaxkg.data.dataset import Dataset
from jaxkg.errors import JaxkgError
from jaxkg.families.base import batch_size_for
from jaxkg.families.embeddings.build import scorer_class
from jaxkg.families.embeddings.trials import guessed_penalty_weight
from jaxkg.nn.scorers import SCORERS

_FROZEN_TEXT = (
    *("text.pooling", "text.max_tokens", "text.tune_", "text.lexical"),
    *("text.fasttext", "text.prefix"),
)


def check(settings: Settings) -> None:
    _check_scorer(settings)
    train, graph = settings.train, settings.graph
    if train.regime == "kvsall" and train.loss not in ("softmax", "bce"):
        raise JaxkgError(
            f"train.regime=kvsall has no {train.loss} loss. Use train.loss=bce or "
            "softmax, or train.regime=1vsall."
        )
    if train.label_smoothing and train.loss != "bce":
        raise JaxkgError(
            f"train.label_smoothing belongs to train.loss=bce, not {train.loss}. "
            "Set it to 0."
        )
    if settings.text.model and graph.encoder == "none":
        raise JaxkgError(
            "Text features need layers to learn from them. Use --preset=text, "
            "or set graph.encoder."
        )
    if graph.densify_degree and graph.encoder == "none":
        raise JaxkgError(
            "graph.densify_degree needs a graph.encoder to read its edges."
        )
    fixed_edges = graph.similarity_threshold is not None
    if fixed_edges and not (settings.text.model and graph.densify_degree):
        raise JaxkgError(
            "graph.similarity_threshold needs text.model, for the texts to compare, "
            "and graph.densify_degree, for the most edges that an entity receives."
        )


def _check_scorer(settings: Settings) -> None:
    model, train = settings.model, settings.train
    scorer = scorer_class(model.scorer)
    step = scorer.dim_multiple
    if model.dim and model.dim % step:
        raise JaxkgError(
            f"{model.scorer} needs model.dim to divide by {step}, not {model.dim}. "
            f"The nearest is {max(step, round(model.dim / step) * step)}."
        )
    defined = ["n3"] * hasattr(scorer, "n3")
    defined += ["dura"] * (hasattr(scorer, "dura") or scorer.is_dot_product())
    if train.penalty not in ("none", "l2", *defined):
        raise JaxkgError(
            f"{model.scorer} does not define the {train.penalty} penalty. "
            f"Set train.penalty to {', '.join([*defined, 'l2'])} or none."
        )
    if train.relation_prediction and not hasattr(scorer, "relation_query"):
        raise JaxkgError(
            f"{model.scorer} is not linear in the relation, so it cannot predict "
            "relations in training. Set train.relation_prediction to 0."
        )
    if not model.reciprocal and not hasattr(scorer, "head_query"):
        raise JaxkgError(
            f"{model.scorer} can ask for heads only through inverse relations. "
            "Set model.reciprocal to true."
        )


def unread(settings: Settings) -> dict[str, str]:
    model, train = settings.model, settings.train
    reads = (*SHARED, "model.", "graph.", "text.", "train.", "eval.")
    causes = unread_outside(reads, "link prediction")
    others = set().union(*map(parameter_names, SCORERS.values()))
    for option in others - parameter_names(scorer_class(model.scorer)) - {"dim"}:
        causes[f"model.{option}"] = f"the {model.scorer} scorer"
    if settings.graph.encoder == "none":
        causes |= dict.fromkeys(named("graph.") - {"graph.encoder"}, "no graph.encoder")
    text = named("text.") - {"text.model"}
    if settings.text.model:
        causes |= dict.fromkeys(text - named(*_FROZEN_TEXT), "a frozen text model")
    else:
        causes |= dict.fromkeys(text, "no text.model")
    if train.regime in ("1vsall", "kvsall"):
        drawing = ("train.negatives", "train.self_negative")
        causes |= dict.fromkeys(drawing, f"train.regime={train.regime}")
    if train.loss != "margin":
        causes["train.margin"] = f"train.loss={train.loss}"
    if train.penalty == "none" and train.penalty_weight:
        causes["train.penalty_weight"] = "train.penalty=none"
    return causes


def choose(settings: Settings, dataset: Dataset) -> Settings:
    """Fills its own open settings, but for the penalty's weight: trials decide that."""
    facts, entities = len(dataset.train), len(dataset.entities)
    on_cpu = jax.default_backend() == "cpu"
    step = scorer_class(settings.model.scorer).dim_multiple
    # A table of at most 1 GiB leaves room for its optimiser state and a best copy.
    dim = 2 ** int(math.log2(np.clip(2**28 / entities, 64, 512 if on_cpu else 2048)))
    few = entities <= (settings.train.negatives or (1024 if on_cpu else 20_000))
    regime = settings.train.regime or ("1vsall" if few else "shared")
    chosen: dict = {"model.dim": dim // step * step, "train.regime": regime}
    if settings.text.model:  # More queries then share the cost of encoding negatives.
        chosen["train.batch_size"] = batch_size_for(facts, 2048)
    if is_sampled := regime in ("shared", "sampled"):
        shared = 1024 if on_cpu else 8192
        chosen["train.negatives"] = shared if regime == "shared" else 64
    if settings.graph.encoder != "none":
        is_large = is_sampled and facts > 20_000
        chosen["graph.sampling"] = "neighbours" if is_large else "whole"
    if settings.train.penalty == "none":
        chosen["train.penalty_weight"] = 0
    return settings.defaulted(chosen)


def shortened(settings: Settings, usual: Settings, dataset: Dataset) -> Settings:
    """Half the usual width and epochs, and no trials but on a small graph."""
    assert usual.model.dim and usual.train.epochs
    step = scorer_class(settings.model.scorer).dim_multiple
    chosen: dict = {
        "model.dim": max(64, usual.model.dim // 2) // step * step,
        "train.epochs": max(5, -(-usual.train.epochs * 4 // 7)),
    }
    chosen["eval.every"] = max(
        1, (settings.train.epochs or chosen["train.epochs"]) // 2
    )
    if usual.train.regime != "1vsall" and usual.train.penalty_weight is None:
        chosen["train.penalty_weight"] = guessed_penalty_weight(dataset)
    return settings.defaulted(chosen)


def summary(settings: Settings) -> str:
    model, train, graph = settings.model, settings.train, settings.graph
    parts = [f"{model.scorer}, dim {model.dim}"]
    if graph.encoder != "none":
        parts.append(f"{graph.encoder} encoder ({graph.sampling})")
    is_sampled = train.regime in ("shared", "sampled")
    negatives = f"{train.negatives} {train.regime} negatives"
    parts.append(negatives if is_sampled else str(train.regime))
    if train.penalty != "none":
        parts.append(f"{train.penalty} {train.penalty_weight:g}")
    return "; ".join(parts)
