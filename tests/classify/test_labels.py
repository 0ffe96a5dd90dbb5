import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jaxkg.config.data import DataSettings
from jaxkg.data.labelled_loading import load_labelled_graph
from jaxkg.data.labels import stratified
from jaxkg.errors import JaxkgError


@pytest.fixture
def load(school, write):
    def load(labels=school.train, test=None, facts=(), **settings):
        files = {"labels": write("labels.tsv", labels)}
        if test:
            files["test_labels"] = write("test.tsv", test)
        graph = write("facts.tsv", [*school.facts, *facts])
        return load_labelled_graph(graph, DataSettings(**files, **settings), seed=0)

    return load


def named(data, examples):
    entities, classes = examples.T
    pairs = zip(
        data.graph.entities.take(entities), data.classes.take(classes), strict=True
    )
    return sorted(pairs)


def relations(data):
    return set(data.graph.relations.take(data.graph.train[:, 1]))


def notes(data):
    return "\n".join(data.graph.notes)


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        (None, "{e}|{c}", None),
        ("who|subject", "{e}|{c}", None),
        ("Person|class", " {e} |{c}", None),
        (None, "{c}|<{e}>", None),
        ("id|who|label_subject", "{n}|{e}|{c}", None),
        ("age|subject|who", "{n}|{c}|{e}", ("who", "subject")),
        (None, "{n}|{c}|{e}", ("3", "2")),
    ],
)
def test_label_tables_of_any_layout_agree(load, school, header, row, columns):
    lines = [row.format(n=n, e=e, c=c) for n, (e, c) in enumerate(school.train)]
    rows = [line.split("|") for line in ([header] if header else []) + lines[::-1]]
    data = load(rows, holdout=0, label_columns=columns)
    assert named(data, data.train) == school.train


@pytest.mark.parametrize(
    "top",
    [
        [("Pupils", ""), ("", ""), ("entity", "class")],
        [("Pupils", ""), ("who", "subject")],
        [("# Exported today",), ("# By the school",), ("entity", "class")],
        [("", "subject")],
    ],
)
def test_rows_above_the_labels_are_not_labels(load, school, top):
    data = load(top + school.train, holdout=0)
    assert named(data, data.train) == school.train


@pytest.mark.parametrize(
    ("labels", "test", "message"),
    [
        ([("p00", "art"), ("p03", "art")], None, "two classes.*only 'art'"),
        (
            [("p00", "art"), ("p01", "law"), ("p02", "art"), ("p00", "law")],
            None,
            "line 4: 'p00' has the class 'law' here and 'art' on line 1",
        ),
        (
            [("p00", "art"), ("p01", "law"), ("p02", "art")],
            [("p05", "art"), ("p01", "law")],
            r"test.tsv, line 2: 'p01' is also a training entity \(.*labels.tsv, line 2",
        ),
        ([("P00", "art"), ("P01", "art")], None, "no entity.*Did you mean 'p00'"),
        ([("p00", "1", "art"), ("p01", "2", "law")], None, "--data.label_columns"),
        ([("p00", "art"), ("p01", "")], None, "line 2: the class is empty"),
        ([(f"p{n:02}", str(n)) for n in range(40)], None, "40 classes for"),
    ],
)
def test_bad_labels_are_named(load, labels, test, message):
    with pytest.raises(JaxkgError, match=message):
        load(labels, test, holdout=0 if test is None else 0.2)


def test_the_split_is_stratified_and_keeps_every_class():
    classes = np.random.default_rng(0).permutation([0] * 50 + [1] * 10 + [2])
    first, second = (stratified(classes, 0.2, seed) for seed in (0, 1))
    assert np.bincount(classes[first], minlength=3).tolist() == [10, 2, 0]
    assert (first != second).any()
    assert np.bincount(classes[~stratified(classes, 0.99, 0)]).tolist() == [1, 1, 1]


def test_labels_without_edges_are_counted_and_never_held_out(load, school):
    extra = [("nobody", "art"), ("hermit", "law")]
    data = load(school.train + extra, drop_relations=("knows",), holdout=0)
    assert "1 training label for an entity absent from the graph" in notes(data)
    assert "with no edges, such as 'hermit'" in notes(data)
    assert named(data, data.with_edges(data.train)) == school.train
    data = load(school.train + extra[:1], holdout=0.9)
    assert ("nobody", "art") in named(data, data.train)


