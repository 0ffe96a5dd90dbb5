"""jaxkg's transformer against transformers' PyTorch models: agreement and speed.

    python -m benchmarks encoders --data=cn-82k --texts=2000
    python -m benchmarks encoders --model=all --data=wn18rr --texts=64

Both sides go from strings to mean-pooled float32 vectors on the host, tokenising
included and the disk cache unused. PyTorch sorts the texts by token count, runs in
inference mode with fused attention where it has it, and gets its best batch size and
matrix library. Times are medians of interleaved passes, after compilation; on a busy
machine, pass --cpu_time. Exits with status 1 if the vectors differ by more than 1e-4.
"""

import copy
import functools
import os
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np
import torch
from absl import flags, logging
from torch.utils.mkldnn import MkldnnLinear
from transformers import AutoModel, AutoTokenizer

from benchmarks.harness import markdown
from jaxkg.config.data import DataSettings
from jaxkg.config.text import TextSettings
from jaxkg.data.loading import load_dataset
from jaxkg.text.encoding import encode
from jaxkg.text.features import TextFeatures

ONE_OF_EACH_KIND = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "distilbert/distilbert-base-uncased",
    "distilbert/distilgpt2",
]
MODELS = flags.DEFINE_list(
    "model", ONE_OF_EACH_KIND[:1], "Text models; all is one of each kind."
)
DATA = flags.DEFINE_string("data", "cn-82k", "The dataset whose entities give texts.")
TEXTS = flags.DEFINE_integer("texts", 2000, "How many of them, drawn at random.")
BATCHES = flags.DEFINE_list("batch_sizes", "32,128", "PyTorch's batch sizes.")
PASSES = flags.DEFINE_integer("passes", 3, "Timed passes.")
COMPILE = flags.DEFINE_bool("compile", False, "Also try torch.compile.")
CPU_TIME = flags.DEFINE_bool("cpu_time", False, "Count CPU seconds, not the clock's.")


@torch.inference_mode()
def torch_encode(
    model: Any, tokenizer: Any, texts: list[str], limit: int, size: int
) -> np.ndarray:
    ends = [] if tokenizer("")["input_ids"] else [tokenizer.eos_token_id]  # GPT-2's.
    rows = tokenizer(texts, truncation=True, max_length=limit - 2 * len(ends))
    rows = [ends + row + ends for row in rows["input_ids"]]
    order = np.argsort([-len(row) for row in rows], kind="stable")
    pooled = []
    for first in range(0, len(order), size):
        chosen = [rows[index] for index in order[first : first + size]]
        padded = [row + [-1] * (len(chosen[0]) - len(row)) for row in chosen]
        ids = torch.tensor(padded, device=model.device)
        mask = ids >= 0
        ids = torch.where(mask, ids, tokenizer.pad_token_id or 0)
        hidden = model(input_ids=ids, attention_mask=mask).last_hidden_state
        pooled.append((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
    return torch.cat(pooled).cpu().numpy()[np.argsort(order)]


def with_onednn(model: Any) -> Any:
    model = copy.deepcopy(model)
    for name, module in list(model.named_modules()):
        if isinstance(module, torch.nn.Linear):
            model.set_submodule(name, MkldnnLinear(module, torch.float32))
    return model


def timed(run: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    clock = time.process_time if CPU_TIME.value else time.perf_counter
    started = clock()
    vectors = run()
    return clock() - started, vectors


def compare(model_name: str, texts: list[str]) -> float:
    """Prints the model's table, and returns the largest difference."""
    features = TextFeatures(TextSettings(model_name, prefix=""))
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    model = AutoModel.from_pretrained(model_name)
    model.config.use_cache = False
    if getattr(model, "pooler", None):
        model.pooler = None
    models = {"PyTorch": model.to(device).eval()}
    if device == "cpu":
        # The default BLAS leaves AVX-512 unused on some processors.
        models["PyTorch with oneDNN"] = with_onednn(model)
    if COMPILE.value:
        models["Compiled PyTorch"] = torch.compile(model, dynamic=True)
    runs = {
        "jaxkg": lambda: encode(features.transformer, features.tokens(texts), "mean")
    }
    for name, peer in models.items():
        for size in map(int, BATCHES.value):
            runs[f"{name}, batch {size}"] = functools.partial(
                torch_encode, peer, tokenizer, texts, features.max_tokens, size
            )

    first, ours = timed(runs["jaxkg"])
    passes, difference = {name: [] for name in runs}, 0.0
    for _pass in range(PASSES.value):
        for name, run in runs.items():
            taken, vectors = timed(run)
            passes[name].append(taken)
            difference = max(difference, np.abs(vectors - ours).max())

    seconds = {name: float(np.median(taken)) for name, taken in passes.items()}
    own, best = seconds.pop("jaxkg"), min(seconds, key=seconds.get)
    sides = {"jaxkg": own, "jaxkg, with compilation": first, best: seconds[best]}
    rows = [[name, len(texts) / taken, taken / own] for name, taken in sides.items()]
    title = f"{model_name.split('/')[-1]}, {len(texts):,} texts of {DATA.value}"
    print(markdown([title, "Texts a second", "Times jaxkg's time"], rows))
    print(f"\nThe vectors differ by at most {difference:.0e}.\n", flush=True)
    return difference


def main(_: list[str]) -> int:
    logging.set_verbosity(logging.WARNING)  # The hub's client logs every request.
    every = load_dataset(DATA.value, DataSettings(), seed=0).entities.texts()
    chosen = np.random.default_rng(0).permutation(len(every))[: TEXTS.value]
    texts = [every[index] for index in chosen]
    names = ONE_OF_EACH_KIND if MODELS.value == ["all"] else MODELS.value
    return int(max([compare(name, texts) for name in names]) > 1e-4)
