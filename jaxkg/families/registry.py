"""Every family of link predictors."""

from jaxkg.config.settings import Settings
from jaxkg.families.base import Family
from jaxkg.families.comet.family import Comet
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.families.paths.family import WithPaths
from jaxkg.families.towers.family import TextTowers

FAMILIES: list[type[Family]] = [TextTowers, Comet, WithPaths, Embeddings]


def family_for(settings: Settings) -> type[Family]:
    """The first that applies."""
    return next(family for family in FAMILIES if family.applies(settings))
