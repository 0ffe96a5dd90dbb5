"""Scorers, by the name that `model.scorer` takes."""

from jaxkg.models.scorers.base import Scorer
from jaxkg.models.scorers.complex import ComplEx

SCORERS: dict[str, type[Scorer]] = {"complex": ComplEx}
