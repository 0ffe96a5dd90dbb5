"""A transformer with its tokenizer, read from the Hugging Face hub or from a folder."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flax import nnx
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from jaxkg.errors import JaxkgError
from jaxkg.nn.transformer import Dropouts, Transformer
from jaxkg.text import hub, weights
from jaxkg.text.architectures import ARCHITECTURES, Architecture

_HEAD_PARTS = ("transform", "transform_norm", "word_bias")
_POOLINGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
_POOLINGS |= {"lasttoken": "last"}
# E5's model cards ask for this prefix on features, and their files do not.
_E5, _E5_PREFIX = re.compile(r"intfloat/(multilingual-)?e5-"), "query: "


@dataclass
class Pretrained:
    transformer: Transformer
    tokenizer: Tokenizer  # It puts one special token before a text and one after.
    described: dict[str, Any]  # Its config.json.
    head: weights.Weights  # The masked-LM head; empty if the model came without one.
    mask_token: str | None
    # How the model was trained to embed a text.
    pooling: str = "mean"
    prefix: str = ""

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.described["model_type"]]

    @classmethod
    def load(cls, model: str | Path) -> "Pretrained":
        """Reads a folder, or else the hub's model NAME or NAME@REVISION."""
        model = str(Path(model).expanduser()) if str(model)[:1] == "~" else str(model)
        try:
            described = json.loads(hub.model_file(model, "config.json").read_bytes())
            transformer, head = _transformer(model, described)
            if usage := described.pop("jaxkg", None):
                tokenizer = _saved_tokenizer(model)
            else:
                tokenizer, mask_token = _tokenizer(model)
                usage = {"mask_token": mask_token, **_sentence_usage(model)}
            if tokenizer.get_vocab_size() > transformer.config.vocab_size:
                raise ValueError("its tokenizer has more tokens than its weights")
        except JaxkgError:
            raise
        except (OSError, ValueError, SafetensorError) as error:
            raise JaxkgError(
                f"The text model {model!r} cannot be read: {error}. Replace its files, "
                "or set another --text.model."
            ) from error
        return cls(transformer, tokenizer, described, head, **usage)

    def save(self, folder: Path) -> None:
        """Writes a folder that `load`, and transformers, read without the network."""
        folder.mkdir(parents=True, exist_ok=True)
        body = weights.collect(self.transformer, self.architecture)
        stored = {self.architecture.prefix + name: body[name] for name in body}
        save_file(stored | self.head, folder / "model.safetensors", {"format": "pt"})
        self.tokenizer.save(str(folder / "tokenizer.json"))
        mask = {"mask_token": self.mask_token}
        usage = mask | {"pooling": self.pooling, "prefix": self.prefix}
        for name, content in {
            "config.json": self.described | {"dtype": "float32", "jaxkg": usage},
            "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast"}
            | mask,
        }.items():
            (folder / name).write_text(json.dumps(content, indent=2))


def _transformer(
    model: str, described: dict[str, Any]
) -> tuple[Transformer, weights.Weights]:
    kind = described.get("model_type")
    if not (architecture := ARCHITECTURES.get(str(kind))):
        raise JaxkgError(
            f"The text model {model!r} has model_type {kind!r}. jaxkg reads "
            f"{', '.join(ARCHITECTURES)}; an example is {hub.EXAMPLE}."
        )
    config = architecture.config(described)
    stored = load_file(hub.model_file(model, "model.safetensors"))
    stored = {weights.standard_name(n, architecture): w for n, w in stored.items()}
    transformer = nnx.eval_shape(lambda: Transformer(config, rngs=nnx.Rngs(0)))
    weights.assign(transformer, stored, architecture)
    transformer.dropouts = Dropouts(config, nnx.Rngs(0))
    starts = tuple(filter(None, map(architecture.names.get, _HEAD_PARTS)))
    return transformer, {n: w for n, w in stored.items() if n.startswith(starts)}


def _saved_tokenizer(model: str) -> Tokenizer:
    """`save` wrote a complete one, which spares importing transformers (2 s)."""
    path = hub.model_file(model, "tokenizer.json")
    try:
        return Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing narrower.
        raise ValueError(f"tokenizer.json is damaged ({error})") from error


def _tokenizer(model: str) -> tuple[Tokenizer, str | None]:
    # On import it would warn that PyTorch, which is not needed, is missing.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    from transformers import AutoTokenizer

    name, revision = hub.repository(model)
    loaded: Any = AutoTokenizer.from_pretrained(
        name, revision=revision, trust_remote_code=False
    )
    if not loaded.is_fast:
        raise ValueError(f"its {type(loaded).__name__} is not supported")
    tokenizer = loaded.backend_tokenizer
    # Given no vocabulary, transformers makes one of the special tokens alone.
    if tokenizer.get_vocab_size() <= len(tokenizer.get_added_tokens_decoder()):
        raise ValueError("it has neither tokenizer.json nor vocab.txt")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if not tokenizer.encode("").ids and (end := loaded.eos_token):  # As GPT-2's.
        tokenizer.post_processor = TemplateProcessing(
            f"{end} $A {end}", special_tokens=[(end, loaded.eos_token_id)]
        )
    if len(tokenizer.encode("")) != 2:
        raise ValueError("its tokenizer does not put a text between two special tokens")
    return tokenizer, loaded.mask_token


def _sentence_usage(model: str) -> dict[str, str]:
    """The pooling and prefix of a sentence-transformers model."""
    modules = hub.optional_json(model, "modules.json")
    if not modules:
        return {}
    own = hub.optional_json(model, "config_sentence_transformers.json") or {}
    prefix = own.get("prompts", {}).get(own.get("default_prompt_name") or "query")
    usage = {"prefix": prefix or _E5_PREFIX * bool(_E5.match(model))}
    for module in (module for module in modules if module["type"].endswith("Pooling")):
        path = hub.model_file(model, f"{module['path']}/config.json")
        chosen = json.loads(path.read_bytes())
        flags = (name for name in chosen if name.startswith("pooling_mode_"))
        modes = [name.removeprefix("pooling_mode_") for name in flags if chosen[name]]
        mode = str(chosen.get("pooling_mode") or "+".join(modes))
        usage["pooling"] = _POOLINGS.get(mode, mode)
    return usage
