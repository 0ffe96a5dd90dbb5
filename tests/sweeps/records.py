"""A sweep folder with stated scores, and no training."""

from jaxkg.sweeps.folder import SweepFolder
from jaxkg.sweeps.grid import checked_grids, variants
from jaxkg.sweeps.plan import Group, Plan
from jaxkg.sweeps.results import SweepResults


def stated(path, grid, score, seeds=3, groups=("",)):
    """`score(values, seed)` gives validation and test MRR, or else a status."""
    own = [Group(name, "complex", {}, {"mrr": 0.123}) for name in groups]
    plan = Plan(own, variants(checked_grids(grid)), list(range(seeds)), "mrr", {})
    folder = SweepFolder(path)
    folder.write_plan(plan)
    for trial in (trial for group in own for trial in plan.trials(group)):
        record = {"identity": trial.identity, "values": trial.values}
        match score(trial.values, trial.seed):
            case "not run":
                continue
            case (valid, test):
                record |= {"status": "finished"}
                record |= {"valid": {"mrr": valid}, "test": {"mrr": test}}
            case status:
                record |= {"status": status, "error": "<b>It broke</b>"}
        folder.write_record(trial, record)
    return SweepResults(folder)
