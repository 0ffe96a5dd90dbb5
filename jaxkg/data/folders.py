"""Dataset folders: ours, and the id layouts of OpenKE and LibKGE."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.data.arrays import flags
from jaxkg.data.headers import Expected
from jaxkg.data.table_files import read_table
from jaxkg.data.triples import LabelledTriples, read_triples
from jaxkg.errors import JaxkgError

_STEMS = {
    "train": ("train", "training", "train2id"),
    "valid": ("valid", "validation", "val", "dev", "valid2id"),
    "test": ("test", "testing", "test2id"),
    "valid_negatives": ("valid_negatives",),
    "test_negatives": ("test_negatives",),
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


def _files_in(folder: Path) -> list[Path]:
    # A .dict file numbers the labels, and a .pickle is LibKGE's cache.
    skipped = (".dict", ".pckl", ".pickle", ".bak", ".md")
    return [
        path
        for path in sorted(folder.iterdir())
        if path.is_file() and path.suffix not in skipped and path.name[0] != "."
    ]


def unread_files(folder: Path, found: dict[str, Path]) -> list[str]:
    """A note that names the files which have no role."""
    read = {path.name for path in found.values()}
    read.update((_id_layout(found["train"]) or ())[:2])
    unread = [path.name for path in _files_in(folder) if path.name not in read]
    if not unread:
        return []
    return [
        f"{folder}: did not read {', '.join(unread[:20])}{', ...' * (len(unread) > 20)}"
        ". A folder's files are named train, valid, test, entities and relations."
    ]


def find_files(folder: Path) -> dict[str, Path]:
    """The folder's training file, and those of the other roles in `_STEMS`."""
    files = _files_in(folder)
    found: dict[str, Path] = {}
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
    for role, word in (("train", "edges"), ("entities", "nodes")):  # As KGX has them.
        matches = [p for p in files if p.name.lower().split(".")[0].endswith(word)]
        if len(matches) == 1 and "edges" in found.get("train", matches[0]).name.lower():
            found.setdefault(role, matches[0])
    if "train" not in found and (folder / "run.json").exists():
        raise JaxkgError(
            f"{folder} is a run, not data. Name the facts that it was trained on, or "
            "describe it with `jaxkg report`."
        )
    if "train" not in found:
        held = ", ".join(path.name for path in files[:8]) or "no files"
        raise JaxkgError(
            f"{folder} has no training file, such as train.tsv; it holds {held}. "
            "Add one, or name a file of triples instead of the folder. To join tables "
            "through their keys, pass --data.key."
        )
    return found


def has_id_layout(source: object) -> bool:
    return isinstance(source, Path) and _id_layout(source) is not None


def read_id_layout(path: Path, settings: DataSettings) -> LabelledTriples:
    """The labelled triples of an OpenKE or LibKGE file."""
    entity_file, relation_file, id_column, columns = _id_layout(path) or _OPENKE
    triples = read_triples(
        path, replace(settings, columns=settings.columns or columns, header=False)
    )
    maps = [n for n in (entity_file, relation_file) if path.with_name(n).exists()]

    def labelled(ids: pa.Array, name: str) -> pa.Array:
        if name not in maps:
            return ids
        table = read_table(path.with_name(name), Expected(2)).trimmed([0, 1])
        places = pc.index_in(ids, table.labels(id_column, "id"))
        if places.null_count:
            row = int(flags(places.is_null()).argmax())
            raise JaxkgError(f"{triples.where(row)}: {name} has no id {ids[row]}.")
        return table.labels(1 - id_column, "label").take(places)

    note = f"{path}: ids stand for the labels in {' and '.join(maps)}."
    if not maps:
        note = f"{path}: there is no {entity_file}, so the ids serve as labels."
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
