"""One fit within a run, which a resumed run continues or, if it is done, reads."""

from collections.abc import Callable
from typing import Any

from flax import nnx

from jaxkg import cluster
from jaxkg.store import checkpoints, locations
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.store.layout import run_files


class Stage:
    def __init__(self, folder: RunFolder, name: str) -> None:
        self._folder, self._name = folder, name
        self._result = folder / "checkpoints" / name / "result"
        self.checkpoints = checkpoints.Checkpoints(self._result.parent)

    def result(
        self, abstract: Callable[[], Any], train: Callable[[], tuple[Any, History]]
    ) -> tuple[Any, History]:
        """The trained model and its history, both saved before they are returned."""

        def read() -> tuple[Any, History]:
            notes = checkpoints.load_notes(self._result)
            return load_model(self._result, abstract()), History(**notes)

        folder = self._folder
        if cluster.is_first() and folder.manifest().get("published") == self._name:
            # A kill came during or after `publish`, which will be called again.
            for name in run_files(folder.path, ["weights"]):
                back = self._result / name.removeprefix("weights/")
                locations.move(folder.path / name, back)
        is_done = cluster.from_first(bool(locations.children(self._result)))
        if is_done and (found := checkpoints.unless_damaged(read)):
            return found
        folder.upload()
        model, history = train()
        checkpoints.save(self._result, nnx.state(model), vars(history))
        return model, history

    def publish(self) -> None:
        """Makes this stage's model the run's."""
        self._folder.discard("weights")
        self._folder.note(published=self._name)
        for name in locations.files_in(self._result) if cluster.is_first() else ():
            locations.move(self._result / name, self._folder / "weights" / name)


def load_model(path: Any, abstract: nnx.Module, *, partial: bool = False) -> Any:
    """Fills a model that has only shapes, and sets it for inference."""
    graphdef, like = nnx.split(abstract)
    model = nnx.merge(graphdef, checkpoints.load(path, like, partial=partial))
    model.eval()
    return model
