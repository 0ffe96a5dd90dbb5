"""Times one `jaxkg predict`, with nothing compiled, against importing its libraries.

    python benchmarks/cold_start.py [--data=fb15k-237]

The run is the default model, cut to one step. The two commands take turns.
"""

import statistics
import sys
import tempfile

from absl import app, flags
from harness import IMPORTS, JAXKG, in_fresh_process, markdown, run_cold

DATA = flags.DEFINE_string("data", "fb15k-237", "The dataset.")
ROUNDS = flags.DEFINE_integer("rounds", 5, "Timed rounds.", lower_bound=1)


def train(data: str, out: str) -> list[str]:
    """Gives the flags of a query."""
    import jaxkg

    graph = jaxkg.train(data, out, settings={"train.max_steps": 1}).dataset
    heads, relations, _ = graph.train[:1].T
    (head,), (relation,) = graph.entities.take(heads), graph.relations.take(relations)
    return [f"--head={head}", f"--relation={relation}"]


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as run:
        query = in_fresh_process(train, DATA.value, run)
        commands = {
            f"`{IMPORTS}`": (sys.executable, "-c", IMPORTS),
            f"`jaxkg predict`, {DATA.value}": (*JAXKG, "predict", run, *query),
        }
        rounds = [
            [run_cold(*c) for c in commands.values()] for _ in range(ROUNDS.value)
        ]
    rows = [
        [name, statistics.median(r.seconds for r in own), max(r.gib for r in own)]
        for name, *own in zip(commands, *rounds, strict=True)
    ]
    rows = [[*row, row[1] / rows[0][1]] for row in rows]
    print(markdown(["", "Seconds", "GiB", "Times the import"], rows))


if __name__ == "__main__":
    app.run(main)
