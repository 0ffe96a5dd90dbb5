from pathlib import Path

import numpy as np
import pytest

from jaxkg.config.files import as_toml, preset_names, read_config, read_preset
from jaxkg.config.settings import Settings, declarations
from jaxkg.errors import JaxkgError


@pytest.mark.parametrize(
    ("name", "given", "stored"),
    [
        ("model.dim", "64", 64),
        ("model.dim", np.int64(64), 64),
        ("model.dim", "auto", None),
        ("train.max_steps", "1e4", 10_000),
        ("train.learning_rate", 1, 1.0),
        ("model.reciprocal", "False", False),
        ("eval.relations", "a, b", ("a", "b")),
        ("eval.relations", ["a, b"], ("a, b",)),
        ("data.columns", [3, 1, 2], ("3", "1", "2")),
        ("data.entities", Path("names.tsv"), "names.tsv"),
    ],
)
def test_values_are_converted(name, given, stored):
    value = Settings().updated({name: given}).flat()[name]
    assert value == stored and type(value) is type(stored)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model.dim": 2.5}, "model.dim must be a whole number"),
        ({"model.dim": True}, "model.dim must be a whole number"),
        ({"model.dim": 0}, "at least 1"),
        ({"train.learning_rate": "nan"}, "must be a number"),
        ({"train.learning_rate": 0}, "above 0"),
        ({"train.learning_rate": None}, "must be a number"),
        ({"model.dropout": 1}, "below 1"),
        ({"symcl.hops": 4}, "at most 3"),
        ({"model.reciprocal": "maybe"}, "true or false"),
        ({"model.scorer": 3}, "must be text"),
        ({"train.regime": "KvsAl"}, "Did you mean 'kvsall'"),
        ({"train": {"epocs": 3}}, "Did you mean 'train.epochs'"),
        ({"hops": 2}, "Did you mean 'symcl.hops'"),
    ],
)
def test_wrong_values_are_named(values, message):
    with pytest.raises(JaxkgError, match=message):
        Settings().updated(values)


def test_an_automatic_choice_never_overrides_a_given_value():
    given = Settings().updated({"train.penalty_weight": 0})
    chosen = given.defaulted({"train.penalty_weight": 0.1, "model.dim": 8})
    assert (chosen.train.penalty_weight, chosen.model.dim) == (0, 8)


def test_every_default_passes_its_own_check_and_has_help():
    assert Settings().updated(Settings().flat()) == Settings()
    assert all(setting.metadata["help"] for setting in declarations().values())


@pytest.mark.parametrize("preset", preset_names())
def test_written_settings_read_back_over_their_preset(preset, tmp_path):
    changes = {"model.dim": None, "eval.relations": ['naïve "x"', "a,b"], "seed": 7}
    settings = Settings().updated(read_preset(preset) | changes)
    (tmp_path / "s.toml").write_text(as_toml(preset, settings), encoding="utf-8")
    named, values = read_config(tmp_path / "s.toml")
    assert Settings().updated(read_preset(named) | values) == settings


def test_a_config_saved_on_windows(tmp_path):
    (tmp_path / "s.toml").write_bytes(b"\xef\xbb\xbf[model]\r\ndim = 8\r\n")
    assert read_config(tmp_path / "s.toml") == (None, {"model.dim": 8})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\ndim = = 8", "line 2"),
        ("[model]\ndims = 8", "Did you mean 'model.dim'"),
        ("model = 8", "no setting 'model'"),
        ("preset = 8", "preset"),
    ],
)
def test_a_wrong_config_names_its_file(text, message, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(JaxkgError, match=rf"s\.toml: .*{message}"):
        read_config(tmp_path / "s.toml")


@pytest.mark.parametrize("name", ["data.labels", "train.regime"])
def test_a_table_is_no_setting(name):
    with pytest.raises(JaxkgError, match=f"{name} must be .*, not a ndarray"):
        Settings().updated({name: np.zeros((3, 2))})
