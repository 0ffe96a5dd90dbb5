import gzip
import json
from pathlib import Path

import pytest

import jaxkg
from jaxkg.cli.main import COMMANDS
from jaxkg.config.settings import declarations
from tests import small_graph as cube


def test_help_lists_every_command_and_setting(command):
    status, overview, _ = command("--help")
    assert status == 0 and all(name in overview for name in COMMANDS)
    for name in COMMANDS:
        assert command(name, "--help")[1].startswith(f"Usage: jaxkg {name} ")
    text = command("train", "--help")[1]
    assert all(f"--{name}" in text for name in declarations())


def test_train_prints_one_json_value_and_evaluate_repeats_it(command, cube_folder):
    status, output, notes = command("train", cube_folder, *cube.plain_flags(), "--json")
    metrics = json.loads(output)
    assert status == 0 and "Epoch 1" in notes and list(metrics) == ["test", "valid"]
    names = {"mrr", "hits@1", "hits@3", "hits@10", "mean_rank", "count"}
    for part in ("head", "tail", "unseen"):
        assert names <= metrics["test"].keys() & metrics["test"][part].keys()
    output = command("evaluate", "runs/cube", "--split=valid", "--json")[1]
    assert json.loads(output) == {"valid": metrics["valid"]}
    table = command("evaluate", "runs/cube")[1]
    assert f"{metrics['test']['mrr']:.4f}" in table and "frequency baseline" in table


def test_flags_win_over_a_config_and_a_config_over_the_preset(
    command, cube_folder, tmp_path
):
    flags = [flag for flag in cube.plain_flags() if "symcl" not in flag]
    (tmp_path / "flags.txt").write_text("\n".join(flags))
    (tmp_path / "mine.toml").write_text("symcl.weight = 0\ntrain.patience = 4")
    given = ["--flagfile=flags.txt", "--config=mine.toml", "--train.patience", "5"]
    assert command("train", cube_folder, *given, "--notrain.refit", "--out=run")[0] == 0
    settings = jaxkg.load(tmp_path / "run").settings
    assert (settings.symcl.weight, settings.train.patience) == (0, 5)
    assert (settings.model.dim, settings.train.refit) == (16, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean 'train'"),
        (["train"], "Usage: jaxkg train DATA"),
        (["train", "a.tsv", "b.tsv"], "Usage: jaxkg train DATA"),
        (["train", "demo", "--model.dims=8"], "Did you mean 'model.dim'"),
        (["train", "demo", "--hops=2"], "Did you mean 'symcl.hops'"),
        (["train", "demo", "--model.dim"], "model.dim"),
        (["train", "demo", "--preset=complx"], "Did you mean 'complex'"),
        (["train", "demo", "--config=none.toml"], "Cannot read none.toml"),
        (["train", "demo", "--flagfile=none.txt"], "none.txt"),
        (["evaluate", "nowhere"], "nowhere is not a run folder"),
        (["evaluate", ".", "--splt=test"], "Did you mean 'split'"),
    ],
)
def test_a_wrong_command_line(refusal, arguments, message):
    assert message in refusal(*arguments)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, ["facts.tsv"]),
        ("", ["facts.tsv", "empty"]),
        ("a\tr\tb\nb\tr\tc\nc\tr\n", ["facts.tsv", "line 3"]),
        ("a\tr\tb\nb\t\tc\nc\tr\ta\n", ["facts.tsv", "line 2", "empty"]),
    ],
)
def test_a_wrong_file_leaves_no_run(refusal, tmp_path, content, words):
    if content is not None:
        (tmp_path / "facts.tsv").write_text(content)
    message = refusal("train", "facts.tsv")
    assert all(word in message for word in words)
    assert not (tmp_path / "runs").exists()


RGCN = {"graph.encoder": "rgcn"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train.epochs": 0}, "train.epochs must be at least 1"),
        ({"symcl.positives": 1001}, "at most 1000"),
        ({"model.scorer": "rotat"}, "Did you mean 'rotate'"),
        ({"model.scorer": "quate", "model.dim": 15}, "The nearest is 16"),
        ({"model.scorer": "duale", "model.dim": 1}, "The nearest is 8"),
        ({"model.scorer": "transe", "train.penalty": "n3"}, "l2 or none"),
        ({"model.scorer": "rescal", "train.penalty": "n3"}, "dura, l2 or none"),
        ({"model.scorer": "hake", "train.relation_prediction": 1}, "prediction to 0"),
        ({"model.scorer": "conve", "model.reciprocal": False}, "reciprocal to true"),
        ({"model.scorer": "conve", "model.kernel": 9}, "model.kernel"),
        ({"train.regime": "kvsall", "train.loss": "margin"}, "bce or softmax"),
        ({"train.label_smoothing": 0.1}, "train.loss=bce"),
        ({"graph.densify_degree": 3}, "graph.encoder"),
        (RGCN | {"graph.blocks": 7}, "nearest value that does is 8"),
        (RGCN | {"graph.blocks": 2, "graph.bases": 2}, "not both"),
        ({"graph.encoder": "kbgat", "graph.heads": 7}, "that does is 8"),
        ({"eval.relations": "upp"}, "Did you mean 'up'"),
    ],
    ids=str,
)
def test_impossible_settings_are_refused_before_training(
    refusal, cube_folder, changes, message, monkeypatch
):
    monkeypatch.delattr("jaxkg.training.step.Stepper.run")
    assert message in refusal("train", cube_folder, *cube.plain_flags(changes))


def test_a_diverged_run_can_be_tried_again_in_place(command, refusal, cube_folder):
    wild = cube.plain_flags({"train.learning_rate": 1e30})
    assert "Lower train.learning_rate" in refusal("train", cube_folder, *wild)
    assert "has not finished" in refusal("evaluate", "runs/cube")
    assert command("train", cube_folder, *cube.plain_flags())[0] == 0


def test_wrong_requests_of_a_run(refusal, finished, tmp_path):
    (tmp_path / "new.tsv").write_text("g0m0\tup\tg2m0\ng0m0\tup\tG2M1\n")
    message = refusal("evaluate", finished, "--triples=new.tsv")
    assert "line 2" in message and "Did you mean 'g2m1'" in message
    both = refusal("evaluate", finished, "--triples=new.tsv", "--split=test")
    assert "not both" in both
    assert "test, valid" in refusal("evaluate", finished, "--split=dev")
    assert "--out=" in refusal("export", finished)
    assert ".parquet" in refusal("export", finished, "--out=vectors.xyz")
    assert "Cannot write" in refusal("export", finished, "--out=new.tsv/vectors.npz")


def test_profile_writes_a_trace_that_holds_the_step(command, refusal, cube_folder):
    flags = cube.plain_flags({"train.max_steps": 2})

    assert command("train", cube_folder, *flags, "--profile=trace")[0] == 0

    (trace,) = Path("trace").rglob("*.trace.json.gz")
    assert b"PjitFunction(run)" in gzip.decompress(trace.read_bytes())
    assert "Cannot write" in refusal("train", cube_folder, f"--profile={trace}/within")
