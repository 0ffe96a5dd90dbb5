"""What a sweep will run: each group's variants, with each seed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from jaxkg.sweeps.grid import Values


@dataclass(frozen=True)
class Group:
    """One dataset with one recipe. Variants are compared within a group."""

    name: str  # Empty, unless a sweep file lists groups.
    preset: str | None
    settings: dict[str, Any]
    published: dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One run. A search's trial has `space`, and draws its values when it starts."""

    group: Group
    variant: str
    values: Values
    seed: int
    space: str | None = None

    @property
    def name(self) -> str:
        """Also its run's path within the sweep."""
        return f"{self.group.name}/{self.variant}/seed-{self.seed}".lstrip("/")

    @property
    def preset(self) -> str | None:
        return self.values.get("preset", self.group.preset)

    @property
    def settings(self) -> dict[str, Any]:
        """What overrides the preset. Every seed gets the first seed's split."""
        first = self.group.settings.get("seed", 0)
        # A refit changes no metric, so it is left for the winner.
        given = {"train.refit": False, "data.seed": first} | self.group.settings
        changes = {name: v for name, v in self.values.items() if name != "preset"}
        return given | changes | {"seed": self.seed}

    @property
    def identity(self) -> dict[str, Any]:
        """An earlier trial of this name is reused only if this matches."""
        if self.space is None:
            asked = {"preset": self.preset} | self.settings
        else:
            undrawn = Trial(self.group, self.variant, {}, self.seed)
            asked = undrawn.identity | {"the search": self.space}
        return json.loads(json.dumps(asked))


@dataclass(frozen=True)
class Plan:
    """Plain values only: the sweep's folder stores this as JSON."""

    groups: list[Group]
    variants: dict[str, Values]  # The first is what the others are compared with.
    seeds: list[int]
    metric: str
    changes: dict[str, Any]  # The command's own settings, for readers of the results.
    search: int = 0
    space: str | None = None

    def trials(self, group: Group) -> Iterator[Trial]:
        """Seed by seed, so that paired differences are known early."""
        for seed in self.seeds:
            for name, values in self.variants.items():
                yield Trial(group, name, values, seed)
        yield from self.searched(group)

    def searched(self, group: Group) -> list[Trial]:
        return [
            Trial(group, f"search-{number:03}", {}, self.seeds[0], self.space)
            for number in range(1, self.search + 1)
        ]

    def other_seeds(self, trial: Trial) -> list[Trial]:
        """A search's trial with each other seed. Only the best trial gets them."""
        seeds = self.seeds[1:] if trial.space else ()
        return [replace(trial, seed=seed) for seed in seeds]
