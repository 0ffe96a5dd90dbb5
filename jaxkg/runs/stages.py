"""One fit within a run, which a resumed run continues or, if it is done, reads."""

from collections.abc import Callable
from typing import Any

from flax import nnx

from jaxkg.runs.folder import RunFolder
from jaxkg.training import checkpoints
from jaxkg.training.history import History


class Stage:
    def __init__(self, folder: RunFolder, name: str) -> None:
        self._folder = folder
        self._result = folder / "checkpoints" / name / "result"
        self.checkpoints = checkpoints.Checkpoints(self._result.parent)

    def result(
        self, abstract: Callable[[], Any], train: Callable[[], tuple[Any, History]]
    ) -> tuple[Any, History]:
        """The trained model and its history, both saved before they are returned."""
        if self._result.exists():
            notes = checkpoints.load_notes(self._result)
            return load_model(self._result, abstract()), History(**notes)
        model, history = train()
        self._result.parent.mkdir(parents=True, exist_ok=True)
        checkpoints.save(self._result, nnx.state(model), vars(history))
        return model, history

    def publish(self) -> None:
        """Makes this stage's model the run's."""
        self._folder.discard("weights")
        self._result.rename(self._folder / "weights")


def load_model(path: Any, abstract: nnx.Module) -> Any:
    """Fills a model that has only shapes, and sets it for inference."""
    graphdef, like = nnx.split(abstract)
    model = nnx.merge(graphdef, checkpoints.load(path, like))
    model.eval()
    return model
