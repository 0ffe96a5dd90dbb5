"""Mean fastText vectors, from a .bin or .vec file."""

import dataclasses
import functools
import hashlib
import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from tokenizers.pre_tokenizers import BertPreTokenizer

from jaxkg.errors import JaxkgError
from jaxkg.progress import say


@dataclass
class FastText:
    """A file of word vectors. It may be gigabytes, so a run keeps no copy."""

    path: str
    sha256: str
    width: int

    @classmethod
    def open(cls, file: str) -> "FastText":
        path = Path(file).expanduser().resolve()
        if not path.is_file():
            raise JaxkgError(
                f"There is no fastText file {file}. Give --text.fasttext the path of "
                "one from https://fasttext.cc, or pass --text.fasttext=auto to train "
                "without word vectors."
            )
        words = _read(path)
        opened = cls(str(path), _sha256(path), words.vector_size)
        opened._words = words
        return opened

    @classmethod
    def recorded(cls, record: Path) -> "FastText":
        """What `record` wrote. The vectors are read when they are first needed."""
        return cls(**json.loads(record.read_bytes()))

    def record(self, record: Path) -> None:
        record.write_text(json.dumps(dataclasses.asdict(self), indent=2))

    @functools.cached_property
    def _words(self) -> Any:
        path = Path(self.path)
        if not path.is_file() or _sha256(path) != self.sha256:
            fate = "has changed" if path.exists() else "is gone"
            raise JaxkgError(
                f"The fastText file {path} {fate} since training, and new text needs "
                "it. Put the original back, or write its new path in the run's "
                "fasttext.json."
            )
        return _read(path)

    def encode(self, texts: Sequence[str]) -> Float[np.ndarray, "texts width"]:
        """The mean over each text's words, or zeros if no word has a vector.

        Spaces and punctuation part words. A word that the file lacks is tried in lower
        case; failing that, a .bin builds it from subwords and a .vec skips it.
        """
        split, vector = (
            BertPreTokenizer().pre_tokenize_str,
            functools.cache(self._vector),
        )
        means = np.zeros((len(texts), self.width), np.float32)
        for mean, text in zip(means, texts, strict=True):
            if found := [
                v for word, _ in split(text) if (v := vector(word)) is not None
            ]:
                mean[:] = sum(found) / len(found)
        return means

    def _vector(self, word: str) -> Float[np.ndarray, " width"] | None:
        if not any(map(str.isalnum, word)):
            return None
        listed = self._words.key_to_index
        if word not in listed and word.lower() in listed:
            word = word.lower()
        return self._words[word] if word in self._words else None  # noqa: SIM401


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read(path: Path) -> Any:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind not in (".bin", ".vec"):
        raise JaxkgError(f"The fastText file {path} must end in .bin or .vec (or .gz).")
    try:
        from gensim.models import KeyedVectors, fasttext
    except ImportError as error:
        raise JaxkgError(
            "--text.fasttext needs gensim: pip install 'jaxkg[fasttext]'."
        ) from error
    say(f"Reading word vectors from {path}.")
    try:
        if kind == ".bin":
            return fasttext.load_facebook_vectors(str(path))
        return KeyedVectors.load_word2vec_format(str(path))
    except (
        OSError,
        ValueError,
        EOFError,
        AssertionError,
        NotImplementedError,
        struct.error,
    ) as error:
        raise JaxkgError(
            f"{path} is not a whole fastText {kind} file ({error}). Download it again."
        ) from error
