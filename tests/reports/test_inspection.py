import collections
import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

import jaxkg
from jaxkg.cli.main import run

WHOLE = {"data.holdout": 0, "data.columns": "1,2,3"}


def write(folder, **splits):
    for name, rows in splits.items():
        text = "".join("\t".join(row) + "\n" for row in rows)
        (folder / f"{name}.tsv").write_text(text, encoding="utf-8")
    return folder


@pytest.fixture
def family(tmp_path):
    couples = [(f"a{i}", "spouse", f"b{i}") for i in range(8)]
    parents = [(f"a{i}", "parent", f"c{i}{j}") for i in range(4) for j in range(3)]
    mirrored = [(t, r, h) for h, r, t in couples]
    children = [(t, "child", h) for h, _, t in parents]
    train = couples + mirrored[1:] + parents + children[2:]
    train += [("a0", "likes", "a0"), ("a1", "likes", "b2"), couples[3]]
    test = [mirrored[0], *children[:2], parents[5], ("b2", "likes", "a1")]
    test += [("new", "likes", "a1"), ("new", "likes", "newer")]
    return write(tmp_path, train=train, valid=[("a2", "hates", "a3")], test=test)


def test_it_counts_what_training_lacks_and_gives_away(family):
    found = jaxkg.inspect(family)

    counts = [found[k] for k in ("entities", "relations", "triples", "duplicates")]
    assert counts == [30, 5, 46, 2]
    assert found["self_loops"] == 1
    assert found["splits"]["valid"]["with_unseen_relation"] == 1
    assert found["splits"]["test"] == {
        "triples": 7,
        "entities": 9,
        "unseen_entities": 2,
        "with_unseen_entity": 2,
        "with_unseen_relation": 0,
        "in_training": 1,
        "by_symmetry": 1,  # One mirrored "likes" does not make it symmetric.
        "by_inverse": 3,
        "given_away": 4,
    }


def test_it_tells_each_relations_kind(family):
    rows = jaxkg.inspect(family).to_pandas("relations").set_index("relation")

    kinds = rows.loc[["spouse", "parent", "child"]]
    assert list(kinds["cardinality"]) == ["1-1", "1-N", "N-1"]
    assert list(kinds["symmetry"]) == [1, 0, 0]
    assert list(kinds["inverse"][1:]) == ["child", "parent"]


@pytest.mark.parametrize("seed", range(4))
def test_statistics_and_examples_match_the_facts(seed):
    ids = np.random.default_rng(seed).integers([12, 3, 12], size=(70, 3))
    rows = [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in ids]
    facts = set(rows)

    found = jaxkg.inspect(rows, settings=WHOLE)

    assert (found["triples"], found["duplicates"]) == (len(facts), 70 - len(facts))
    degrees = collections.Counter(e for h, _, t in facts for e in {h, t})
    assert found["degrees"]["mean"] == pytest.approx(np.mean([*degrees.values()]))
    assert found["degrees"]["hubs"][0]["degree"] == max(degrees.values())
    for band, count in found["degrees"]["bands"].items():
        least, most = (int(band.split("-")[end]) for end in (0, -1))
        assert count == sum(least <= d <= most for d in degrees.values())
    for row in found["by_relation"]:
        pairs = {(h, t) for h, r, t in facts if r == row["relation"]}
        assert row["tails_per_head"] == len(pairs) / len({h for h, _ in pairs})
        assert row["heads_per_tail"] == len(pairs) / len({t for _, t in pairs})
        mirrored = [(t, h) in pairs for h, t in pairs if h != t]
        assert row["symmetry"] == pytest.approx(np.mean(mirrored))
    for structure in found["symmetric_structures"]:
        assert structure["share"] == structure["count"] / structure["walks"]
        assert structure["examples"]
        for example in structure["examples"]:
            steps = [tuple(fact) for fact in example["facts"]]
            assert len(steps) == 2 * structure["hops"] and set(steps) <= facts
            assert all({*a[::2]} & {*b[::2]} for a, b in itertools.pairwise(steps))
            arrows = example["text"].split()[1::2]
            turned = [a[1:] + ">" if a[0] == "<" else "<" + a[:-1] for a in arrows]
            assert arrows == turned[::-1]


