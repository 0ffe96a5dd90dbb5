"""Texts as token ids."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from tokenizers import Tokenizer

from jaxkg.data.vocabulary import Vocabulary
from jaxkg.graph.ragged import expand

_TEXTS_AT_ONCE = 8192  # The tokenizer's results take far more room than their ids.


class TokenRows(NamedTuple):
    """A transformer's input. `owners` numbers each token's text; padding has -1."""

    ids: Int[np.ndarray, "rows length"]
    owners: Int[np.ndarray, "rows length"]
    types: Int[np.ndarray, "rows length"] | None = None  # 1 on a pair's second text.


def paired(first: Any, second: Any) -> tuple[Any, Any]:
    """The ids and types of pairs, from two NumPy or JAX arrays with a row a text."""
    xp = first.__array_namespace__()
    types = xp.zeros_like(first), xp.ones_like(second)
    return xp.concat([first, second], axis=-1), xp.concat(types, axis=-1)


@dataclass(frozen=True)
class Tokens:
    """The ids of many texts, [CLS] and [SEP] included, in one flat array."""

    ids: Int[np.ndarray, " tokens"]
    starts: Int[np.ndarray, " texts"]
    lengths: Int[np.ndarray, " texts"]
    cut: Bool[np.ndarray, " texts"]

    @classmethod
    def of(cls, texts: Sequence[str], tokenizer: Tokenizer, limit: int) -> "Tokens":
        """A text over `limit` loses its end; an empty one is just [CLS] [SEP]."""
        pieces = [np.empty(0, np.int32)]
        counts: list[int] = []
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            some = list(texts[first : first + _TEXTS_AT_ONCE])
            rows = [encoded.ids for encoded in tokenizer.encode_batch_fast(some)]
            counts += map(len, rows)
            rows = [r if len(r) <= limit else r[: limit - 1] + r[-1:] for r in rows]
            pieces.append(np.fromiter(itertools.chain.from_iterable(rows), np.int32))
        whole = np.array(counts, np.int64)
        lengths = np.minimum(whole, limit)
        starts = np.cumsum(lengths) - lengths
        return cls(np.concatenate(pieces), starts, lengths, whole > limit)

    @classmethod
    def from_padded(cls, padded: Int[np.ndarray, "texts length"]) -> "Tokens":
        lengths = np.count_nonzero(padded >= 0, axis=1)
        starts = np.cumsum(lengths) - lengths
        return cls(padded[padded >= 0], starts, lengths, np.zeros(len(padded), bool))

    def padded(self, length: int | None = None) -> Int[np.ndarray, "texts length"]:
        """A row for each text, filled up with -1."""
        length = length or self.lengths.max()
        rows = np.full((len(self), length), -1, np.int32)
        places = expand(self.starts, self.lengths)[1]
        rows[np.arange(length) < self.lengths[:, None]] = self.ids[places]
        return rows

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, chosen: np.ndarray) -> "Tokens":
        return Tokens(
            self.ids, self.starts[chosen], self.lengths[chosen], self.cut[chosen]
        )

    @property
    def empty(self) -> Bool[np.ndarray, " texts"]:
        return self.lengths <= 2

    def as_bytes(self) -> list[bytes]:
        flat, size = self.ids.tobytes(), self.ids.itemsize
        spans = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [flat[start * size : (start + n) * size] for start, n in spans]

    def rows(
        self, places: Int[np.ndarray, " texts"], count: int, length: int
    ) -> TokenRows:
        """Puts text i at `places[i]` in `count` rows, which are numbered as one."""
        owners, targets = expand(places, self.lengths)
        rows = TokenRows(*np.zeros((2, count, length), np.int32))
        rows.owners[:] = -1
        rows.owners.flat[targets] = owners
        rows.ids.flat[targets] = self.ids[expand(self.starts, self.lengths)[1]]
        return rows


def signed_relation_texts(relations: Vocabulary) -> list[str]:
    """Relations and then their inverses, with `HasPart` or `_has_part` as words."""
    joints = re.compile(r"(?<=[a-z])(?=[A-Z])|[_/.]+")
    names = [joints.sub(" ", text).strip() or text for text in relations.texts()]
    return [*names, *(f"inverse {name}" for name in names)]
