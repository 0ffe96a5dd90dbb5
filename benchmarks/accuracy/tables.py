"""Measures keyed tables: filling blank classes, and the cost of many rows.

    python -m benchmarks tables [--tables=iris,wine] [--preset=rules]
    python -m benchmarks tables --rows=1000000 [--train] [--preset=rules]

The first blanks a fifth of the classes of scikit-learn's tables, and compares
`predict --fill` with an untuned random forest that learns from the same rows. The
second reads, or trains on, a generated table of 20 columns in a fresh process.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from absl import flags

import jaxkg
from benchmarks.harness import in_fresh_process, peak_gib

TABLES = flags.DEFINE_list("tables", "iris,wine,breast_cancer", "scikit-learn's names.")
PRESET = flags.DEFINE_string("preset", None, "Default: that of `jaxkg train`.")
SEED = flags.DEFINE_integer("seed", 0, "Chooses the blanks.")
ROWS = flags.DEFINE_integer("rows", 0, "Rows of a generated table to measure.")
TRAIN = flags.DEFINE_bool("train", False, "Whether to train on it, or only read it.")


def accuracies(name: str, seed: int, preset: str | None) -> tuple[float, float]:
    """jaxkg's and the forest's, on the same blank cells."""
    from sklearn import datasets, ensemble

    given = getattr(datasets, f"load_{name}")(as_frame=True)
    features, classes = given.data, given.target_names[given.target].astype(str)
    blank = np.random.default_rng(seed).permutation(len(classes)) < len(classes) / 5
    forest = ensemble.RandomForestClassifier(random_state=seed)
    theirs = forest.fit(features[~blank], classes[~blank]).predict(features[blank])
    table = features.assign(target=np.where(blank, "", classes))
    run = jaxkg.train(table, preset=preset, settings={"data.key": "row"})
    ours = run.predict(fill=True).to_pandas()["target"][blank]
    return np.mean(ours == classes[blank]), np.mean(theirs == classes[blank])


def write_table(path: Path, rows: int) -> None:
    """A key, a name, ten categories, six numbers and two dates, of 200 hidden kinds."""
    random = np.random.default_rng(0)
    kinds = random.integers(200, size=rows)

    def words(prefix: str, numbers: np.ndarray) -> pd.Series:
        return prefix + pd.Series(numbers).astype(str)

    table = {"sku": words("P", np.arange(rows))}
    table["name"] = words("kind", kinds) + words(
        " M", random.integers(10**5, size=rows)
    )
    for number, size in enumerate((200, 3, 6, 12, 30, 50, 100, 500, 2000, 10_000)):
        usual = random.permutation(max(size, 200))[kinds] % size
        values = np.where(
            random.random(rows) < 0.8, usual, random.integers(size, size=rows)
        )
        cells = words(f"c{number}-", values)
        table[f"category{number}"] = cells.where(random.random(rows) > 0.02, "")
    for number in range(6):
        typical = random.lognormal(3, 1, 200)[kinds]
        table[f"number{number}"] = (typical * random.lognormal(0, 0.2, rows)).round(2)
    for number in range(2):
        days = (
            np.datetime64("2010-01-01") + 20 * kinds + random.integers(400, size=rows)
        )
        table[f"date{number}"] = days
    pd.DataFrame(table).to_csv(path, index=False)


def cost(path: Path, train: bool, preset: str | None) -> tuple[float, float]:
    """CPU seconds, and the process's peak memory in GiB."""
    start, settings = time.process_time(), {"data.key": "sku"}
    if train:
        print(
            jaxkg.train(
                path, path.parent / "run", preset=preset, settings=settings
            ).metrics
        )
    else:
        jaxkg.load_dataset(path, settings)
    return time.process_time() - start, peak_gib()


def main(argv: list[str]) -> None:
    if ROWS.value:
        with tempfile.TemporaryDirectory() as folder:
            in_fresh_process(write_table, path := Path(folder, "rows.csv"), ROWS.value)
            seconds, peak = in_fresh_process(cost, path, TRAIN.value, PRESET.value)
            size = path.stat().st_size / 2**20
        print(f"{ROWS.value:,} rows, {size:,.0f} MiB: {seconds:.0f} s, {peak:.1f} GiB")
        return
    found = {name: accuracies(name, SEED.value, PRESET.value) for name in TABLES.value}
    table = pd.DataFrame(found, index=["jaxkg", "forest"]).T
    table.loc["mean"] = table.mean()
    print(table.round(3))
