"""A SimKGC training step in jaxkg and in PyTorch with transformers.

    python -m benchmarks towers --data=wn18rr --batch_size=128
    python -m benchmarks towers --memory --config=configs/wn18rr/simkgc.toml

Both sides get the same queries and distinct entities, with dropout, clipping and AdamW.
PyTorch is given its tokens ready, sorted by length into buckets, and bfloat16
where the hardware has it. With --memory nothing is run: it prints what the compiler
says that jaxkg's step would hold on a device of --gigabytes.
"""

import functools
import os
import time
from typing import Any
from unittest import mock

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np
from absl import flags

from benchmarks.harness import Timing, markdown, summarised
from jaxkg.config.files import read_config, read_preset
from jaxkg.config.settings import Settings
from jaxkg.data.loading import load_dataset
from jaxkg.families.towers.family import TextTowers
from jaxkg.runs.train import LINKS
from jaxkg.text.features import TextFeatures
from jaxkg.text.tokens import TokenRows
from jaxkg.training.step import Stepper

DATA = flags.DEFINE_string("data", "wn18rr", "The dataset.")
CONFIG = flags.DEFINE_string("config", None, "Settings over the simkgc preset.")
BATCH = flags.DEFINE_integer("batch_size", None, "Queries a step.")
MEMORY = flags.DEFINE_bool("memory", False, "Only compile, and print the memory.")
GIGABYTES = flags.DEFINE_float("gigabytes", 24, "The device's memory, for --memory.")
BUCKETS = 4


def tower_setup() -> TextTowers:
    given = read_config(CONFIG.value)[1] if CONFIG.value else {}
    given |= {"train.batch_size": BATCH.value} if BATCH.value else {}
    settings = Settings().updated(read_preset("simkgc") | given)
    dataset = load_dataset(DATA.value, settings.data, seed=0)
    settings = LINKS.choose(settings, dataset)
    return TextTowers(settings, dataset, text=TextFeatures(settings.text))


def our_step(family: TextTowers) -> tuple[Any, Any, list]:
    """A function that takes some steps from a state; the first state; the batches."""
    task, model = family.task(), family.init()
    plan, feed = family.plan(task), task.feed(model)
    stepper, state, features = Stepper.split(
        model, task.objective, plan.optimizer, plan.precision
    )
    hyper = task.hyperparameters | {
        "learning_rate": plan.learning_rate,
        "total_steps": 1e3,
    }
    batches = [feed.batch(step) for step in range(4)]

    block = jax.tree.map(lambda *arrays: np.stack(arrays), *batches[1:3])

    def steps(state: Any, count: int) -> Any:
        return stepper.run(state, features, None, hyper, block, 0, count)[0]

    return jax.jit(steps, donate_argnums=0), state, batches


def time_ours(steps: Any, state: Any) -> Timing:
    rounds = []
    for count in (1, 2, 2, 2):  # A call takes several steps, as in training.
        started = time.perf_counter()
        state = jax.block_until_ready(steps(state, count))
        rounds.append((time.perf_counter() - started) / count)
    return summarised(rounds)


def bucketed(rows: TokenRows, device: str) -> tuple[list[dict], Any]:
    """The packed texts as padded batches of like length, and the order to restore."""
    import torch
    from torch.nn.utils.rnn import pad_sequence

    types = np.zeros_like(rows.ids) if rows.types is None else rows.types
    owned = [rows.owners == text for text in range(rows.owners.max() + 1)]
    order = np.argsort([mask.sum() for mask in owned])
    columns = {"input_ids": rows.ids, "token_type_ids": types}
    columns["attention_mask"] = np.ones_like(types)
    buckets = [
        {
            name: pad_sequence([torch.tensor(values[owned[i]]) for i in texts], True)
            .long()
            .to(device)
            for name, values in columns.items()
        }
        for texts in np.array_split(order, BUCKETS)
    ]
    return buckets, torch.tensor(np.argsort(order), device=device)


def time_torch(family: TextTowers, batches: list, narrow: bool) -> Timing:
    import torch
    from torch.nn.functional import cross_entropy, normalize
    from transformers import AutoModel

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    load = functools.partial(
        AutoModel.from_pretrained, attn_implementation="sdpa", add_pooling_layer=False
    )
    towers = [load(family.settings.text.model).to(device).train() for _ in range(2)]
    log_scale = torch.nn.Parameter(torch.tensor(3.0, device=device))
    weights = [log_scale, *(w for tower in towers for w in tower.parameters())]
    optimizer = torch.optim.AdamW(weights, 1e-4, weight_decay=1e-4, fused=True)

    def read(tower: Any, buckets: list[dict], order: Any) -> Any:
        sums = [
            (tower(**part).last_hidden_state * part["attention_mask"][..., None]).sum(1)
            for part in buckets
        ]
        return normalize(torch.cat(sums).float())[order]

    rounds = []
    for batch in batches:
        texts = [bucketed(rows, device) for rows in (batch.queries, batch.candidates)]
        own = torch.eye(len(batch.tails), dtype=torch.bool, device=device)
        barred = ~torch.tensor(batch.wrong[:, : len(own)], device=device) & ~own
        started = time.perf_counter()
        with torch.autocast(device, torch.bfloat16, enabled=narrow):
            queries, vectors = (read(t, *x) for t, x in zip(towers, texts, strict=True))
        cosines = queries @ vectors[torch.tensor(batch.tails).long()].T - 0.02 * own
        logits = (log_scale.exp() * cosines).masked_fill(barred, -1e4)
        answers = torch.arange(len(own), device=device)
        loss = cross_entropy(logits, answers) + cross_entropy(logits.T, answers)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 10.0)
        optimizer.step()
        log_scale.item()  # Waits for the device.
        rounds.append(time.perf_counter() - started)
    return summarised(rounds)


def print_memory(family: TextTowers) -> None:
    room = GIGABYTES.value * 1e9
    with mock.patch("jaxkg.families.towers.family.device_bytes", lambda: room):
        chunks = family.task().objective.chunks
        steps, state, _ = our_step(family)
    memory = steps.lower(state, 1).compile().memory_analysis()
    held, temporary = memory.argument_size_in_bytes, memory.temp_size_in_bytes
    print(f"{chunks} chunks: {held / 1e9:.1f} GB held, {temporary / 1e9:.1f} temporary")


def main(_: list[str]) -> None:
    family = tower_setup()
    if MEMORY.value:
        print_memory(family)
        return
    train, text = family.settings.train, family.settings.text
    steps, state, batches = our_step(family)
    ours = time_ours(steps, state)
    sides = {f"jaxkg, {train.precision}": ours}
    for name in dict.fromkeys([train.precision, "float32"]):
        sides[f"transformers, {name}"] = time_torch(family, batches, name == "bfloat16")
    rows = [
        [name, side.seconds, f"{side.warm_up:.1f}", side.seconds / ours.seconds]
        for name, side in sides.items()
    ]
    title = f"{text.model.split('/')[-1]}, {DATA.value}, batch {train.batch_size}"
    print(markdown([title, "Seconds a step", "Warm-up, s", "Times jaxkg's"], rows))
