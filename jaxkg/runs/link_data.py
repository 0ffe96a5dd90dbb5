"""Reading the link job's data, and choosing its preset."""

from collections.abc import Mapping
from typing import Any

from jaxkg.config.files import preset_names, read_preset
from jaxkg.config.settings import Settings
from jaxkg.data import loading
from jaxkg.data.dataset import Dataset
from jaxkg.data.loading import prepared, read_as_given
from jaxkg.data.suitability import check_has_text, suited_preset
from jaxkg.progress import say


def load_dataset(data: Any, settings: Mapping[str, Any] | None = None) -> Dataset:
    """Reads and splits anything that `train` takes, for a training loop of your own.

    The result has `train`, `valid` and `test`, as rows of (head, relation, tail) ids;
    `entities` and `relations`, with their `labels`; and two indexes: `graph`, of the
    training triples, and `known_graph`, of all of them.

    Args:
        settings: `seed` and `data.*` settings.
    """
    given = Settings().updated(settings or {})
    return loading.load_dataset(data, given.data, seed=given.seed)


def read_link_data(
    data: Any, preset: str | None, given: dict[str, Any]
) -> tuple[str, Settings, Dataset]:
    settings = Settings().updated((read_preset(preset) if preset else {}) | given)
    as_given, choice = read_as_given(data, settings.data), []
    if not preset:
        preset, reason = _choose_preset(as_given, given)
        settings = Settings().updated(read_preset(preset) | given)
        choice = [f"Using the {preset} preset: {reason}."]
    if settings.text.model:
        check_has_text(as_given)
    if settings.eval.folds:
        dataset = loading.folded(as_given, settings, 0)
    else:
        seed, named = settings.seed, settings.eval.relations
        dataset = prepared(as_given, settings.data, seed=seed, held_out_relations=named)
    for note in (*choice, *dataset.notes):
        say(note)
    say(
        f"{len(dataset.entities):,} entities, {len(dataset.relations):,} relations; "
        f"{len(dataset.train):,} training, {len(dataset.valid):,} validation and "
        f"{len(dataset.test):,} test triples."
    )
    return preset, settings, dataset


def _choose_preset(dataset: Dataset, given: dict[str, Any]) -> tuple[str, str]:
    scorer = given.get("model.scorer")
    if given.get("model.text") == "towers":
        return "simkgc", "text towers are asked for"
    if given.get("model.text") == "generator":
        return "comet", "a text generator is asked for"
    if given.get("text.model"):
        return "text", "a text model is given"
    if scorer in preset_names():
        return scorer, "that scorer is given"
    if scorer:
        return "plain", "it asks nothing special of a scorer"
    return suited_preset(dataset)
