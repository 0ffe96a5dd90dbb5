"""A BERT with its tokenizer, read from the Hugging Face hub or from a folder."""

import dataclasses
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

from jaxkg.errors import JaxkgError, TemporaryError
from jaxkg.text import weights
from jaxkg.text.bert import Bert, BertConfig, Dropouts

_HEAD = "cls.predictions."
_EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?")
# The commits with which the presets and recipes were measured.
_REVISIONS = {
    _EXAMPLE: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google-bert/bert-large-uncased": "6da4b6a26a1877e173fca3225479512db81a5e5b",
}
# What config.json must say, or leave out, for `Bert` to compute the right thing.
_REQUIRED = {
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}


@dataclass
class Pretrained:
    bert: Bert
    tokenizer: Tokenizer
    mask_token: str | None
    head: weights.Weights  # The masked-LM head; empty if the model came without one.

    @classmethod
    def load(cls, model: str | Path) -> "Pretrained":
        """Reads a folder, or else the hub's model NAME or NAME@REVISION."""
        model = str(Path(model).expanduser()) if str(model)[:1] == "~" else str(model)
        try:
            described = json.loads(_file(model, "config.json").read_bytes())
            config = _config(model, described)
            stored = load_file(_file(model, "model.safetensors"))
            stored = {weights.standard_name(name): stored[name] for name in stored}
            bert = nnx.eval_shape(lambda: Bert(config, rngs=nnx.Rngs(0)))
            weights.assign(bert, stored)
            tokenizer, mask_token = _tokenizer(model, described, config)
        except JaxkgError:
            raise
        except (OSError, ValueError, SafetensorError) as error:
            raise JaxkgError(
                f"The text model {model!r} cannot be read: {error}. Replace its files, "
                "or set another --text.model."
            ) from error
        bert.dropouts = Dropouts(config, nnx.Rngs(0))
        head = {n.removeprefix(_HEAD): stored[n] for n in stored if n.startswith(_HEAD)}
        head.pop("decoder.weight", None)  # A copy of the word embeddings.
        return cls(bert, tokenizer, mask_token, head)

    def save(self, folder: Path) -> None:
        """Writes a folder that `load`, and transformers, read without the network."""
        folder.mkdir(parents=True, exist_ok=True)
        stored = {f"bert.{n}": w for n, w in weights.collect(self.bert).items()}
        stored |= {_HEAD + name: weight for name, weight in self.head.items()}
        save_file(stored, folder / "model.safetensors", metadata={"format": "pt"})
        self.tokenizer.save(str(folder / "tokenizer.json"))
        mask = {"mask_token": self.mask_token}
        config = dataclasses.asdict(self.bert.config)
        for name, content in {
            "config.json": {"model_type": "bert", **config, "jaxkg": mask},
            "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast"}
            | mask,
        }.items():
            (folder / name).write_text(json.dumps(content, indent=2))


def _file(model: str, name: str) -> Path:
    if Path(model).is_dir():
        if not Path(model, name).is_file():
            raise JaxkgError(
                f"The text model's folder {model} has no {name}. It needs config.json, "
                "model.safetensors and a tokenizer, as `save_pretrained` writes them."
            )
        return Path(model, name)
    if Path(model).exists() or not _HUB_NAME.fullmatch(model):
        raise JaxkgError(
            f"The text model {model!r} is neither a folder nor a Hugging Face name "
            f"such as {_EXAMPLE}."
        )
    import huggingface_hub
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    repository, revision = _repository(model)
    try:
        return Path(
            huggingface_hub.hf_hub_download(repository, name, revision=revision)
        )
    except RemoteEntryNotFoundError as error:
        raise JaxkgError(
            f"The text model {model!r} has no {name}. jaxkg reads config.json and one "
            "model.safetensors, not PyTorch or sharded weights. Save it that way with "
            "transformers' `save_pretrained`, and give --text.model that folder."
        ) from error
    except (OSError, ValueError) as error:
        # The library raises this when it gets no answer, and has no cached copy.
        is_outage = isinstance(error, LocalEntryNotFoundError)
        raise (TemporaryError if is_outage else JaxkgError)(
            f"The text model {model!r} is not a folder, and its {name} could not be "
            "fetched from the Hugging Face hub. Check the name and the connection, or "
            "give --text.model a folder."
        ) from error


def _repository(model: str) -> tuple[str, str | None]:
    """A folder, or a name on the hub with its revision."""
    if Path(model).is_dir():
        return model, None
    name, _, revision = model.partition("@")
    return name, revision or _REVISIONS.get(name)


def _config(model: str, described: dict[str, Any]) -> BertConfig:
    found = {"model_type": None, **_REQUIRED, **described}
    for field, wanted in {"model_type": "bert", **_REQUIRED}.items():
        if found[field] != wanted:
            raise JaxkgError(
                f"The text model {model!r} is not a standard BERT: its {field} is "
                f"{found[field]!r}, not {wanted!r}. Use a BERT, such as {_EXAMPLE}."
            )
    names = [field.name for field in dataclasses.fields(BertConfig)]
    return BertConfig(**{name: found[name] for name in names if name in found})


def _tokenizer(
    model: str, described: dict[str, Any], config: BertConfig
) -> tuple[Tokenizer, str | None]:
    if "jaxkg" in described:
        # `save` wrote a complete tokenizer, which spares importing transformers (2 s).
        path = _file(model, "tokenizer.json")
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing narrower.
            raise ValueError(f"tokenizer.json is damaged ({error})") from error
        mask_token = described["jaxkg"]["mask_token"]
    else:
        # On import it would warn that PyTorch, which is not needed, is missing.
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
        from transformers import AutoTokenizer

        name, revision = _repository(model)
        loaded: Any = AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
        if not loaded.is_fast:
            raise ValueError(f"its {type(loaded).__name__} is not supported")
        tokenizer, mask_token = loaded.backend_tokenizer, loaded.mask_token
    # Given no vocabulary, transformers makes one of the special tokens alone.
    size = tokenizer.get_vocab_size()
    if size <= len(tokenizer.get_added_tokens_decoder()):
        raise ValueError("it has neither tokenizer.json nor vocab.txt")
    if size > config.vocab_size:
        raise ValueError("its tokenizer has more tokens than its weights")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if len(tokenizer.encode("")) != 2:
        raise ValueError("its tokenizer does not put a text between [CLS] and [SEP]")
    return tokenizer, mask_token