def test_it_groups_labels_that_differ_in_case_or_spacing():
    cities = ["New York", "new  york", "New\xa0York", "NewYork", "Éze", "E\u0301ze"]
    rows = [(city, "in", "World") for city in [*cities, "Eze", "York"]]

    found = jaxkg.inspect([*rows, ("York", "In", "UK")], settings=WHOLE)

    groups = found["lookalikes"]["entities"]["groups"]
    assert sorted(map(set, groups), key=len) == [set(cities[4:]), set(cities[:4])]
    assert found["lookalikes"]["relations"] == {"count": 1, "groups": [["In", "in"]]}
    for spelled in (r"E\u0301ze", r"New\xa0York", r"new \x20york"):
        assert spelled in found._repr_html_()


def test_a_graph_too_sparse_to_split_is_still_described():
    found = jaxkg.inspect([(f"a{i}", "r", f"b{i}") for i in range(40)])

    assert found["triples"] == 40
    assert "Training would stop here" in str(found)
    assert [s["share"] for s in found["symmetric_structures"]] == [0, 0]


def test_a_graph_of_one_self_loop_is_described():
    found = jaxkg.inspect([("a", "r", "a")], settings=WHOLE)

    assert (found["self_loops"], found["degrees"]["max"]) == (1, 1)
    assert "Self-loops" in str(found)


def test_counts_past_int64_still_make_a_table(family):
    found = jaxkg.inspect(family)
    found["symmetric_structures"][1]["walks"] = 10**20

    assert found.to_pandas("symmetric_structures")["walks"][1] == 1e20


def test_labels_stay_text_and_round_trip():
    labels = ["<script>", "\x1b[2Jwipe", "007"]
    found = jaxkg.inspect([(x, "<b>", "hub") for x in labels], settings=WHOLE)

    hubs = json.loads(json.dumps(found))["degrees"]["hubs"]
    assert {hub["entity"] for hub in hubs} == {*labels, "hub"}
    assert "\x1b" not in str(found) and "007" in str(found)
    html = found._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html and "<b>" not in html


def test_labelled_data_gets_its_classes_and_a_classifier(family):
    labels = family / "kinds.csv"
    labels.write_text("".join(f"{k}{i},{k}\n" for k in "ab" for i in range(8)))

    found = jaxkg.inspect(family / "train.tsv", settings={"data.labels": labels})

    assert [row["train"] + row["test"] for row in found["classes"]] == [8, 8]
    assert [row["test"] for row in found["classes"]] == [2, 2]  # The preset's fifth.
    assert found["preset"]["name"] == "wl"


def test_a_sparse_graph_of_phrases_is_split_as_its_preset_splits_it():
    facts = [(f"some thing {i}", "causes", f"other thing {i}") for i in range(600)]

    found = jaxkg.inspect(facts)

    assert found["preset"]["name"] == "text"
    assert found["splits"]["test"]["with_unseen_entity"] == 30


def test_the_command_prints_json_without_loading_jax(family):
    script = (
        "import sys; from jaxkg.cli.main import run; run(sys.argv[1:]); "
        "assert 'jax' not in sys.modules"
    )
    command = [sys.executable, "-c", script, "inspect", str(family), "--json"]

    assert json.loads(subprocess.check_output(command)) == jaxkg.inspect(family)


def test_the_command_prints_tables_and_refuses_a_missing_file(family, capsys):
    assert run(["inspect", str(family), "--nocluster"]) == 0
    assert "Suggested preset: hybrid" in capsys.readouterr().out
    assert run(["inspect", str(family / "lost.tsv")]) == 2
    assert "lost.tsv" in capsys.readouterr().err


def test_wn18rr_has_its_known_figures(benchmark_data):
    found = jaxkg.inspect("wn18rr")

    assert (found["entities"], found["triples"]) == (40_943, 93_003)
    assert found["splits"]["test"]["with_unseen_entity"] == 210
    assert sum(row["symmetry"] > 0.99 for row in found["by_relation"]) == 3


def test_it_holds_out_the_relations_that_train_would(family, capsys):
    def status(relation):
        return run(
            ["inspect", str(family / "train.tsv"), f"--eval.relations={relation}"]
        )

    assert status("likes") == 0 and "Training would stop" in capsys.readouterr().out
    assert status("lieks") == 2 and "mean 'likes'" in capsys.readouterr().err
