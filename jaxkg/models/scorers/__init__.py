"""Scorers, by the name that `model.scorer` takes."""

from jaxkg.models.scorers.base import Scorer
from jaxkg.models.scorers.complex import ComplEx
from jaxkg.models.scorers.conve import ConvE
from jaxkg.models.scorers.convtranse import ConvTransE
from jaxkg.models.scorers.distmult import DistMult
from jaxkg.models.scorers.duale import DualE
from jaxkg.models.scorers.hake import Hake
from jaxkg.models.scorers.mlp import Mlp
from jaxkg.models.scorers.quate import QuatE
from jaxkg.models.scorers.rescal import Rescal
from jaxkg.models.scorers.rotate import RotatE
from jaxkg.models.scorers.transe import TransE

SCORERS: dict[str, type[Scorer]] = {
    "complex": ComplEx,
    "conve": ConvE,
    "convtranse": ConvTransE,
    "distmult": DistMult,
    "duale": DualE,
    "hake": Hake,
    "mlp": Mlp,
    "quate": QuatE,
    "rescal": Rescal,
    "rotate": RotatE,
    "transe": TransE,
}
