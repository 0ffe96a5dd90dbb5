"""A sweep's results, worked out from its trials' records."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxkg.errors import JaxkgError, suggestion
from jaxkg.results.metrics import Result
from jaxkg.sweeps.folder import SweepFolder
from jaxkg.sweeps.grid import SPLIT, spelled, variant_name
from jaxkg.sweeps.plan import Group, Plan
from jaxkg.sweeps.statistics import Scores, estimate, paired_difference

Row = dict[str, Any]
# Variants that differ in these are measured on different tests, so none is best.
TEST_FIELDS = (
    "data.holdout",
    "data.split",
    "eval.protocol",
    "eval.relations",
    "eval.folds",
)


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
        scores = (
            _scores([trial for trial in trials if trial["variant"] == name], "test")
            for name in (first, second)
        )
        return paired_difference(*(own.get(metric, {}) for own in scores))

    def tables(self) -> dict[str, list[Row]]:
        return {name: _flat(self[name]) for name in ("variants", "trials")}

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def best_variant(variants: Sequence[Row], metric: str) -> Row | None:
    """The one with the highest validation mean, among those with all their seeds.

    A failed seed leaves a mean of the lucky ones, and a mean of fewer seeds wins by
    chance more often.
    """
    sound = [v for v in variants if metric in v["valid"] and not v["failed"]]
    return max(
        sound, key=lambda v: (v["finished"], v["valid"][metric]["mean"]), default=None
    )


def _trials(folder: SweepFolder, plan: Plan, group: Group) -> list[Row]:
    """Those of the plan, and the further seeds that a search's winner has had."""
    further = [
        more for trial in plan.searched(group) for more in plan.other_seeds(trial)
    ]
    rows = []
    for trial in (*plan.trials(group), *further):
        record = folder.current(trial)
        if not record and trial.space and trial.seed != plan.seeds[0]:
            continue
        rows.append(
            {
                "group": group.name,
                "variant": trial.variant
                if trial.space
                else variant_name(_pooled(trial.values)),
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


def _pooled(values: Row) -> Row:
    return {field: value for field, value in values.items() if field != SPLIT}


def _variants(trials: Sequence[Row]) -> list[Row]:
    by_name: dict[str, list[Row]] = {}
    for trial in trials:
        by_name.setdefault(trial["variant"], []).append(trial)
    rows: list[Row] = []
    reference = _scores(next(iter(by_name.values())), "test")
    for name, own in by_name.items():
        statuses = [trial["status"] for trial in own]
        row = {"group": own[0]["group"], "variant": name}
        row["settings"] = _pooled(own[0]["settings"])
        row |= {s: statuses.count(s) for s in ("finished", "failed", "pruned")}
        for split in ("valid", "test"):
            measured = _scores(own, split).items()
            row[split] = {m: estimate(values) for m, values in measured}
        gaps = {
            metric: paired_difference(values, reference.get(metric, {}))
            for metric, values in _scores(own, "test").items()
        }
        row["difference"] = {m: gap for m, gap in gaps.items() if gap and rows}
        rows.append(row)
    return rows


def _group(group: Group, variants: Sequence[Row], metric: str) -> Row:
    """`rival` is the best of those that are compared with the first."""
    tests = {repr([v["settings"].get(f) for f in TEST_FIELDS]) for v in variants}
    variants = variants if len(tests) == 1 else []
    best, rival = (best_variant(among, metric) for among in (variants, variants[1:]))
    return {
        "group": group.name,
        "best": best and best["variant"],
        "rival": rival and rival["variant"],
        "published": group.published,
    }


def _scores(trials: Sequence[Row], split: str) -> Mapping[str, Scores]:
    """Each metric's value in each finished trial."""
    values: dict[str, dict[Any, float]] = {}
    for trial in trials:
        for metric, value in trial[split].items():
            values.setdefault(metric, {})[
                trial["settings"].get(SPLIT), trial["seed"]
            ] = value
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
