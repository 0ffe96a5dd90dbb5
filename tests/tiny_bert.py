"""A tiny random BERT in Hugging Face's layout, and BERT's equations in NumPy."""

import json
import string

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax

WORDS = ["the", "a", "cat", "dog", "eats", "sees", "red", "big", "fish", "house"]
_CHARACTERS = string.ascii_lowercase + string.digits
VOCABULARY = list(
    dict.fromkeys(
        [
            *["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
            *WORDS,
            *_CHARACTERS,
            *(f"##{character}" for character in _CHARACTERS),
            *".,_-'",
        ]
    )
)
WIDTH, HEADS, LAYERS, POSITIONS = 12, 3, 2, 48


def write_tiny_bert(folder, *, seed=0, head=False, **config):
    """Writes the model and returns `folder`. It spells any lower-case ASCII word.

    With `head` it is laid out like bert-base-uncased, and otherwise like MiniLM.
    """
    rng = np.random.default_rng(seed)
    weights = {}

    def dense(name, outputs, inputs):
        weights[f"{name}.weight"] = rng.normal(size=(outputs, inputs)) / inputs**0.5
        weights[f"{name}.bias"] = rng.normal(size=outputs) / 10

    def norm(name):
        scale, shift = ("gamma", "beta") if head else ("weight", "bias")
        weights[f"{name}.LayerNorm.{scale}"] = 1 + rng.normal(size=WIDTH) / 10
        weights[f"{name}.LayerNorm.{shift}"] = rng.normal(size=WIDTH) / 10

    body = "bert." if head else ""
    tables = {"word": len(VOCABULARY), "position": POSITIONS, "token_type": 2}
    for table, rows in tables.items():
        values = rng.normal(size=(rows, WIDTH)) / 3
        weights[f"{body}embeddings.{table}_embeddings.weight"] = values
    norm(f"{body}embeddings")
    for index in range(LAYERS):
        layer = f"{body}encoder.layer.{index}"
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            dense(f"{layer}.attention.{part}", WIDTH, WIDTH)
        norm(f"{layer}.attention.output")
        dense(f"{layer}.intermediate.dense", 20, WIDTH)
        dense(f"{layer}.output.dense", WIDTH, 20)
        norm(f"{layer}.output")
    if head:
        dense("cls.predictions.transform.dense", WIDTH, WIDTH)
        norm("cls.predictions.transform")
        weights["cls.predictions.bias"] = rng.normal(size=len(VOCABULARY))

    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: value.astype(np.float32) for name, value in weights.items()}
    save_file(weights, folder / "model.safetensors")
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
    described = {
        "model_type": "bert",
        "vocab_size": len(VOCABULARY),
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "intermediate_size": 20,
        "max_position_embeddings": POSITIONS,
        "layer_norm_eps": 1e-3,
    }
    (folder / "config.json").write_text(json.dumps(described | config))
    return folder


class NumpyBert:
    """One unpadded text at a time, in float64, from what `write_tiny_bert` wrote."""

    def __init__(self, folder):
        self.weights = {
            name.removeprefix("bert."): value.astype(np.float64)
            for name, value in load_file(folder / "model.safetensors").items()
        }

    def hidden(self, ids, types=0):
        x = self._table("word")[ids] + self._table("position")[: len(ids)]
        x = self._norm("embeddings", x + self._table("token_type")[types])
        for index in range(LAYERS):
            layer = f"encoder.layer.{index}"
            projections = [
                np.split(self._dense(f"{layer}.attention.self.{part}", x), HEADS, 1)
                for part in ("query", "key", "value")
            ]
            heads = [
                softmax(q @ k.T / np.sqrt(WIDTH / HEADS), axis=1) @ v
                for q, k, v in zip(*projections, strict=True)
            ]
            x = x + self._dense(f"{layer}.attention.output.dense", np.hstack(heads))
            x = self._norm(f"{layer}.attention.output", x)
            wide = _gelu(self._dense(f"{layer}.intermediate.dense", x))
            x = x + self._dense(f"{layer}.output.dense", wide)
            x = self._norm(f"{layer}.output", x)
        return x

    def logits(self, ids):
        x = _gelu(self._dense("cls.predictions.transform.dense", self.hidden(ids)))
        x = self._norm("cls.predictions.transform", x)
        return x @ self._table("word").T + self.weights["cls.predictions.bias"]

    def _table(self, name):
        return self.weights[f"embeddings.{name}_embeddings.weight"]

    def _dense(self, name, x):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def _norm(self, name, x):
        name, weights = f"{name}.LayerNorm", self.weights
        scale = weights.get(f"{name}.weight", weights.get(f"{name}.gamma"))
        shift = weights.get(f"{name}.bias", weights.get(f"{name}.beta"))
        centred = x - x.mean(1, keepdims=True)
        return centred / np.sqrt(x.var(1, keepdims=True) + 1e-3) * scale + shift


def _gelu(x):
    return x * (1 + erf(x / np.sqrt(2))) / 2


def token_ids(text):
    """The ids of a text made only of `WORDS`."""
    return [VOCABULARY.index(token) for token in ["[CLS]", *text.split(), "[SEP]"]]


def sentences(count, longest, seed=0):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, longest + 1, size=count)
    return [" ".join(rng.choice(WORDS, size)) for size in sizes]
