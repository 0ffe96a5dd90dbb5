"""Grids and sweep files, and what is refused before anything runs."""

from pathlib import Path

import pytest

import jaxkg
from jaxkg.sweeps import runner
from jaxkg.sweeps.grid import checked_grids, variants

SWEEPS = sorted(Path(__file__).parents[2].glob("configs/sweeps/*.toml"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--grid=symcl.wieght=0,1", "not a setting. Did you mean 'symcl.weight'?"),
        ("--grid=hops=1,2", "Did you mean 'symcl.hops'?"),
        ("--grid=symcl.hops=1,4", "symcl.hops must be at most 3, not 4"),
        ("--grid=symcl.hops", "lacks a value"),
        ("--grid=symcl.hops=1,", "lacks a value"),
        ("--grid=symcl.hops=1 --grid=symcl.hops=2", "twice"),
        ("--grid=symcl.hops=1,2 --symcl.hops=3", "both set and in the grid"),
        ("--grid=seed=1,2", "--seeds=N"),
        ("--grid=preset=complex,rotat", "Did you mean 'rotate'?"),
        ("--grid=preset=complex,wl", "share no metric"),
        ("--grid=model.dim=16,15", "model.dim=15: complex needs model.dim to divide"),
        ("--grid=model.scorer=complex,rotate", "--grid=preset="),
        ("--grid=symcl.weight=0..1", "--search=N"),
        ("--grid=symcl.weight=1..0", "to a higher one"),
        ("--grid=data.seed=1,2 --search=2", "would choose the easiest test"),
        ("--seeds=0", "at least 1"),
        ("--seeds=1000000000", "at most 10,000"),
        ("--metric=hits10", "Did you mean 'hits@10'?"),
        ("--task=2 --tasks=2", "one less than --tasks"),
        ("--only=wn18rr", "sweep file"),
        ("--data.holdout=0", "nothing to measure"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(
    refusal, cube_folder, tmp_path, flags, message
):
    assert message in refusal("sweep", cube_folder, "--out=s", *flags.split())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("preset = 'hake'", "lists its data"),
        ("datasets = 'demo'", "must be a list"),
        ("datasets = ['demo', 'demo']", "Two groups"),
        ("datasets = ['demo']\nseeds = '3'", "seeds must be a whole number"),
        ("datasets = ['demo']\ngrid.symcl.wieght = [1]", "'symcl.weight'?"),
        ("datasets = ['demo']\ngrid = 3", "A grid gives fields"),
        ("datasets = ['demo']\nconfigs = ['{data}/a.toml']", "Cannot read demo/a.toml"),
    ],
)
def test_a_faulty_sweep_file_is_refused(refusal, tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    assert message in refusal("sweep", "s.toml", "--out=s")


def test_a_users_folder_is_not_swept_into(refusal, tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "is not a sweep" in refusal("sweep", "demo", "--out=.")
    assert "is not a sweep" in refusal("sweep", "demo", "--out=notes.txt")


def test_variants_are_distinct_and_stay_inside_the_folder():
    models = ["../a/b", ".._a_b", "x" * 300, "x" * 301]
    grids = [
        {"symcl": {"weight": "0, 1e-2, 0.01", "hops": 1}},
        {"symcl.hops": [1, 2], "symcl.weight": [0.01]},
        {"text.model": models},
    ]
    found = variants(checked_grids(grids))

    assert list(found)[:3] == [
        "symcl.hops=1,symcl.weight=0",
        "symcl.hops=1,symcl.weight=0.01",
        "symcl.hops=2,symcl.weight=0.01",
    ]
    assert [values["text.model"] for values in list(found.values())[3:]] == models
    assert all("/" not in name and len(name) < 200 for name in found)


@pytest.mark.parametrize("path", SWEEPS, ids=lambda path: path.stem)
def test_a_shipped_sweep_plans_sound_trials(path, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(runner.Runner, "run", lambda *arguments: None)

    results = jaxkg.sweep(path, tmp_path / "sweep")

    seeds = 1 if path.stem == "best" else 3
    assert len(results["trials"]) >= seeds * len(results["groups"])
    assert "has no effect" not in capsys.readouterr().err
