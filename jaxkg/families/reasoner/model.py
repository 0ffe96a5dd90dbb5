"""What a run stores of the reasoner, beside its first stage."""

import copy
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Bool

from jaxkg.families.reasoner.mining import Rules
from jaxkg.families.reasoner.network import Network
from jaxkg.families.reasoner.sources import Alike


def room_for_rules(facts: int, relations: int) -> int:
    """A stored array needs a shape that the dataset alone gives."""
    return min(2**18, 32 * facts) + 8 * relations + 16


class Reasoned(nnx.Module):
    """`helps` is false if validation preferred the first stage alone."""

    def __init__(
        self,
        first: Any,
        networks: tuple[Network, Network],
        helps: bool,
        rules: Rules,
        room: int,
        mined: Bool[np.ndarray, " entities"],
        alike: Alike | None,
    ) -> None:
        self.first: Any = nnx.data(first)
        self.network, self.bare = networks
        self.helps, self.mined = nnx.Variable(np.array(helps)), nnx.Variable(mined)
        size = rules.table.shape[1]
        self.rule_count = nnx.Variable(np.array(size, np.int32))
        self.rule_table = nnx.Variable(np.pad(rules.table, [(0, 0), (0, room - size)]))
        self.alike = None if alike is None else nnx.Variable(alike)

    def with_first(self, first: Any) -> "Reasoned":
        """A copy that shares all its arrays."""
        model = copy.copy(self)
        model.first = nnx.data(first)
        return model

    def rules(self) -> Rules:
        table = np.asarray(self.rule_table[...])
        return Rules(table[:, : int(self.rule_count[...])].copy())

    def alike_texts(self) -> Alike | None:
        return None if self.alike is None else np.asarray(self.alike[...])
