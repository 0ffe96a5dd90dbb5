"""A sweep's results, worked out from its trials' records."""

from collections.abc import Sequence
from typing import Any

from jaxkg.errors import JaxkgError, suggestion
from jaxkg.results.metrics import Result
from jaxkg.sweeps.folder import SweepFolder
from jaxkg.sweeps.grid import spelled
from jaxkg.sweeps.plan import Group, Plan
from jaxkg.sweeps.statistics import estimate, paired_difference

Row = dict[str, Any]


class SweepResults(Result):
    """What `jaxkg sweep --json` prints. Its tables are `variants` and `trials`."""

    def __init__(self, folder: SweepFolder, plan: Plan | None = None) -> None:
        self.path, plan = folder.path, plan or folder.plan()
        groups, variants, trials = [], [], []
        for group in plan.groups:
            own = _trials(folder, plan, group)
            summaries = _variants(own)
            groups.append(_group(group, summaries, plan.metric))
            variants += summaries
            trials += own
        super().__init__(metric=plan.metric, seeds=plan.seeds, changes=plan.changes)
        self.update(search=plan.search, groups=groups, variants=variants, trials=trials)

    def difference(
        self, first: str, second: str, *, group: str = "", metric: str | None = None
    ) -> Row | None:
        """The test metric of one variant less another's, paired by seed."""
        names = [name["group"] for name in self["groups"]]
        _require("group", group, names)
        trials = [trial for trial in self["trials"] if trial["group"] == group]
        for name in (first, second):
            _require("variant", name, [trial["variant"] for trial in trials])
        metric = metric or self["metric"]
        _require("metric", metric, [name for trial in trials for name in trial["test"]])
        return paired_difference(
            *(
                _by_seed([t for t in trials if t["variant"] == name], "test").get(
                    metric, {}
                )
                for name in (first, second)
            )
        )

    def tables(self) -> dict[str, list[Row]]:
        return {name: _flat(self[name]) for name in ("variants", "trials")}

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def best_variant(variants: Sequence[Row], metric: str) -> Row | None:
    """By its mean on validation data. Test data plays no part.

    One with a failed seed is out, since its mean is of the lucky ones; so is one with
    fewer seeds than another, since a mean of few wins by chance more often.
    """
    sound = [v for v in variants if metric in v["valid"] and not v["failed"]]
    return max(
        sound, key=lambda v: (v["finished"], v["valid"][metric]["mean"]), default=None
    )


def _trials(folder: SweepFolder, plan: Plan, group: Group) -> list[Row]:
    """Those of the plan, and the further seeds that a search's winner has had."""
    further = [more for trial in plan.searched(group) for more in plan.further(trial)]
    rows = []
    for trial in (*plan.trials(group), *further):
        record = folder.current(trial)
        if not record and trial.space and trial.seed != plan.seeds[0]:
            continue
        rows.append(
            {
                "group": group.name,
                "variant": trial.variant,
                "settings": record.get("values", trial.values),
                "seed": trial.seed,
                "status": record.get("status", "not run"),
                "valid": record.get("valid", {}),
                "test": record.get("test", {}),
                "error": record.get("error"),
                "run": trial.name,
                "data": record.get("data"),
            }
        )
    return rows


def _variants(trials: Sequence[Row]) -> list[Row]:
    by_name: dict[str, list[Row]] = {}
    for trial in trials:
        by_name.setdefault(trial["variant"], []).append(trial)
    rows: list[Row] = []
    reference = _by_seed(next(iter(by_name.values())), "test")
    for name, own in by_name.items():
        statuses = [trial["status"] for trial in own]
        row = {"group": own[0]["group"], "variant": name}
        row["settings"] = own[0]["settings"]
        row |= {s: statuses.count(s) for s in ("finished", "failed", "pruned")}
        for split in ("valid", "test"):
            measured = _by_seed(own, split).items()
            row[split] = {m: estimate(list(values.values())) for m, values in measured}
        gaps = {
            metric: paired_difference(values, reference.get(metric, {}))
            for metric, values in _by_seed(own, "test").items()
        }
        row["difference"] = {m: gap for m, gap in gaps.items() if gap and rows}
        rows.append(row)
    return rows


def _group(group: Group, variants: Sequence[Row], metric: str) -> Row:
    """`rival` is the best of those that are compared with the first."""
    best, rival = (best_variant(among, metric) for among in (variants, variants[1:]))
    return {
        "group": group.name,
        "best": best and best["variant"],
        "rival": rival and rival["variant"],
        "published": group.published,
    }


def _by_seed(trials: Sequence[Row], split: str) -> dict[str, dict[int, float]]:
    """Each metric's value for each seed. Only a finished trial has any."""
    values: dict[str, dict[int, float]] = {}
    for trial in trials:
        for metric, value in trial[split].items():
            values.setdefault(metric, {})[trial["seed"]] = value
    return values


def _flat(rows: Sequence[Row]) -> list[Row]:
    """A column for each setting, and such as `test_mrr` and `test_mrr_interval`."""

    def cells(name: str, value: Any) -> Row:
        if name == "settings":
            lists = {f: v for f, v in value.items() if isinstance(v, list | tuple)}
            return value | {field: spelled(items) for field, items in lists.items()}
        if not isinstance(value, dict):
            return {name.removesuffix("_mean"): value}
        parts = (cells(f"{name}_{key}", part) for key, part in value.items())
        return {column: cell for part in parts for column, cell in part.items()}

    flat = [{c: x for item in r.items() for c, x in cells(*item).items()} for r in rows]
    columns = dict.fromkeys(column for row in flat for column in row)
    return [columns | row for row in flat]


def _require(kind: str, name: str, names: Sequence[str]) -> None:
    if name not in names:
        hint = suggestion(name, names) or f" One is {next(iter(names), '')!r}."
        raise JaxkgError(f"This sweep has no {kind} {name!r}.{hint}")
