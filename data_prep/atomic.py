"""Turns the ATOMIC split of Malaviya et al. and InductivE into a dataset folder.

    python data_prep/atomic.py --source=dataset_only/ATOMIC --out=data/atomic

The source holds train.txt, valid.txt and test.txt: head, relation, tail. To give the
papers' counts, only the two ends of each line are trimmed, so a head keeps its trailing
space. Rows with no tail are dropped and counted.
"""

from dataclasses import replace
from pathlib import Path

import pyarrow.compute as pc
from absl import flags

from jaxkg.data.arrays import numbers
from jaxkg.data.dataset import SPLITS, Dataset
from jaxkg.data.preparing import join_tables, read_release, run_script
from jaxkg.data.tables import TextTable

SOURCE = flags.DEFINE_string("source", None, "The release's folder.", required=True)


def cleaned(table: TextTable) -> TextTable:
    heads, relations, tails = table.columns[:3]
    heads, tails = pc.utf8_ltrim_whitespace(heads), pc.utf8_rtrim_whitespace(tails)
    has_tail = numbers(pc.binary_length(tails)) > 0
    table = replace(table, columns=(heads, relations, tails)).keeping(has_tail)
    return table.noting(f"rows with no tail dropped: {sum(~has_tail):,}.")


def convert() -> Dataset:
    tables = read_release(Path(SOURCE.value), {split: (split,) for split in SPLITS})
    return join_tables([(split, cleaned(table)) for split, table in tables])


if __name__ == "__main__":
    run_script(convert)
