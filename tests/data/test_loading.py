import itertools

import pyarrow as pa
import pytest

from jaxkg.config.data import DataSettings
from jaxkg.data.demo import EXAMPLE, demo_facts
from jaxkg.data.loading import load_dataset
from jaxkg.errors import JaxkgError

FACTS, LEFT_OUT = demo_facts()


def load(source, held_out=None, **settings):
    return load_dataset(
        source, DataSettings(**settings), seed=0, held_out_relations=held_out
    )


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def said(dataset):
    return " ".join(dataset.notes)


def test_the_demo_is_split_like_a_file_and_leaves_true_facts_out(facts_of):
    dataset = load("demo")
    assert dataset.was_split
    assert sorted(facts_of(dataset, "known")) == sorted(FACTS)
    assert EXAMPLE in LEFT_OUT and not set(LEFT_OUT) & set(FACTS)
    assert {label for h, _, t in LEFT_OUT for label in (h, t)} <= set(
        dataset.entities.texts()
    )


def test_row_order_and_repeats_do_not_change_the_dataset(write):
    shuffled = load(write("a.tsv", tsv(FACTS[::-1] + FACTS[:3])))
    assert shuffled.fingerprint() == load("demo").fingerprint()
    assert shuffled.duplicates == 3 and "Merged 3 repeated rows" in said(shuffled)


def test_labels_that_look_like_numbers_or_nothing_stay_apart(write):
    rows = [
        ("nan", "r", "NA"),
        ("null", "r", "None"),
        ("007", "r", "7"),
        ("1e3", "r", "1000"),
    ]
    dataset = load(write("a.tsv", tsv(rows)), holdout=0)
    assert dataset.entities.texts() == sorted(x for h, _, t in rows for x in (h, t))
    assert not dataset.was_split and dataset.test.shape == (0, 3)


@pytest.mark.parametrize("twins", [("a b", "a\xa0b"), ("Jos\xe9", "Jose\u0301")])
def test_labels_that_print_alike_are_pointed_out(twins):
    assert "print alike" in said(load([(twins[0], "r", twins[1])], holdout=0))
    assert "print alike" not in said(load([("c", "r", twins[1])], holdout=0))


def test_a_header_with_unusual_names_is_found_or_asked_about(write):
    header = [("drug", "effect", "disease")]
    path = write("a.tsv", tsv(header + FACTS))
    assert load(path).fingerprint() == load("demo").fingerprint()
    assert len(load(path, header=False).known) == len(FACTS) + 1
    with pytest.raises(JaxkgError, match=r"line 1.*header or a fact.*--data.header"):
        load(write("b.tsv", tsv([*header, *FACTS, ("lone", "odd", "fact")])))


@pytest.mark.parametrize(
    ("order", "mend"), [((0, 2, 1), "1,3,2"), ((1, 0, 2), "2,1,3")]
)
def test_entities_in_the_relation_column_are_refused(write, order, mend):
    path = write("a.tsv", tsv([row[place] for place in order] for row in FACTS))
    with pytest.raises(JaxkgError, match=f"looks like entities.*columns={mend};"):
        load(path)
    assert len(load(path, columns=tuple(mend.split(","))).relations) == 14
    assert len(load(path, columns=("1", "2", "3")).relations) > 14


def test_weights_are_not_taken_for_relations(write):
    rows = [(h, t, str(n / 7)) for n, (h, _, t) in enumerate(FACTS)]
    dataset = load(write("a.tsv", tsv([("source", "target", "weight"), *rows])))
    assert len(dataset.relations) == 1 and "unused ('weight')" in said(dataset)
    assert len(dataset.known) == len({row[:2] for row in rows})


def test_a_folder_keeps_its_splits_and_its_evaluation_rows(write, facts_of):
    test = [("b", "r", "new"), ("a", "r", "b"), ("b", "r", "new")]
    write("data/train.tsv", "a\tr\tb\na\tr\tb\n")
    write("data/dev.csv", "head,relation,tail\nb,r,a\n")
    folder = write("data/test.txt", tsv(test)).parent
    dataset = load(folder)

    assert (len(dataset.train), len(dataset.valid), dataset.was_split) == (1, 1, False)
    assert facts_of(dataset, "test") == test
    assert "2 of 3 test triples have an entity absent" in said(dataset)
    assert "1 of 3 test triples have a copy in training" in said(dataset)
    assert len(load(folder, holdout=0).train) == 3


def test_a_folder_gets_the_splits_that_it_lacks(write, facts_of):
    folder = write("data/train.tsv", tsv(FACTS)).parent
    assert load(folder).fingerprint() == load("demo").fingerprint()
    write("data/test.tsv", tsv(LEFT_OUT))
    dataset = load(folder, held_out=("speaks",))
    assert not dataset.was_split and facts_of(dataset, "test") == LEFT_OUT
    assert {relation for _, relation, _ in facts_of(dataset, "valid")} == {"speaks"}
    assert len(dataset.train) + len(dataset.valid) == len(FACTS)


def test_faulty_folders_and_names_get_their_cause(write):
    with pytest.raises(JaxkgError, match=r"no training file.*facts.tsv"):
        load(write("a/facts.tsv", "a\tr\tb").parent)
    write("b/train.csv", "a,r,b")
    with pytest.raises(JaxkgError, match="more than one train file"):
        load(write("b/train.tsv", "a\tr\tb").parent)
    with pytest.raises(JaxkgError, match="Did you mean 'fb15k-237'"):
        load("fb15k237")
    with pytest.raises(JaxkgError, match="Did you mean 'speaks'"):
        load("demo", held_out=("speak",))


