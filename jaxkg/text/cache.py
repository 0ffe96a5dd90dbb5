"""Vectors kept on disk, so that a model encodes each text once."""

import hashlib
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from jaxkg.errors import JaxkgError
from jaxkg.progress import say
from jaxkg.store.writing import replacing

Vectors = Float[np.ndarray, "texts width"]


def cached(
    folder: Path,
    keys: Sequence[bytes],
    width: int,
    compute: Callable[[Int[np.ndarray, " texts"]], Vectors],
) -> Vectors:
    """A vector for each key; `compute` gets the indices of those not yet in `folder`.

    Each call adds at most one file and changes none, so processes can share a folder.
    """
    digests = np.array([hashlib.sha256(key).digest()[:16] for key in keys], "S16")
    digests, firsts, inverse = np.unique(
        digests, return_index=True, return_inverse=True
    )
    vectors = np.empty((len(digests), width), np.float32)
    missing = np.ones(len(digests), bool)
    for path in sorted(folder.glob("[!.]*.npz")):
        try:
            with path.open("rb") as file, np.load(file) as stored:
                held = stored["digests"]
                rows = held[:-1].searchsorted(digests)
                found = missing & (held[rows] == digests)
                if found.any():
                    vectors[found] = stored["vectors"][rows[found]]
                    missing &= ~found
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
            say(f"Ignoring the damaged cache file {path}; it can be deleted.")
    if missing.any():
        vectors[missing] = computed = compute(firsts[missing])
        _store(folder, digests[missing], computed)
    return vectors[inverse]


def _store(folder: Path, digests: np.ndarray, vectors: Vectors) -> None:
    name = f"{hashlib.sha256(digests.data).hexdigest()[:32]}.npz"
    try:
        with replacing(folder / name) as draft:
            np.savez(draft, digests=digests, vectors=vectors)
    except JaxkgError as error:
        say(f"Text vectors were not cached. {error} JAXKG_CACHE names another folder.")
