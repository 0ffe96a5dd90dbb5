"""A run's text model and its entities' text features, both kept in the run folder."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxkg.config.text import TextSettings
from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.runs.folder import RunFolder
from jaxkg.runs.link_setup import LinkSetup
from jaxkg.runs.writing import replacing
from jaxkg.training.checkpoints import Checkpoints

Features = Float[np.ndarray, "entities width"]
_FEATURES = "features.npy"


def text_model(settings: TextSettings, folder: RunFolder | None = None) -> Any:
    """The model that the settings name, or the copy that a run holds."""
    from jaxkg.text.features import TextFeatures  # Slow to import.

    return TextFeatures(settings, folder / "text" if folder else None)


def entity_features(setup: LinkSetup, folder: RunFolder) -> Features:
    """Tunes the text model if asked, encodes every entity, and saves both."""
    from jaxkg.training.masked_lm import tune

    path, settings = folder / "text" / _FEATURES, setup.settings
    if not path.exists():
        model, texts = text_model(settings.text), setup.dataset.entities.texts()
        tune(
            model,
            [texts[entity] for entity in setup.pool],
            settings.text,
            settings.seed,
            checkpoints=Checkpoints(folder / "checkpoints" / "text"),
        )
        features = encode_texts(model, texts)
        folder.discard("text")
        model.save(folder / "text")
        with replacing(path) as draft:
            np.save(draft, features)
    return stored_features(folder)


def encode_texts(model: Any, texts: list[str]) -> Features:
    features = model.encode(texts)
    for note in model.notes:
        say(note)
    return features


def stored_features(folder: RunFolder) -> Features:
    path = folder / "text" / _FEATURES
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise JaxkgError(f"{path} is missing or damaged: {error}") from None
