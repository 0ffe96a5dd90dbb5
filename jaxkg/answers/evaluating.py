"""`evaluate`: from what a user gives to the triples to rank, and their graph."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxkg.answers.answerer import Answerer
from jaxkg.answers.labels import numbered, read_for
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Triples
from jaxkg.data.doubts import held_out_faults
from jaxkg.data.loading import load_dataset
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.evaluator import Evaluator
from jaxkg.progress import say


def to_evaluate(
    answerer: Answerer,
    refitted: bool,
    split: str | None,
    triples: Any,
    graph: Any,
    given: Mapping[str, Any] | None,
) -> tuple[str, Answerer, Evaluator, np.ndarray]:
    """The name of what is to be ranked, the model, its evaluator, the triples."""
    if split and triples is not None:
        raise JaxkgError("Give a split or triples, not both.")
    own = answerer.family.settings
    settings = Settings(own.seed, eval=own.eval)
    settings = settings.updated({"data.split": "uniform", **(given or {})})
    if graph is not None:
        reading = settings.updated({} if triples is None else {"data.holdout": 0})
        answerer = answerer.over(load_dataset(graph, reading.data, seed=settings.seed))
    elif refitted and triples is None:
        raise JaxkgError(
            "This model was refitted on its held-out triples, so ranking them now "
            "would mislead. Give other triples, or train with train.refit=false."
        )
    if triples is None:
        dataset = answerer.dataset
        held = [name for name in ("test", "valid") if len(getattr(dataset, name))]
        name = split_name(split, held)
        ids = getattr(dataset, name)
    else:
        read = read_for(answerer, triples, given, "evaluate")
        answerer, ids, _ = numbered(answerer, read)
        name, test = "test", np.concatenate([answerer.dataset.test, ids])
        dataset = dataclasses.replace(answerer.dataset, test=test)
    evaluator = Evaluator(dataset, settings.eval).of_split(name)
    return name, answerer, evaluator, _to_rank(evaluator, ids)


def _to_rank(evaluator: Evaluator, triples: Triples) -> Triples:
    """Those of `eval.relations`, with a note on all that could mislead."""
    kept = evaluator.reported(triples)
    if len(kept) < len(triples):
        rule = f"eval.relations is {','.join(evaluator.settings.relations or ())}"
        mend = "Pass --eval.relations=auto to rank every relation."
        if not len(kept):
            raise JaxkgError(f"{rule}, and no triple here has such a relation. {mend}")
        say(f"Ranking {len(kept):,} of {len(triples):,} triples, as {rule}. {mend}")
    if (
        trained_on := held_out_faults(evaluator.dataset)["in_training"]
        .has_it(kept)
        .sum()
    ):
        say(f"{trained_on:,} of these {len(kept):,} triples have a copy in training.")
    return kept


def split_name(split: str | None, held: list[str]) -> str:
    name = split or next(iter(held), "test")
    if name not in held:
        raise JaxkgError(
            f"There is no {name!r} split to evaluate; the held-out splits are: "
            f"{', '.join(held) or 'none'}. Give a file with --triples."
        )
    return name