@pytest.mark.parametrize(
    "fact",
    [
        lambda e, c: (e, "leak", c),
        lambda e, c: (c, "leak", e),
        lambda e, c: (e, "leak", f"code{ord(c[0])}"),
        lambda e, c: (e, "leak", f"code{ord(c[0])}") if c != "art" else None,
        lambda e, c: (e, "leak", c) if int(e[1:]) % 4 else None,
    ],
)
def test_a_relation_that_restates_the_class_is_left_out(load, school, fact):
    facts = [*filter(None, (fact(*label) for label in school.truth.items()))]
    data = load(facts=facts)
    assert relations(data) == {"type", "reads", "lives_in", "shelf", "knows"}
    assert "Left out 'leak', which restates the class" in notes(data)
    kept = load(facts=facts, keep_relations=("leak",), drop_relations=("type",))
    assert relations(kept) == {"leak", "reads", "lives_in", "shelf", "knows"}


def test_a_rare_inverse_goes_with_the_leak(load, school):
    facts = [(e, "leak", c) for e, c in school.truth.items()] + [("art", "boss", "p45")]
    assert "Left out 'boss', which only repeats" in notes(load(facts=facts))


def test_evidence_is_no_leak(load, school):
    partial = [(e, "member", c) for e, c in school.train[:12]]
    data = load(test=school.test, facts=partial)
    assert "Kept 'member', which restates the class of 27%" in notes(data)
    lopsided = [(e, "rare" if e == "p00" else "usual") for e in school.truth]
    assert "Left out" not in notes(load(lopsided))


def test_the_search_for_leaks_reads_no_test_label(load, school):
    facts = [(e, "leak", c) for e, c in school.train]
    data = load(school.test, school.train, facts)
    assert "leak" in relations(data) and "'leak'" not in notes(data)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("aifb", (8285, 45, 29043, 4, 140, 36)),
        ("mutag", (23644, 23, 74227, 2, 272, 68)),
    ],
)
def test_named_datasets_have_the_published_counts(benchmark_data, name, counts):
    data = load_labelled_graph(name, DataSettings(), seed=0)
    graph = data.graph
    parts = graph.entities, relations(data), graph.train, data.classes
    assert tuple(map(len, (*parts, data.train, data.test))) == counts


def test_complete_aifb_loses_its_leak_and_the_echoes(benchmark_data):
    folder = benchmark_data / "aifb"
    settings = DataSettings(labels=str(folder / "trainingSet.tsv"))
    data = load_labelled_graph(folder / "aifb_fixed_complete.n3.gz", settings, seed=0)
    lost = set(data.graph.relations.labels.to_pylist()) - relations(data)
    assert {name.split("#")[1] for name in lost} == {"affiliation", "employs", "head"}
    assert len(data.graph.train) == 29226 - 178 - 5 - 5


@pytest.mark.parametrize(
    ("name", "column", "leak", "counts"),
    [
        ("bgs", 1, "hasLithogenesis", (2, 117, 29)),
        ("am", 0, "material", (11, 802, 198)),
    ],
)
def test_bgs_and_am_load_and_convert_over_a_generated_graph(
    benchmark_data, tmp_path, monkeypatch, name, column, leak, counts
):
    folder = tmp_path / name
    folder.mkdir()
    entities = []
    for path in (benchmark_data / name).glob("t*Set*.tsv"):
        shutil.copyfile(path, folder / path.name)
        entities += [
            row.split("\t")[column] for row in path.read_text().splitlines()[1:]
        ]
    monkeypatch.delenv("JAXKG_DATA")
    with pytest.raises(JaxkgError, match="no checksum"):
        load_labelled_graph(name, DataSettings(), seed=0)
    monkeypatch.setenv("JAXKG_DATA", str(tmp_path))
    with pytest.raises(JaxkgError, match="has labels but no graph"):
        load_labelled_graph(name, DataSettings(), seed=0)
    with gzip.open(folder / f"{name}_stripped.nt.gz", "wt") as file:
        for entity in entities:
            for relation in ("near", leak):
                file.write(f'<{entity}> <http://x.org/{relation}> "here" .\n')
    script = Path(__file__).parents[2] / "data_prep" / "rdf_classes.py"
    flags = [f"--name={name}", f"--source={folder}", f"--out={tmp_path / 'made'}"]
    subprocess.run([sys.executable, script, *flags], check=True)

    raw, made = (load_labelled_graph(n, DataSettings(), seed=0) for n in (name, "made"))
    assert tuple(map(len, (raw.classes, raw.with_edges(raw.train), raw.test))) == counts
    assert named(made, made.test) == named(raw, raw.test)
    assert relations(made) == {"http://x.org/near"}
