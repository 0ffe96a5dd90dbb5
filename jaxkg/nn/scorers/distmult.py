"""DistMult (Yang et al., 2015, https://arxiv.org/abs/1412.6575)."""

from jaxkg.nn.scorers.base import Queries, Relations, Vectors
from jaxkg.nn.scorers.bilinear import Diagonal


class DistMult(Diagonal):
    """`sum(h * r * t)`."""

    def query(self, heads: Vectors, relations: Relations) -> Queries:
        return heads * relations
