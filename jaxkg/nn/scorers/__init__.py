"""Scorers, by the name that `model.scorer` takes."""

from jaxkg.nn.scorers.base import Scorer
from jaxkg.nn.scorers.complex import ComplEx
from jaxkg.nn.scorers.conve import ConvE
from jaxkg.nn.scorers.convtranse import ConvTransE
from jaxkg.nn.scorers.distmult import DistMult
from jaxkg.nn.scorers.duale import DualE
from jaxkg.nn.scorers.hake import Hake
from jaxkg.nn.scorers.mlp import Mlp
from jaxkg.nn.scorers.quate import QuatE
from jaxkg.nn.scorers.rescal import Rescal
from jaxkg.nn.scorers.rotate import RotatE
from jaxkg.nn.scorers.transe import TransE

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
