"""Refuses settings that cannot work together, before any training."""

from jaxkg.config.settings import Settings, declarations
from jaxkg.errors import JaxkgError
from jaxkg.families.embeddings.build import scorer_class, scorer_options
from jaxkg.nn.scorers import SCORERS

# How the names start of the settings that only one kind of run reads.
_FOR_CLASSES = ("classifier.", "data.label_columns", "data.drop_", "data.keep_")
_FOR_LINKS = (
    *("eval.", "text.", "model.", "data.split", "graph.sampling", "graph.fanout"),
    *("graph.nodes", "graph.mask_targets", "graph.hidden_share", "graph.densify_"),
    *("graph.similarity_threshold", "train.regime", "train.negatives", "train.loss"),
    *("train.popular_negatives", "train.filter_negatives", "train.corruption"),
    *("train.weighting", "train.label_smoothing", "train.sharpness", "train.margin"),
    *("train.relation_prediction", "train.patience", "data.train_share"),
    "train.self_negative",
)
_SET_BY_RECIPES = ("symcl.sampler", "symcl.pairs")  # Ready for when SymCL is on.
_LEAST_FOR_TOWERS = 16
_ONLY_FOR_TOWERS = ("text.neighbour_names", "text.earlier_batches", "text.rerank_hops")
_NOT_FOR_TOWERS = (
    *("train.regime", "train.negatives", "train.popular_negatives", "train.loss"),
    *("train.filter_negatives", "train.corruption", "train.weighting", "train.penalty"),
    *("train.relation_prediction", "train.self_negative"),
)


def check_link_settings(settings: Settings) -> None:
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
    if settings.model.paths and not settings.text.model:
        raise JaxkgError("model.paths needs text.model, to find similar entities.")
    if settings.model.text == "towers":
        _check_towers(settings)
    elif settings.text.model and graph.encoder == "none":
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


def _check_towers(settings: Settings) -> None:
    if not settings.text.model:
        raise JaxkgError("model.text=towers needs a BERT to tune: set text.model.")
    if settings.text.max_tokens < _LEAST_FOR_TOWERS:
        raise JaxkgError(
            "A tower reads an entity and a relation together, so text.max_tokens must "
            f"be at least {_LEAST_FOR_TOWERS}."
        )
    others = {
        "graph.encoder": settings.graph.encoder != "none",
        "model.paths": settings.model.paths,
        "text.lexical": settings.text.lexical,
        "text.fasttext": settings.text.fasttext,
    }
    for name, is_set in others.items():
        if is_set:
            raise JaxkgError(
                f"With model.text=towers the towers are the whole model, so {name} "
                "cannot be used. Leave it out, or use --preset=text."
            )


def idle_settings(settings: Settings, base: Settings) -> list[str]:
    """A note for each setting that differs from `base` and that nothing will read."""
    before = base.flat()
    idle = _idle_for_classes() if settings.classifier.method else _idle(settings)
    if not settings.symcl.weight:
        shaping = _named("symcl.") - {"symcl.weight", *_SET_BY_RECIPES}
        idle |= dict.fromkeys(shaping, "symcl.weight=0")
    return [
        f"{name} has no effect with {idle[name]}."
        for name, value in settings.flat().items()
        if name in idle and value != before[name]
    ]


def _idle_for_classes() -> dict[str, str]:
    return dict.fromkeys(_named(*_FOR_LINKS) - {"model.dim"}, "a classifier")


def _idle(settings: Settings) -> dict[str, str]:
    """Each setting that this link predictor does not read, and the cause."""
    model, train = settings.model, settings.train
    taken = scorer_options(scorer_class(model.scorer))
    offered = set().union(*map(scorer_options, SCORERS.values()))
    idle = {f"model.{name}": f"the {model.scorer} scorer" for name in offered - taken}
    idle |= dict.fromkeys(_named(*_FOR_CLASSES), "link prediction")
    if settings.graph.encoder == "none":
        idle |= dict.fromkeys(_named("graph.") - {"graph.encoder"}, "no graph.encoder")
    if not settings.text.model:
        idle |= dict.fromkeys(_named("text.") - {"text.model"}, "no text.model")
    if train.regime in ("1vsall", "kvsall"):
        drawing = ("train.negatives", "train.self_negative")
        idle |= dict.fromkeys(drawing, f"train.regime={train.regime}")
    if train.loss != "softmax":
        idle["train.self_negative"] = f"train.loss={train.loss}"
    if model.text == "towers":
        unread = _named("model.", *_NOT_FOR_TOWERS) - {"model.text"}
        return idle | dict.fromkeys(unread, "model.text=towers")
    if settings.text.model:
        idle |= dict.fromkeys(_ONLY_FOR_TOWERS, "a frozen text model")
    if train.loss != "margin":
        idle["train.margin"] = f"train.loss={train.loss}"
    if train.penalty == "none" and train.penalty_weight:
        idle["train.penalty_weight"] = "train.penalty=none"
    return idle


def _named(*starts: str) -> set[str]:
    return {name for name in declarations() if name.startswith(starts)}


def _check_scorer(settings: Settings) -> None:
    model, train = settings.model, settings.train
    scorer = scorer_class(model.scorer)
    step = scorer.dim_multiple
    if model.dim and model.dim % step:
        raise JaxkgError(
            f"{model.scorer} needs model.dim to divide by {step}, not {model.dim}. "
            f"The nearest is {max(step, round(model.dim / step) * step)}."
        )
    if train.penalty not in ("none", "l2") and not hasattr(scorer, train.penalty):
        defined = [name for name in ("n3", "dura") if hasattr(scorer, name)]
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
