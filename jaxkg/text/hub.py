"""A text model's files, in a folder or on the Hugging Face hub."""

import json
import re
from pathlib import Path
from typing import Any

from jaxkg.errors import JaxkgError, TemporaryError

EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?")
# The commits with which the presets and recipes were measured.
_REVISIONS = {
    EXAMPLE: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/all-mpnet-base-v2": (
        "e8c3b32edf5434bc2275fc9bab85f82640a19130"
    ),
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google-bert/bert-large-uncased": "6da4b6a26a1877e173fca3225479512db81a5e5b",
}


def repository(model: str) -> tuple[str, str | None]:
    """A folder, or a name on the hub with its revision."""
    if Path(model).is_dir():
        return model, None
    name, _, revision = model.partition("@")
    return name, revision or _REVISIONS.get(name)


def model_file(model: str, name: str) -> Path:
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
            f"such as {EXAMPLE}."
        )
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    try:
        return _downloaded(model, name)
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


def optional_json(model: str, name: str) -> Any:
    """The content of a file that only some models have, or None."""
    from huggingface_hub.errors import EntryNotFoundError

    try:
        path = Path(model, name) if Path(model).is_dir() else _downloaded(model, name)
        return json.loads(path.read_bytes())
    except (EntryNotFoundError, FileNotFoundError):
        return None


def _downloaded(model: str, name: str) -> Path:
    import huggingface_hub

    where, revision = repository(model)
    return Path(huggingface_hub.hf_hub_download(where, name, revision=revision))
