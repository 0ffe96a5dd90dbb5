import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def prepare(tmp_path):
    """Runs a script, and gives its process and the lines of each file it wrote."""

    def prepare(script, source, *flags):
        out = tmp_path / "out"
        command = [
            ROOT / f"data_prep/{script}.py",
            f"--source={source}",
            f"--out={out}",
        ]
        done = subprocess.run(
            [sys.executable, *command, *flags],
            capture_output=True,
            text=True,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
        )
        return done, {
            path.name.split(".")[0]: gzip.decompress(path.read_bytes())
            .decode()
            .splitlines()
            for path in out.glob("*.tsv.gz")
        }

    return prepare


def test_conceptnet_is_reordered_and_loses_its_false_triples(prepare, write):
    write("raw/train100k.txt.gz", gzip.compress(b"IsA\tcat\tpet \t2.5\n" * 2))
    write("raw/dev1.txt", "IsA\tdog\tpet\t1\nIsA\tdog\tfish\t0\n")
    done, files = prepare(
        "conceptnet", write("raw/dev2.txt", "HasA\tcat\tfur\t1\n").parent
    )
    assert files == {
        "train": ["cat\tIsA\tpet"] * 2,
        "valid": ["dog\tIsA\tpet", "cat\tHasA\tfur"],
    }
    assert "false triples dropped: 1" in done.stdout


def test_atomic_is_trimmed_as_its_authors_trim_it(prepare, write):
    raw = write("raw/test.txt", "John ran\txAttr\t\nJohn got \txNeed\tto go \n").parent
    done, files = prepare("atomic", raw)
    assert files == {"test": ["John got \txNeed\tto go"]}
    assert "no tail dropped: 1" in done.stdout


def test_atomic_s_csv_gives_a_triple_for_each_distinct_answer(prepare, write):
    header = "event,oEffect,oReact,oWant,xAttr,xEffect,xIntent,xNeed,xReact,xWant,split"
    empty = ",[]" * 7
    source = write(
        "v4.csv",
        f"{header}\n"
        f'X naps,"[""none"", ""none""]"{empty},"[""to rest, soon"", """"]",trn\n'
        f'X runs,[]{empty},"[""water""]",tst\n',
    )
    done, files = prepare("atomic_csv", source)
    assert files == {
        "train": ["X naps\toEffect\tnone", "X naps\txWant\tto rest, soon"],
        "test": ["X runs\txWant\twater"],
    }
    assert "repeated answers dropped: 1" in done.stdout


def test_resplitting_pools_the_splits_and_keeps_the_text(prepare, write):
    lines = [f"h{n}\tr\tt{n}" for n in range(20)]
    write("raw/train.tsv", "\n".join(lines[:19]))
    write("raw/entities.tsv", "h0\tFirst\n")
    _, files = prepare("resplit", write("raw/test.tsv", lines[19]).parent)
    assert [len(files[split]) for split in ("train", "valid", "test")] == [16, 2, 2]
    assert sorted(files["train"] + files["valid"] + files["test"]) == sorted(lines)
    assert files["entities"][:2] == ["id\tname", "h0\tFirst"]


def test_the_inductive_subset_and_no_overwriting(prepare, write):
    write("raw/train.tsv", "a\tr\tb\n")
    write("raw/valid.tsv", "b\tr\ta\nc\tr\ta\n")
    raw = write("raw/test.tsv", "a\tr\tc\nb\tr\tb\n").parent
    expected = {"train": ["a\tr\tb"], "valid": ["c\tr\ta"], "test": ["a\tr\tc"]}
    assert prepare("inductive_subset", raw)[1] == expected
    done, files = prepare("resplit", raw)
    assert (done.returncode, files) == (2, expected)
    assert "exists already" in done.stderr and "Traceback" not in done.stderr
