"""Every family of link predictors."""

from jaxkg.config.settings import Settings
from jaxkg.families.base import Family
from jaxkg.families.comet.family import Comet
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.families.reasoner.family import Reasoning
from jaxkg.families.towers.family import TextTowers

FAMILIES: list[type[Family]] = [TextTowers, Comet, Embeddings]


def family_for(settings: Settings) -> type[Family]:
    """The first that applies, with the reasoner around it if that is asked for."""
    first = next(family for family in FAMILIES if family.applies(settings))
    return Reasoning.around(first, settings) if Reasoning.applies(settings) else first
