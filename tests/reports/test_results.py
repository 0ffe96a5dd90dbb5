import collections
import importlib.util
import json
import struct

import numpy as np
import pytest

from jaxkg.errors import JaxkgError
from tests.small_graph import TRAIN, as_labels, train_run


def test_metrics_are_json_and_tables(cube_run):
    metrics = cube_run.evaluate()

    assert json.loads(json.dumps(metrics)) == metrics
    frame = metrics.to_pandas().set_index("part")
    assert frame.loc["all", "mrr"] == metrics["test"]["mrr"]
    assert frame.loc["head", "hits@1"] == metrics["test"]["head"]["hits@1"]
    assert f"{metrics['test']['mrr']:.4f}" in metrics._repr_html_()
    for name in ("relations", "degrees"):
        parts = metrics.to_pandas(name)
        mean = np.average(parts["mrr"], weights=parts["count"])
        assert mean == pytest.approx(metrics["test"]["mrr"])
    with pytest.raises(JaxkgError, match="summary, relations, degrees"):
        metrics.to_pandas("relation")


def test_each_rank_goes_with_the_degree_of_its_answer(cube_run):
    degrees = collections.Counter(e for h, _, t in as_labels(TRAIN) for e in (h, t))
    expected = collections.defaultdict(list)
    for row in cube_run.ranks():
        for side in ("head", "tail"):
            band = "16-31" if degrees[row[side]] >= 16 else "8-15"
            expected[band].append(1 / row[f"{side}_rank"])

    stored = cube_run.metrics["test"]["degrees"]

    assert len(expected) == 2
    assert {band: (m["count"], m["mrr"]) for band, m in stored.items()} == {
        band: (len(own), pytest.approx(np.mean(own))) for band, own in expected.items()
    }


def logged_scalars(path):
    """A record is its length and a checksum, an event, and another checksum."""
    from tensorboardX.proto.event_pb2 import Event

    data, scalars = path.read_bytes(), {}
    while data:
        (length,) = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        scalars |= {(v.tag, event.step): v.simple_value for v in event.summary.value}
    return scalars


def test_tensorboard_gets_every_epoch_only_on_request(cube_folder, cube_run, tmp_path):
    run = train_run(cube_folder, tmp_path / "run", {"train.tensorboard": True})

    (events,) = (run.path / "tensorboard").iterdir()
    scalars = logged_scalars(events)
    for name in ("loss", "valid_mrr"):
        logged = [scalars[name, epoch] for epoch in (1, 2, 3)]
        assert logged == pytest.approx([row[name] for row in run.history])
    assert not (cube_run.path / "tensorboard").exists()


def test_a_missing_extra_is_named_before_training(cube_folder, tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n: None if n == "tensorboardX" else find(n)
    )

    with pytest.raises(JaxkgError, match="`tensorboard` extra"):
        train_run(cube_folder, tmp_path / "run", {"train.tensorboard": True})
    assert not (tmp_path / "run").exists()
