"""Reading the link job's data, and choosing its preset."""

from typing import Any

from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.dataset import Dataset
from jaxkg.data.loading import load_dataset
from jaxkg.progress import say


def read_link_data(
    data: Any, preset: str | None, given: dict[str, Any]
) -> tuple[str, Settings, Dataset]:
    name = preset or "complex"
    settings = Settings().updated(read_preset(name) | given)
    dataset = load_dataset(
        data,
        settings.data,
        seed=settings.seed,
        held_out_relations=settings.eval.relations,
    )
    for note in dataset.notes:
        say(note)
    say(
        f"{len(dataset.entities):,} entities, {len(dataset.relations):,} relations; "
        f"{len(dataset.train):,} training, {len(dataset.valid):,} validation and "
        f"{len(dataset.test):,} test triples."
    )
    if not preset:
        say("Preset complex: the default for links between known entities.")
    return name, settings, dataset
