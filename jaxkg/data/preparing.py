"""What the scripts in data_prep/ share: a raw release in, a dataset folder out."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from absl import app, flags

from jaxkg.data.arrays import indices, strings
from jaxkg.data.columns import ROLES
from jaxkg.data.dataset import SPLITS, Dataset
from jaxkg.data.encoding import encode
from jaxkg.data.headers import Expected
from jaxkg.data.table_files import read_table
from jaxkg.data.tables import TextTable
from jaxkg.data.triples import LabelledTriples
from jaxkg.errors import JaxkgError
from jaxkg.store.writing import replacing


def run_script(convert: Callable[[], Dataset]) -> None:
    """Parses the flags, and writes what `convert` returns to the folder `--out`."""
    out = flags.DEFINE_string(
        "out", None, "The new dataset folder.", required=True, module_name=sys.argv[0]
    )

    def main(argv: list[str]) -> None:
        if argv[1:]:
            raise app.UsageError(f"Unexpected {argv[1]!r}. Use --source and --out.", 2)
        try:
            dataset = convert()
            write_folder(dataset, Path(out.value))
        except (JaxkgError, OSError) as error:
            print(error, file=sys.stderr)
            sys.exit(2)
        sizes = (f"{len(getattr(dataset, split)):,} {split}" for split in SPLITS)
        print(*dataset.notes, f"Wrote {out.value}: {', '.join(sizes)}.", sep="\n")

    app.run(main)


def read_release(
    folder: Path, stems: Mapping[str, Sequence[str]]
) -> list[tuple[str, TextTable]]:
    """Each STEM.txt or STEM.txt.gz that the folder has, with the split it is for."""
    tables = []
    for split, names in stems.items():
        for name in names:
            paths = (folder / f"{name}.txt", folder / f"{name}.txt.gz")
            if path := next(filter(Path.exists, paths), None):
                table = read_table(path, Expected(3), header=False, delimiter="tab")
                tables.append((split, table))
    if not tables:
        wanted = ", ".join(f"{name}.txt" for names in stems.values() for name in names)
        raise JaxkgError(f"{folder} is not a folder with any of {wanted}.")
    return tables


def join_tables(
    tables: Sequence[tuple[str, TextTable]], columns: Sequence[int] = (0, 1, 2)
) -> Dataset:
    """A dataset with each split's rows in their order, repeats included."""
    if not any(len(table) for _, table in tables):
        raise JaxkgError("The source has no triples to write.")
    parts = []
    for _, table in tables:
        heads, relations, tails = map(table.labels, columns, ROLES)
        parts.append(LabelledTriples(heads, relations, tails, table.notes, table.where))
    entities, relations, encoded = encode(parts)
    splits = {split: np.empty((0, 3), np.int32) for split in SPLITS}
    for (split, _), rows in zip(tables, encoded, strict=True):
        splits[split] = np.concatenate([splits[split], rows])
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    train, valid, test = splits.values()
    return Dataset(entities, relations, train, valid, test, notes=notes)


def write_folder(dataset: Dataset, folder: Path) -> None:
    """Writes a new folder of .tsv.gz files, whole or not at all."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise JaxkgError(f"{folder} exists already. Name a new or empty folder.")
    tables = {}
    sides = (dataset.entities, dataset.relations, dataset.entities)
    for split in SPLITS:
        if len(rows := getattr(dataset, split)):
            pairs = zip(sides, rows.T, strict=True)
            tables[split] = [side.labels.take(indices(ids)) for side, ids in pairs]
    for name in ("entities", "relations"):
        vocabulary = getattr(dataset, name)
        if details := vocabulary.details():
            tables[name] = [
                pa.concat_arrays([strings([detail.removesuffix("s")]), strings(cells)])
                for detail, cells in {"id": vocabulary.labels, **details}.items()
            ]
    with replacing(folder) as draft:
        draft.mkdir()
        for name, columns in tables.items():
            _write_tsv(columns, draft / f"{name}.tsv.gz")


def _write_tsv(columns: list[pa.Array], path: Path) -> None:
    for column in columns:
        if len(bad := column.filter(pc.match_substring_regex(column, r"[\t\r\n]"))):
            raise JaxkgError(
                f"{bad[0].as_py()[:80]!r} has a tab or a line break, which "
                f"{path.name} cannot hold. Remove it from the source."
            )
    lines = pc.binary_join_element_wise(*columns, strings(["\t"])[0])
    with pa.output_stream(path) as file:
        for start in range(0, len(lines), 100_000):
            block = lines[start : start + 100_000].to_pylist()
            file.write("".join(f"{line}\n" for line in block).encode())
