import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from jaxkg.data.arrays import strings
from jaxkg.data.dataset import Dataset
from jaxkg.data.vocabulary import Vocabulary, looked_up
from jaxkg.errors import JaxkgError

ENTITIES = Vocabulary(
    strings(["007", "7", "Zoë\t\n"]),
    names=strings(["Bond", "Paris", "Paris"]),
    types=strings(["spy", "", "city"]),
)
TRAIN = np.array([[0, 0, 1], [1, 0, 2]], np.int32)
DATASET = Dataset(
    ENTITIES,
    Vocabulary(strings(["r"]), kind="relation"),
    TRAIN,
    TRAIN[:0],
    TRAIN[:1, ::-1],
    True,
    ("Read.",),
    2,
)


@pytest.mark.parametrize("wanted", [[], ["7"], ["Bond", "7"], ["7", "x", "007", "7"]])
def test_ids_match_exact_labels(wanted):
    expected = [{"007": 0, "7": 1}.get(label, -1) for label in wanted]
    found = ENTITIES.ids(wanted)
    assert found.tolist() == expected and found.dtype == np.int32


def test_an_indexed_vocabulary_finds_what_a_scan_finds():
    labels, names = zip(*((f"é{n}", f"n{n % 300}") for n in range(500)), strict=True)
    vocabulary = Vocabulary(strings(labels), strings(names))
    vocabulary.index()
    wanted = ["é7", "n250", "é499", "n3", "nobody", "é7", ""]  # Two are named n3.
    assert looked_up(vocabulary, strings(wanted)).tolist() == [
        7,
        250,
        499,
        -1,
        -1,
        7,
        -1,
    ]


def test_a_name_serves_where_it_is_unique():
    assert (ENTITIES.id_of("7"), ENTITIES.id_of("Bond")) == (1, 0)
    with pytest.raises(JaxkgError, match="2 ids: '7', 'Zoë"):
        ENTITIES.id_of("Paris")
    with pytest.raises(JaxkgError, match=r"Unknown entity 'bnd'. Did you mean 'Bond'"):
        ENTITIES.id_of("bnd")
    with pytest.raises(JaxkgError, match="Unknown relation ''"):
        DATASET.relations.id_of("")


@pytest.mark.parametrize("typo", ["xspirin", "aspirn", "ASPIRIN", "aspirinn"])
def test_the_nearest_label_is_found_among_many(typo):
    vocabulary = Vocabulary(strings([*(f"as{n:05}" for n in range(5000)), "Aspirin"]))
    assert vocabulary.nearest(typo) == " Did you mean 'Aspirin'?"


def test_extending_keeps_old_ids_and_details():
    extended = ENTITIES.extended(["0", "7", "0", "z"])
    assert extended.take([0, 1, 3, 4]) == ["007", "7", "0", "z"]
    assert extended.texts() == ["Bond", "Paris", "Paris", "0", "z"]


def test_a_saved_dataset_loads_the_same(tmp_path):
    DATASET.save(tmp_path)
    loaded = Dataset.load(tmp_path)
    assert loaded.entities.to_table() == ENTITIES.to_table()
    assert loaded.known.tolist() == [[0, 0, 1], [1, 0, 2], [1, 0, 0]]
    assert (loaded.was_split, loaded.notes, loaded.duplicates) == (True, ("Read.",), 2)
    assert loaded.relations.kind == "relation"
    assert loaded.fingerprint() == DATASET.fingerprint()


def test_the_fingerprint_sees_labels_text_and_splits():
    others = [
        replace(
            DATASET, entities=replace(ENTITIES, labels=strings(["00", "77", "Zoë\t\n"]))
        ),
        replace(DATASET, entities=replace(ENTITIES, names=strings(["", "", ""]))),
        replace(DATASET, valid=DATASET.test, test=DATASET.valid),
        replace(DATASET, train=TRAIN[:, ::-1]),
    ]
    assert len({dataset.fingerprint() for dataset in [DATASET, *others]}) == 5


@pytest.mark.parametrize("name", ["entities.parquet", "triples.npz"])
def test_damage_is_reported_or_harmless(tmp_path, name):
    DATASET.save(tmp_path)
    path = tmp_path / name
    whole = path.read_bytes()
    for content in (b"", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(JaxkgError, match=f"{name} is missing or damaged"):
            Dataset.load(tmp_path)
    for at in range(0, len(whole), 11):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            loaded = Dataset.load(tmp_path)
        except JaxkgError:
            continue
        assert loaded.fingerprint() == DATASET.fingerprint()


def test_loading_and_looking_up_import_neither_pandas_nor_jax(tmp_path):
    DATASET.save(tmp_path)
    script = f"""
import sys, jaxkg.data.loading as loading
entities = loading.Dataset.load({str(tmp_path)!r}).entities
entities.take([entities.id_of("Bond")]), entities.nearest("x"), entities.texts()
assert not {{"pandas", "jax"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
