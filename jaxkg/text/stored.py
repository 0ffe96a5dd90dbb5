"""A run's text model and its entities' text features, both kept in the run folder."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxkg.config.settings import Settings
from jaxkg.config.text import TextSettings
from jaxkg.data.arrays import stored_array
from jaxkg.data.dataset import Dataset
from jaxkg.families.embeddings.family import LinkSetup
from jaxkg.progress import say
from jaxkg.store.checkpoints import Checkpoints
from jaxkg.store.folder import RunFolder
from jaxkg.store.writing import replacing

Features = Float[np.ndarray, "entities width"]
_FEATURES, _WRITTEN_LAST = "features.npy", "bert/tokenizer_config.json"


def text_model(settings: TextSettings, folder: RunFolder | None = None) -> Any:
    """The model that the settings name, or the copy that a run holds."""
    from jaxkg.text.features import TextFeatures  # Slow to import.

    return TextFeatures(settings, folder / "text" if folder else None)


def store_text(setup: LinkSetup, folder: RunFolder) -> None:
    """Saves the text model, tuned if asked, and a frozen one's entity features."""
    from jaxkg.text.tuning import tune

    settings = setup.settings
    frozen = settings.model.text != "towers"
    if (folder / "text" / (_FEATURES if frozen else _WRITTEN_LAST)).exists():
        return
    model, texts = text_model(settings.text), setup.dataset.entities.texts()
    in_training = [texts[entity] for entity in setup.pool]
    if settings.text.lexical:
        model.count_words(in_training)
    tune(
        model,
        in_training,
        settings.text,
        settings.seed,
        checkpoints=Checkpoints(folder / "checkpoints" / "text"),
    )
    features = encode_texts(model, texts) if frozen else None
    folder.discard("text")
    model.save(folder / "text")
    if features is not None:
        with replacing(folder / "text" / _FEATURES) as draft:
            np.save(draft, features)


def stored_setup(dataset: Dataset, settings: Settings, folder: RunFolder) -> LinkSetup:
    """The setup of a run, with what `store_text` saved."""
    if not settings.text.model:
        return LinkSetup(dataset, settings)
    if settings.model.text != "towers":
        return LinkSetup(dataset, settings, stored_array(folder / "text" / _FEATURES))
    from jaxkg.families.towers.family import TowerSetup

    return TowerSetup(dataset, settings, text=text_model(settings.text, folder))


def encode_texts(model: Any, texts: list[str]) -> Features:
    features = model.encode(texts)
    for note in model.notes:
        say(note)
    return features
