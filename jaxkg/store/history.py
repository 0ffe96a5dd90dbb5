"""How far a run has come, and the decisions that follow from its validations."""

import math
from dataclasses import dataclass, field
from typing import Any

from jaxkg.errors import JaxkgError

_PLATEAU = 3  # Validations without gain after which the plateau schedule halves.


@dataclass
class History:
    """Plain values only: a checkpoint stores this as JSON."""

    step: int = 0
    epochs: list[dict[str, Any]] = field(default_factory=list)
    # The running epoch's summed measurements, steps and seconds.
    sums: dict[str, float] = field(default_factory=dict)
    steps: int = 0
    seconds: float = 0.0
    best_score: float | None = None
    best_epoch: int = 0
    stale: int = 0  # Validations since the best one.
    halvings: int = 0

    @property
    def best_step(self) -> int | None:
        return self.epochs[self.best_epoch - 1]["step"] if self.best_epoch else None

    def add(self, steps: int, sums: dict[str, float], seconds: float) -> None:
        if not math.isfinite(sums["loss"]):
            raise JaxkgError(
                f"The loss diverged between steps {self.step} and {self.step + steps}. "
                "Lower train.learning_rate, or set train.clip_norm."
            )
        self.step += steps
        self.steps += steps
        self.seconds += seconds
        self.sums = {name: self.sums.get(name, 0) + sums[name] for name in sums}

    def end_epoch(self, learning_rate: float) -> dict[str, Any]:
        means = {name: total / self.steps for name, total in self.sums.items()}
        row = {"epoch": len(self.epochs) + 1, "step": self.step, **means}
        row |= {"learning_rate": learning_rate, "seconds": round(self.seconds, 3)}
        self.epochs.append(row)
        self.sums, self.steps, self.seconds = {}, 0, 0.0
        return row

    def judge(self, score: float) -> bool:
        """Records a validation of the last epoch, and says whether it is the best."""
        if self.best_score is None or score > self.best_score:
            self.best_score, self.best_epoch, self.stale = score, len(self.epochs), 0
        else:
            self.stale += 1
            self.halvings += self.stale % _PLATEAU == 0
        return self.stale == 0
