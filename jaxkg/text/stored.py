"""A run's text model and its entities' text features, both kept in the run folder."""

import functools
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxkg.config.settings import Settings
from jaxkg.data.arrays import stored_array
from jaxkg.graph.ragged import Ids
from jaxkg.progress import say
from jaxkg.store.checkpoints import Checkpoints
from jaxkg.store.folder import RunFolder
from jaxkg.store.locations import copy
from jaxkg.store.writing import replacing

_FEATURES, _WRITTEN_LAST = "features.npy", "bert/tokenizer_config.json"


class StoredText:
    """The text modules are slow to import, so each method imports what it needs."""

    def __init__(self, settings: Settings, folder: RunFolder) -> None:
        self._settings, self._folder = settings, folder

    @functools.cached_property
    def model(self) -> Any:
        """The run's own copy, as `TextFeatures`."""
        from jaxkg.text.features import TextFeatures

        with self._folder.unchanged():
            return TextFeatures(self._settings.text, self._folder / "text")

    def make(self, texts: list[str], in_training: Ids, *, encodes: bool) -> None:
        """Saves the text model, tuned if asked, and if it `encodes`, the features."""
        from jaxkg.text.features import TextFeatures
        from jaxkg.text.tuning import tune

        settings, folder = self._settings, self._folder
        if (folder / "text" / (_FEATURES if encodes else _WRITTEN_LAST)).exists():
            return
        model = TextFeatures(settings.text)
        seen = [texts[entity] for entity in in_training]
        if settings.text.lexical:
            model.count_words(seen)
        checkpoints = Checkpoints(folder / "checkpoints" / "text")
        tune(model, seen, settings.text, settings.seed, checkpoints=checkpoints)
        features = _encoded(model, texts) if encodes else None
        folder.discard("text")
        model.save(folder / "text")
        _save_features(folder, features)

    def features(self) -> Float[np.ndarray, "entities width"]:
        return stored_array(self._folder / "text" / _FEATURES)

    def encode(self, texts: list[str]) -> Float[np.ndarray, "texts width"]:
        return _encoded(self.model, texts)

    def copy_to(self, folder: RunFolder, features: np.ndarray | None) -> None:
        folder.discard("text")
        with self._folder.unchanged() as own:
            for name in own.own_files("text"):
                copy(own.path / name, (folder / "text").parent / name)
        _save_features(folder, features)


def _encoded(model: Any, texts: list[str]) -> Float[np.ndarray, "texts width"]:
    features = model.encode(texts)
    for note in model.notes:
        say(note)
    return features


def _save_features(folder: RunFolder, features: np.ndarray | None) -> None:
    if features is not None:
        with replacing(folder / "text" / _FEATURES) as draft:
            np.save(draft, features)
