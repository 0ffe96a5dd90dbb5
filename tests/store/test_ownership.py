"""jaxkg deletes only the files that it wrote."""

import shutil

import pandas as pd
import pytest

import jaxkg
from tests import small_graph as cube
from tests.runs.test_reproducibility import interrupt
from tests.store.files import FORMAT_1, contents, write_own

ONE_EPOCH = {"train.epochs": 1}
OWN = [
    *("notes.txt", "next/plans.txt", "data/labels.json", "data/raw/entities.parquet"),
    *("text/glossary.txt", "text/bert/README.md", "weights/mine.npz"),
    *("tensorboard/notes.md", "checkpoints/fit/notes.txt", "checkpoints/old/5/a.pt"),
]


@pytest.mark.parametrize("earlier", ["finished", "format 1", "interrupted", "refused"])
def test_training_in_a_used_folder_keeps_the_users_files(
    earlier, cube_run, cube_folder, tmp_path
):
    out = tmp_path / "run"
    if earlier == "interrupted":
        interrupt(cube_folder, out, {}, blocks=1)
    elif earlier == "refused":
        with pytest.raises(jaxkg.JaxkgError, match="needs at least"):
            cube.train_run(cube_folder, out, {"model.dim": 10**12})
    else:
        source = cube_run.path if earlier == "finished" else FORMAT_1 / "text"
        shutil.copytree(source, out)
    own = write_own(out, OWN)
    shutil.copytree(cube_folder, out / "data", dirs_exist_ok=True)
    own |= {f"data/{name}": data for name, data in contents(cube_folder).items()}

    often = ONE_EPOCH | {"train.checkpoint_seconds": 0}
    data = out / "data" / "train.tsv"
    run = cube.train_run(data, out, often, overwrite=earlier != "refused")

    assert len(run.history) == 1 and contents(out).items() >= own.items()
    run.save(tmp_path / "copy")  # Which leaves out all that is not the new run's.
    assert contents(out) == contents(tmp_path / "copy") | own


@pytest.mark.parametrize("name", ["text", "inductive", "simkgc", "wl"])
def test_a_copy_has_every_file_of_its_run(name, tmp_path):
    jaxkg.load(FORMAT_1 / name).save(tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(FORMAT_1 / name)


def test_a_new_run_does_not_replace_a_users_file_of_the_same_name(
    cube_folder, tmp_path
):
    labels = tmp_path / "labels.tsv"
    labels.write_text("".join(f"{e}\t{e[1] < '4'}\n" for e in cube.ENTITIES))
    data = cube_folder / "train.tsv"
    jaxkg.train(
        data, out := tmp_path / "run", preset="feat", settings={"data.labels": labels}
    )
    write_own(out, ["calibration.json"])  # A classifier has none.
    before = contents(out)

    with pytest.raises(
        jaxkg.JaxkgError, match=r"calibration\.json, which is your file"
    ):
        cube.train_run(cube_folder, out, ONE_EPOCH, overwrite=True)

    assert contents(out).items() >= before.items()
    assert jaxkg.load(out).preset == "feat"


def test_a_run_does_not_replace_its_own_input(finished):
    data = finished / "data" / "relations.parquet"
    pd.DataFrame(cube.as_labels(cube.TRAIN), columns=list("hrt")).to_parquet(data)
    before = contents(finished)
    with pytest.raises(jaxkg.JaxkgError, match="replace its own input"):
        cube.train_run(data, finished, overwrite=True)
    assert contents(finished) == before


def test_a_sweep_replaces_a_trial_and_keeps_the_users_files(cube_folder, tmp_path):
    def sweep(epochs):
        settings = cube.PLAIN | {"train.epochs": epochs}
        jaxkg.sweep(cube_folder, tmp_path, seeds=1, settings=settings, overwrite=True)

    sweep(1)
    own = write_own(trial := tmp_path / "base" / "seed-0", OWN)
    sweep(2)
    assert contents(trial).items() >= own.items()
    assert len(jaxkg.load(trial).history) == 2
