"""One fit within a run, which a resumed run continues or, if it is done, reads."""

from collections.abc import Callable
from typing import Any

from flax import nnx

from jaxkg import cluster
from jaxkg.store import checkpoints
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History


class Stage:
    def __init__(self, folder: RunFolder, name: str) -> None:
        self._folder = folder
        self._result = folder / "checkpoints" / name / "result"
        self.checkpoints = checkpoints.Checkpoints(self._result.parent)

    def result(
        self, abstract: Callable[[], Any], train: Callable[[], tuple[Any, History]]
    ) -> tuple[Any, History]:
        """The trained model and its history, both saved before they are returned."""

        def read() -> tuple[Any, History]:
            notes = checkpoints.load_notes(self._result)
            return load_model(self._result, abstract()), History(**notes)

        published = self._folder / "weights"
        if cluster.is_first() and published.exists() and not self._result.exists():
            published.rename(self._result)  # A kill came just after `publish`.
        is_done = cluster.from_first(self._result.exists())
        if is_done and (found := checkpoints.unless_damaged(read)):
            return found
        self._folder.upload()
        model, history = train()
        checkpoints.save(self._result, nnx.state(model), vars(history))
        return model, history

    def publish(self) -> None:
        """Makes this stage's model the run's."""
        self._folder.discard("weights")
        if cluster.is_first():
            self._result.rename(self._folder / "weights")


def load_model(path: Any, abstract: nnx.Module) -> Any:
    """Fills a model that has only shapes, and sets it for inference."""
    graphdef, like = nnx.split(abstract)
    model = nnx.merge(graphdef, checkpoints.load(path, like))
    model.eval()
    return model