@pytest.mark.parametrize(
    "layout",
    [
        {
            "train2id.txt": "2\n0 1 0\n2 0 1\n",
            "entity2id.txt": "3\r\na x\t0\r\nc\t2\r\nb\t1\r\n",
            "relation2id.txt": "2\nr\t0\ns\t1\n",
        },
        {
            "train.del": "0\t0\t1\n2\t1\t0\n",
            "entity_ids.del": "0\ta x\n2\tc\n1\tb\n",
            "relation_ids.del": "0\tr\n1\ts\n",
        },
    ],
    ids=["openke", "libkge"],
)
def test_id_layouts_give_their_labels(write, facts_of, layout):
    train, _, relations = (write(name, content) for name, content in layout.items())
    assert facts_of(load(train.parent, holdout=0)) == [
        ("a x", "r", "b"),
        ("c", "s", "a x"),
    ]
    relations.write_text(relations.read_text().replace("1", "5"))
    with pytest.raises(JaxkgError, match=rf"line \d: {relations.name} has no id 1"):
        load(train.parent, holdout=0)


GRAPH = [("Q1", "P1", "Q2"), ("Q2", "P1", "Q3")]


@pytest.mark.parametrize(
    "table",
    [
        "Q2\tBob\nQ1\tAnn\ta cook\nQ9\tZed\tx\nQ1\tAnn\ta cook\n",
        'Description\tID\tName\n\tQ2\tBob\n"x\ny"\tQ9\tZed\n'
        "a cook\tQ1\tAnn\na cook\tQ1\tAnn\n",
        "person;name;description\nQ1; Ann;a cook\nQ2;Bob;\nQ9;Zed;\nQ1;Ann;a cook\n",
    ],
)
def test_entity_text_follows_counted_rules(write, table):
    dataset = load(GRAPH, holdout=0, entities=str(write("e.txt", table)))
    assert dataset.entities.texts() == ["Ann: a cook", "Bob", "Q3"]
    for rule in ("merged 1 repeated row", "ignored 1 id", "no text for 1 of 3"):
        assert rule in said(dataset)


def test_a_folder_s_tables_give_types_and_relation_names(write):
    write("a/entities.csv", "id,type\nQ3,city\nQ1,person\n")
    write("a/relations.tsv", "P1\tknows\n")
    dataset = load(write("a/train.tsv", tsv(GRAPH)).parent, holdout=0)
    assert dataset.entities.types.to_pylist() == ["person", "", "city"]
    assert dataset.entities.names is None and dataset.relations.id_of("knows") == 0


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "Q1\tAnn\nQ2\tBob\nQ1\tAmy\n",
            "line 3: 'Q1' is described differently on line 1",
        ),
        ("q1\tAnn\nq2\tBob\n", "no entity of the graph is 'q1'"),
        ("id\tcolour\nQ1\tred\n", "no column called name"),
        ("id\tname\nQ1\tAnn\n\tBob\n", "line 3: the id is empty"),
    ],
)
def test_faulty_entity_text_is_refused(write, table, message):
    with pytest.raises(JaxkgError, match=message):
        load(GRAPH, holdout=0, entities=str(write("e.tsv", table)))


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("wn18rr", (40943, 11, 86835, 3034, 3134)),
        ("cn-82k", (78334, 34, 81917, 10240, 10240)),
    ],
)
def test_benchmarks_have_their_published_counts(benchmark_data, name, counts):
    d = load(name)
    assert (
        tuple(map(len, (d.entities, d.relations, d.train, d.valid, d.test))) == counts
    )


def test_the_column_check_passes_real_graphs_and_catches_real_faults(benchmark_data):
    small = ("nations", "umls", "kinships", "countries-s1", "grail-nell-v1-ind")
    for name, part in itertools.product(small, ("train", "test")):
        load(benchmark_data / name / f"{part}.tsv.gz", holdout=0)
    for sample in ("nell-995/train.triples", "inductive-ckg/CN-100K/train.txt"):
        with pytest.raises(JaxkgError, match="looks like entities"):
            load(benchmark_data / "native-samples" / sample, holdout=0)


def test_numbered_triples_are_ordinary(write):
    rows = [(n % 40, n % 13, 40 + n % 37) for n in range(300)]
    text = [tuple(map(str, row)) for row in rows]
    assert len(load(write("a.tsv", tsv(text))).relations) == 13
    with pytest.raises(JaxkgError, match=r"looks like entities.*columns=1,3,2;"):
        load(write("b.tsv", tsv((h, t, r) for h, r, t in text)))
    # Named columns are believed, however many relations there are.
    rows = [(n % 20, n % 53, 100 + n % 7) for n in range(300)]
    table = pa.table(
        [*map(list, zip(*rows, strict=True))], ["head", "relation", "tail"]
    )
    assert len(load(table).relations) == 53


@pytest.mark.parametrize("graph", ["graph.nt", "aifb_stripped.nt"])
def test_the_graph_of_a_labelled_dataset_serves_for_links(
    write, graph, tmp_path, monkeypatch
):
    write(f"sets/aifb/{graph}", "<a:a> <a:r> <a:b> .\n<a:b> <a:r> <a:c> .\n")
    write("sets/aifb/trainingSet.tsv", "a:a\tx\na:b\ty\n")
    monkeypatch.setenv("JAXKG_DATA", str(tmp_path / "sets"))
    assert len(load("aifb", holdout=0).train) == 2
