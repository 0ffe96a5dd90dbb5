"""Dataset folders: ours, and the id layouts of OpenKE and LibKGE."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.data.arrays import flags
from jaxkg.data.tables import read_table
from jaxkg.data.triples import LabelledTriples, read_triples
from jaxkg.errors import JaxkgError

_STEMS = {
    "train": ("train", "training", "train2id"),
    "valid": ("valid", "validation", "val", "dev", "valid2id"),
    "test": ("test", "testing", "test2id"),
    "entities": ("entities",),
    "relations": ("relations",),
}
# A graph in one file, beside its labels: our name, then that of AIFB and its like.
GRAPHS = ("graph.*", "*_stripped.nt*")
# The files of entity and relation ids, the column of their ids, and triples' columns.
_OPENKE = ("entity2id.txt", "relation2id.txt", 1, ("1", "3", "2"))
_LIBKGE = ("entity_ids.del", "relation_ids.del", 0, ("1", "2", "3"))


def first_match(folder: Path, patterns: tuple[str, ...]) -> Path | None:
    return next((path for p in patterns for path in sorted(folder.glob(p))), None)


def holds_data(path: Path) -> bool:
    """A run folder that is called after its dataset must not hide that dataset."""
    return (
        path.is_file() or any(path.glob("train*.*")) or bool(first_match(path, GRAPHS))
    )


def find_files(folder: Path) -> dict[str, Path]:
    """The folder's `train` and any of `valid`, `test`, `entities` and `relations`."""
    # A .dict file numbers the labels, and a .pickle is LibKGE's cache.
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.is_file() and path.suffix not in (".dict", ".pckl", ".pickle", ".bak")
    ]
    found = {}
    for role, stems in _STEMS.items():
        matches = [path for path in files if path.name.lower().split(".")[0] in stems]
        # An id layout often lies beside the labelled files that it was made from.
        labelled = [path for path in matches if _id_layout(path) is None]
        matches = labelled or matches
        if len(matches) > 1:
            raise JaxkgError(
                f"{folder} has more than one {role} file: "
                f"{', '.join(path.name for path in matches)}. Keep one."
            )
        if matches:
            found[role] = matches[0]
    if "train" not in found and (graph := first_match(folder, GRAPHS)):
        found["train"] = graph
    if "train" not in found and (folder / "run.json").exists():
        raise JaxkgError(
            f"{folder} is a run, not data. Name the facts that it was trained on, or "
            "describe it with `jaxkg report`."
        )
    if "train" not in found:
        held = ", ".join(path.name for path in files[:8]) or "no files"
        raise JaxkgError(
            f"{folder} has no training file, such as train.tsv; it holds {held}. "
            "Add one, or name a file of triples instead of the folder."
        )
    return found


def read_id_layout(path: Path, settings: DataSettings) -> LabelledTriples | None:
    """The labelled triples of an OpenKE or LibKGE file, or None for any other."""
    if (layout := _id_layout(path)) is None:
        return None
    entity_file, relation_file, id_column, columns = layout
    triples = read_triples(
        path, replace(settings, columns=settings.columns or columns, header=False)
    )

    def labelled(ids: pa.Array, name: str) -> pa.Array:
        table = read_table(
            path.with_name(name), least_columns=2, is_header=lambda row, below: False
        ).trimmed([0, 1])
        places = pc.index_in(ids, table.labels(id_column, "id"))
        if places.null_count:
            row = int(flags(places.is_null()).argmax())
            raise JaxkgError(f"{triples.where(row)}: {name} has no id {ids[row]}.")
        return table.labels(1 - id_column, "label").take(places)

    note = f"{path}: ids stand for the labels in {entity_file} and {relation_file}."
    return replace(
        triples,
        heads=labelled(triples.heads, entity_file),
        relations=labelled(triples.relations, relation_file),
        tails=labelled(triples.tails, entity_file),
        notes=(*triples.notes, note),
    )


def _id_layout(path: Path) -> tuple[str, str, int, tuple[str, ...]] | None:
    if path.name.endswith("2id.txt"):
        return _OPENKE
    if path.suffix == ".del" and path.with_name(_LIBKGE[0]).exists():
        return _LIBKGE
    return None
