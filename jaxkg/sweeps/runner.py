"""Running one task's trials, and skipping those that are done."""

import contextlib
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.store.locks import Taken
from jaxkg.sweeps import search
from jaxkg.sweeps.folder import Record, SweepFolder
from jaxkg.sweeps.grid import Grid, spelled
from jaxkg.sweeps.inputs import Inputs, settings_of
from jaxkg.sweeps.plan import Group, Plan, Trial
from jaxkg.sweeps.trial import Pruner, run_trial

_ENDED = ("finished", "pruned", "failed")


@dataclass(frozen=True)
class Runner:
    folder: SweepFolder
    plan: Plan
    space: Grid  # For a search to draw from.
    trials: list[Trial]
    retry: bool
    overwrite: bool

    def run(self, inputs: Mapping[str, Inputs]) -> None:
        """Among several datasets, one that cannot be read does not stop the others."""
        for trial in () if self.overwrite else self.trials:
            self._clear_if_stale(trial)
        refusals, ran = [], False
        by_source = itertools.groupby(self.trials, lambda t: inputs[t.group.name])
        for source, own in by_source:
            trials = list(own)
            try:
                for trial in trials:
                    source.read(trial)
            except JaxkgError as error:
                refusals.append(error)
                if len(trials) < len(self.trials):
                    say(f"Skipped {trials[0].group.name.partition('/')[0]}: {error}")
                continue
            self._run_on(source, trials)
            source.release()
            ran = True
        if refusals and not ran:
            raise refusals[0]

    def _run_on(self, source: Inputs, trials: list[Trial]) -> None:
        for trial in trials:
            for seeded in (trial, *self.plan.other_seeds(trial)):
                self._clear_if_stale(seeded, source)
        self.folder.write_plan(self.plan)
        numbers = {trial.name: number for number, trial in enumerate(self.trials, 1)}
        for group, own in itertools.groupby(trials, lambda trial: trial.group):
            for trial in own:
                title = f"Trial {numbers[trial.name]} of {len(numbers)}"
                self._attempt(trial, source, title)
            for trial in self._winners_seeds(group):
                self._attempt(trial, source, "The search's best")

    def _clear_if_stale(self, trial: Trial, source: Inputs | None = None) -> None:
        """Refuses or removes an earlier trial of this name with other inputs."""
        if not (record := self.folder.record(trial)):
            return
        before, now, drawn = record["identity"], trial.identity, _drawn(trial, record)
        if names := [n for n in before | now if before.get(n, ()) != now.get(n, ())]:
            old, new = (spelled(s.get(names[0], "not given")) for s in (before, now))
            change = f"{names[0]} was {old} and is now {new}"
        elif source and record["data"] != source.read(drawn).fingerprint:
            change = "the data has changed"
        else:
            return
        if not self.overwrite:
            raise JaxkgError(
                f"{self.folder.path} holds trials of another sweep: {change}. Choose "
                "another --out, or replace them with --overwrite."
            )
        self.folder.forget(trial)

    def _attempt(self, trial: Trial, source: Inputs, title: str) -> None:
        if self._is_done(trial):
            return
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self.folder.claim(trial))
            except Taken:
                say(f"{title}: {trial.name} is left to the job that is running it.")
                return
            if self._is_done(trial):  # Another job may have just ended it.
                return
            prune = None
            if trial.space and trial.seed == self.plan.seeds[0]:
                trial, prune = self._searched(trial, source)
            say(f"\n{title}: {trial.name}")
            if trial.space:
                say(" ".join(f"--{f}={spelled(v)}" for f, v in trial.values.items()))
            say(self._outcome(run_trial(self.folder, trial, source, prune)))

    def _is_done(self, trial: Trial) -> bool:
        status = self.folder.record(trial).get("status")
        return status in _ENDED and not (self.retry and status == "failed")

    def _outcome(self, record: Record) -> str:
        if record["status"] == "failed":
            return f"Failed: {record['error']}"
        if record["status"] == "pruned":
            return "Pruned: it was below the median of the earlier trials."
        score = record["valid"].get(metric := self.plan.metric)
        shown = "not measured" if score is None else f"{score:.4f}"
        return f"Finished: validation {metric} {shown}."

    def _searched(self, trial: Trial, source: Inputs) -> tuple[Trial, Pruner]:
        """The trial with its values: those that it started with, or else new ones."""
        space = self.space or search.default_space(settings_of(trial))
        peers = self.plan.searched(trial.group)
        records = [self.folder.current(peer) for peer in peers if peer != trial]
        earlier, metric = list(filter(None, records)), self.plan.metric
        values = self.folder.record(trial).get("values") or search.draw(
            space,
            earlier,
            metric,
            seed=(trial.seed, peers.index(trial)),
            check=lambda drawn: source.checked(replace(trial, values=drawn)),
        )
        return replace(trial, values=values), search.pruner(space, earlier, metric)

    def _winners_seeds(self, group: Group) -> list[Trial]:
        """The best trial's other seeds, once every trial of the search has ended."""
        ends = [(t, self.folder.current(t)) for t in self.plan.searched(group)]
        scored = [end for end in ends if self.plan.metric in end[1].get("valid", {})]
        if not scored or any(record.get("status") not in _ENDED for _, record in ends):
            return []
        best = max(scored, key=lambda end: end[1]["valid"][self.plan.metric])
        return self.plan.other_seeds(_drawn(*best))


def _drawn(trial: Trial, record: Record) -> Trial:
    return replace(trial, values=record["values"])
