"""What the compiler says each device holds and sends, with 1, 2, 4 and 8 devices.

    python -m benchmarks sharded_memory [--entities=100000003]

It compiles the default model at dim 128 for virtual CPU devices. Nothing is run or
allocated, so any size works on any machine.
"""

import math
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np
from absl import flags
from tabulate import tabulate

from jaxkg import sharding
from jaxkg.config.files import read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.arrays import strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.vocabulary import Vocabulary
from jaxkg.families.embeddings.build import new_link_predictor
from jaxkg.families.embeddings.family import Embeddings
from jaxkg.ranking import scan
from jaxkg.ranking.excluded import Excluded
from jaxkg.runs.train import LINKS
from jaxkg.training.step import Stepper

DIM, RELATIONS = 128, 200
_SENT = re.compile(
    r"= (.*) (?:all-gather|all-reduce|all-to-all|reduce-scatter|collective-permute)"
    r"(?:-start)?\("
)
flags.DEFINE_integer("entities", 100_000_003, "Rows of the entity table.")


def small_setup() -> Embeddings:
    """A batch has the same shape on any graph that is larger than it."""
    sizes = 20_000, RELATIONS, 20_000
    facts = np.random.default_rng(0).integers(0, sizes, (40_000, 3), np.int32)
    entities, relations = (Vocabulary(strings(map(str, range(n)))) for n in sizes[:2])
    dataset = Dataset(entities, relations, facts, facts[:0], facts[:0])
    changes = {"model.dim": DIM, "symcl.weight": 0.01}
    settings = Settings().updated(read_preset("complex") | changes)
    return Embeddings(LINKS.choose(settings, dataset), dataset)


def as_placed(tree: Any) -> Any:
    """Shapes, with the layout that their arrays would have."""

    def placed(node: Any) -> Any:
        layout = sharding.layout(0 if sharding.is_sharded(node) else None)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=layout), node
        )

    return sharding.map_arrays(placed, tree)


def analysed(entities: int) -> dict[str, dict[str, int]]:
    """Each program's bytes on a device, and its largest message, in numbers."""
    family = small_setup()
    task = family.task()
    build = jax.jit(
        lambda: sharding.placed(
            new_link_predictor(family.settings, entities, RELATIONS)
        )
    )
    model, steppers = jax.eval_shape(build), []

    def split(model: Any) -> Any:
        optimizer = family.plan(task).optimizer
        stepper, *arrays = Stepper.split(model, task.objective, optimizer, "float32")
        steppers.append(stepper)
        return arrays

    state = as_placed(jax.eval_shape(split, model))
    batches = jax.tree.map(lambda x: np.stack([x] * 16), task.feed(model).batch(0))
    hyper = task.hyperparameters | {"learning_rate": 0.1, "total_steps": 1.0}
    block = sharding.fed(batches, split_axis=1)
    encoded = as_placed(jax.eval_shape(lambda model: model(), model))
    ids = np.zeros(512, np.int32)
    excluded = Excluded.at(ids, ids, (len(ids), entities))
    programs = {
        "initialise": build.lower(),
        "step": Stepper.run.lower(steppers[0], *state, None, hyper, block, 0, 16),
        "rank": scan.count_rivals.lower(encoded, (ids, ids), ids, ids, excluded),
        "top-k": scan.top_k.lower(encoded, (ids, ids), excluded, k=10),
    }
    return {name: _measured(program.compile()) for name, program in programs.items()}


def _measured(compiled: Any) -> dict[str, int]:
    memory = compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(_SENT.findall(compiled.as_text())))
    return {
        "held": held - memory.alias_size_in_bytes,
        "temporary": memory.temp_size_in_bytes,
        "sent": max((math.prod(map(int, s.split(","))) for s in shapes), default=0),
    }


def on_devices(devices: int, entities: int) -> dict[str, dict[str, int]]:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    return analysed(entities)


def main(_: list[str]) -> None:
    entities, rows = flags.FLAGS.entities, []
    for devices in (1, 2, 4, 8):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            programs = process.submit(on_devices, devices, entities).result()
        for name, sizes in programs.items():
            held, temporary, sent = sizes.values()
            rows.append((name, devices, held / 2**30, temporary / 2**20, sent / 2**18))
    print(f"{entities:,} entities; the table is {4 * DIM * entities / 2**30:.2f} GiB.")
    headers = ["", "devices", "held, GiB", "temporary, MiB", "largest message, MiB"]
    print(tabulate(sorted(rows), headers, floatfmt=".2f"))
