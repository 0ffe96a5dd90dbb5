"""`update`: from a finished run and more facts to a new run."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxkg.config.settings import UPDATABLE, checked
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.calibration import calibrate
from jaxkg.families.embeddings.family import LinkSetup
from jaxkg.families.embeddings.model import Encoded
from jaxkg.families.embeddings.updating import learn
from jaxkg.graph.index import Graph
from jaxkg.graph.signed import with_inverses
from jaxkg.progress import say
from jaxkg.ranking.metrics import rank_metrics
from jaxkg.ranking.ranks import filtered_ranks
from jaxkg.runs.link_run import LinkRun
from jaxkg.runs.loading import load
from jaxkg.runs.new_facts import Grown, grown
from jaxkg.store.folder import RunFolder
from jaxkg.store.inputs import tracks_inputs
from jaxkg.store.locations import copy, naming_failure
from jaxkg.store.stages import Stage
from jaxkg.training.memory import naming_exhaustion


@tracks_inputs
def update(
    run: Any,
    data: Any,
    out: str | os.PathLike[str],
    *,
    freeze: bool = False,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> LinkRun:
    """Adds facts to a run, or resumes doing so, and returns the new run in `out`.

    Args:
        run: A finished run or its folder, which is left as it is.
        data: The facts, in any form that `train` takes. Known ones are skipped.
        freeze: Train only the weights of new entities and relations.
        settings: How to read the data, and how long and fast to train.
    """
    old = load(run) if isinstance(run, str | os.PathLike) else run
    if not isinstance(old, LinkRun):
        raise old.not_for_links("update")
    if old.settings.model.text == "towers":
        raise JaxkgError(
            "Text towers cannot be updated. They answer for new entities as they are; "
            "to learn new facts, train again on all of them."
        )
    folder, given = RunFolder(out), checked(settings or {})
    if fixed := [name for name in given if name not in UPDATABLE]:
        raise JaxkgError(
            f"An update cannot change {fixed[0]}. It takes {', '.join(UPDATABLE)}."
        )
    if folder.path.resolve().is_relative_to(old.path.resolve()):
        raise JaxkgError(f"An update leaves {old.path} as it is. Choose another --out.")
    folder.require_writable(overwrite)
    new = grown(old, data, {n: v for n, v in given.items() if n.startswith("data.")})
    with (
        naming_exhaustion("train.batch_size"),
        folder.writing(overwrite=overwrite) as work,
    ):
        asked = old.settings.updated(given).flat() | {"--freeze": freeze}
        asked["the old run"] = old.folder.identity()
        if work.begin("links", old.preset, new.dataset.fingerprint(), asked, overwrite):
            work.write_inputs(old.settings, new.dataset)
        _update(old, new, given, freeze, work)
    return load(out)


def _update(
    old: LinkRun, new: Grown, given: dict[str, Any], freeze: bool, folder: RunFolder
) -> None:
    dataset = new.dataset
    setup = LinkSetup(dataset, old.settings, _features(old, new, folder))
    setup = setup.with_all_facts() if new.refitted else setup
    stage = Stage(folder, "update")
    train = functools.partial(
        learn, old.trained, setup, new.facts, given, freeze, stage
    )
    model, history = stage.result(setup.abstract_model, train)
    folder.write_history(history.epochs)

    encoded, evaluator = setup.encode(model), setup.evaluator
    if len(setup.dataset.valid):
        calibration = calibrate(encoded, evaluator)
    else:
        calibration = old.calibration.moved_to(encoded, setup.dataset)
    calibration.save(folder)
    say(str(calibration))
    earlier = old.metrics.items() if new.refitted else ()
    metrics = {name: measured | {"before_update": True} for name, measured in earlier}
    for name in ("test", "valid"):
        triples = evaluator.reported(getattr(setup.dataset, name))
        if len(triples) and not metrics:
            metrics[name] = evaluator.metrics(encoded, triples) | {
                "before_refit": False
            }
    folder.write_metrics(metrics)
    summary = {
        "new_facts": len(new.facts),
        "new_entities": len(dataset.entities) - len(old.dataset.entities),
        "new_relations": len(dataset.relations) - len(old.dataset.relations),
        "frozen": freeze,
        "old_test": _before_and_after(old, new, encoded),
    }
    folder.note(refitted=new.refitted, update=summary)
    stage.publish()


def _features(old: LinkRun, new: Grown, folder: RunFolder) -> np.ndarray | None:
    """Copies the text model, and encodes the new entities with it."""
    if (features := old.trained.setup.features) is None:
        return None
    if texts := new.dataset.entities.texts()[len(features) :]:
        features = np.vstack([features, old.trained.encode_texts(texts)])
    folder.discard("text")
    with old.folder.unchanged(), naming_failure(folder / "text"):
        for name in old.folder.own_files("text"):
            copy(old.path / name, (folder / "text").parent / name)
        np.save(folder / "text" / "features.npy", features)
    return features


def _before_and_after(old: LinkRun, new: Grown, encoded: Encoded) -> dict | None:
    """The old test triples' MRR among the old entities, under one filter."""
    triples = old.trained.setup.evaluator.reported(old.dataset.test)
    if not len(triples):
        return None
    entities, facts = len(old.dataset.entities), new.dataset.known
    facts = facts[old.dataset.has_labels_of(facts)]
    settings = old.settings.eval

    def mrr(model: Encoded) -> float:
        count = len(model.relations) // 2
        ranks = filtered_ranks(
            dataclasses.replace(model, candidates=model.take(jnp.arange(entities))),
            with_inverses(triples, count),
            Graph(facts, entities, count),
            batch_size=settings.batch_size,
            drop_self=settings.protocol == "inductive-paper",
        )
        return rank_metrics(ranks.mean)["mrr"]

    measured = not old.refitted and len(facts) == len(old.dataset.known)
    return {
        "mrr_before": old.metrics["test"]["mrr"]
        if measured
        else mrr(old.trained.encoded),
        "mrr_after": mrr(encoded),
        "count": 2 * len(triples),
        "trained_on": old.refitted,
    }
