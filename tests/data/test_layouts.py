"""Files in the shapes that people publish and export."""

import json

import pandas as pd
import pytest

from jaxkg.config.data import DataSettings
from jaxkg.config.files import read_config
from jaxkg.data import delimited
from jaxkg.data.dataset import Dataset
from jaxkg.data.loading import load_dataset
from jaxkg.data.reading import read_like_training
from jaxkg.data.suitability import check_has_text
from jaxkg.data.updating import read_additions
from jaxkg.errors import JaxkgError
from jaxkg.runs.link_data import read_link_data

FACTS = sorted({(f"n{n % 7}", f"r{n % 2}", f"n{n * n % 11}") for n in range(30)})
LINKS = sorted({(head, "linked_to", tail) for head, _, tail in FACTS})
OTHERS = [("n0", "r0", "n1"), ("n1", "r1", "n0")]  # Not among the facts.


def load(source, holdout=0, **settings):
    return load_dataset(source, DataSettings(holdout=holdout, **settings), seed=0)


def lines(header, row, facts=FACTS):
    rows = [
        row.format(h=h, r=r, t=t, n=n, w=n / 7) for n, (h, r, t) in enumerate(facts)
    ]
    return "".join(f"{line}\n" for line in [header, *rows] if line)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("entity1,relation,entity2,source", "{h},{r},{t},paper{n}"),
        ("source,head,relation,tail,type", "paper{n},{h},{r},{t},curated"),
        ("subject,predicate,object,start,end", "{h},{r},{t},{n},{n}"),
        ("from,to,Subject,Predicate,Object", "2001-01-01,,{h},{r},{t}"),
        ("head,relation,object,source", "{h},{r},{t},paper{n}"),
        ("Source,Target,Type,Id,Label,timeset,Weight", "{h},{t},Directed,{n},{r},,1"),
        ("id,subject,predicate,object,relation", "e{n},{h},{r},{t},"),
        ("relation,subject,predicate,object", "RO:1,{h},{r},{t}"),
        ("source_name,source_type,edge,target_name,target_type", "{h},A,{r},{t},B"),
        ("~id,~from,~to,~label", "e{n},{h},{t},{r}"),
        (":START_ID,since:int,:END_ID,:TYPE", "{h},{n},{t},{r}"),
        ("gene_a,gene_b,relation,score", "{h},{t},{r},{w}"),
        ("head, relation, tail", '"{h}", "{r}",  "{t}"'),
    ],
)
def test_a_header_names_its_columns_as_a_family(write, facts_of, header, row):
    assert facts_of(load(write("a.csv", lines(header, row)))) == FACTS


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.csv", "source,target", "{h},{t}"),
        ("a.csv", "source,target,weight", "{h},{t},{n}"),
        ("a.csv", "user,item,rating", "{h},{t},{n}"),
        ("a.csv", "Source,Target,Type,Label,Weight", "{h},{t},Undirected,,{w}"),
        ("a.csv", "id,source,target,description,weight", "{n},{h},{t},It is {n},1"),
        ("a.txt", "protein1 protein2 fusion combined_score", "{h} {t} 0 {n}"),
        ("a.txt", "# A graph\n# FromNodeId\tToNodeId", "{h}\t{t}"),
        ("a.txt", "", "{h} {t}"),
        ("a.txt", "", "{h}\t{t}\t{w}"),
        ("a.edgelist", "", "{h} {t} {n}"),
        ("a.edgelist", "", "{h} {t} {{}}"),
        ("a.txt", "", "{h} {t} {{'weight': {w}, 'note': 'a guess'}}"),
    ],
)
def test_an_edge_list_has_one_relation(write, facts_of, name, header, row):
    assert facts_of(load(write(name, lines(header, row)))) == LINKS


@pytest.mark.parametrize(
    ("header", "row", "flag"),
    [
        ("head,relation,tail,subject,object", "{h},{r},{t},a,b", "1,2,3"),
        ("drug,relation,target,source", "{h},{r},{t},paper{n}", "1,2,3"),
        ("source,target,effect,cell", "{h},{t},{r},liver", "1,3,2"),
    ],
)
def test_a_doubt_is_asked_about_with_a_flag_that_works(
    write, facts_of, header, row, flag
):
    path = write("a.csv", lines(header, row))
    with pytest.raises(JaxkgError, match=f"columns .1: .*--data.columns={flag}"):
        load(path)
    assert facts_of(load(path, columns=tuple(flag.split(",")))) == FACTS


def test_a_row_for_each_entity_is_told_about_keys(write):
    path = write("a.csv", lines("sku,department,supplier", "p{n},{r},{t}"))
    with pytest.raises(JaxkgError, match=r"--data.key=sku.*--data.columns=1,2,3"):
        load(path)


def test_a_relation_called_label_does_not_hide_the_header(write, facts_of):
    facts = [*FACTS, ("n9", "label", "'river'@en")]
    path = write(
        "a.tsv", lines("id\tnode1\tlabel\tnode2", "e{n}\t{h}\t{r}\t{t}", facts)
    )
    assert facts_of(load(path)) == facts


def test_conceptnet_s_assertions_need_no_header(write, facts_of):
    path = write("a.csv", lines("", "/a/[{n}]\t/r/{r}\t/c/{h}\t/c/{t}\t{{}}"))
    assert facts_of(load(path))[0] == ("/c/n0", "/r/r0", "/c/n0")


@pytest.mark.parametrize(
    ("header", "true", "false"),
    [
        ("label", "1", "0"),
        ("negated", "", "True"),
        ("Correct", "yes", "no"),
        ("", "1", "-1"),
    ],
)
def test_false_statements_are_kept_and_are_never_facts(
    write, facts_of, tmp_path, header, true, false
):
    text = lines(header and f"head,relation,tail,{header}", "{h},{r},{t}," + true)
    path = write("a.csv", text + lines("", "{h},{r},{t}," + false, [*OTHERS, FACTS[0]]))
    load(path).save(tmp_path)
    dataset = Dataset.load(tmp_path)
    assert facts_of(dataset) == FACTS[1:]
    assert facts_of(dataset, "known_false") == [*OTHERS, FACTS[0]]
    assert "3 false triples" in " ".join(dataset.notes)
    assert (
        len(load(path, truth="none", columns=("1", "2", "3")).train) == len(FACTS) + 2
    )

    for purpose, count in (("query", len(FACTS) + 3), ("evaluate", len(FACTS))):
        assert (
            len(read_like_training(path, dataset, DataSettings(), {}, purpose)) == count
        )


def test_a_folder_s_false_rows_stay_with_their_split(write, facts_of):
    write("train.tsv", lines("", "{h}\t{r}\t{t}", FACTS[1:]))
    rows = lines("", "{h}\t{r}\t{t}\t-1", [*OTHERS, FACTS[1]])
    path = write("dev.tsv", lines("", "{h}\t{r}\t{t}\t1", FACTS[:1]) + rows)
    write("test_set.tsv", "a\tb\tc")
    dataset = load(path.parent, holdout=0.1)
    assert (facts_of(dataset), facts_of(dataset, "valid")) == (FACTS[1:], FACTS[:1])
    assert list(dataset.negatives) == ["valid"]
    assert facts_of(dataset, "known_false") == OTHERS
    assert "did not read test_set.tsv" in dataset.notes[0]


def test_an_unclear_verdict_names_its_line(write):
    text = lines("head,relation,tail,label", "{h},{r},{t},1") + "a,r,b,maybe"
    with pytest.raises(JaxkgError, match=f"line {len(FACTS) + 2}.*'maybe'.*data.truth"):
        load(write("a.csv", text))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("head_type,head,relation,tail_type,tail", "drug,{h},{r},gene,{t}"),
        (":START_ID(drug),:END_ID(gene),:TYPE", "{h},{t},{r}"),
        (
            "relation,x_index,x_id,x_type,y_index,y_id,y_type",
            "{r},5,{h},drug,6,{t},gene",
        ),
    ],
)
def test_an_id_under_two_types_is_two_entities(write, facts_of, header, row):
    facts = [("1", "binds", "1"), ("1", "binds", "2"), ("DB3", "binds", "2")]
    dataset = load(write("a.csv", lines(header, row, facts)))
    assert dataset.entities.texts() == ["DB3", "drug:1", "gene:1", "gene:2"]
    assert dataset.entities.types.to_pylist() == ["drug", "drug", "gene", "gene"]

    more = write(
        "b.csv", lines(header, row, [("2", "binds", "1"), ("DB3", "binds", "DB3")])
    )
    added = read_additions(more, dataset, DataSettings(), {})
    assert added.entities.take([4, 5]) == ["drug:2", "gene:DB3"]
    assert added.facts["train"][:, ::2].tolist() == [[4, 2], [0, 5]]
    assert added.entities.types.to_pylist()[4:] == ["drug", "gene"]


NODES = {"n0": ("Ann", "Person"), "n1": ("Acme", "Firm")}
GRAPHS = {
    "apoc.csv": "_id,_labels,name,_start,_end,_type\nn0,:Person,Ann,,,\n"
    "n1,:Firm,Acme,,,\n,,,n1,n0,pays\n",
    "apoc.json": "\n".join(
        map(
            json.dumps,
            [
                *(
                    {
                        "type": "node",
                        "id": n,
                        "labels": [kind],
                        "properties": {"name": name},
                    }
                    for n, (name, kind) in NODES.items()
                ),
                {"type": "relationship", "id": "0", "label": "pays"}
                | {"start": {"id": "n1"}, "end": {"id": "n0"}},
            ],
        )
    ),
    "a.xml": """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="a" for="node" attr.name="name"/>
        <key id="b" for="node" attr.name="type"/>
        <key id="c" for="edge" attr.name="relation"/><graph edgedefault="undirected">
        <node id="n0"><data key="a">Ann</data><data key="b">Person</data></node>
        <node id="n1"><data key="a">Acme</data><data key="b">Firm</data></node>
        <edge source="n1" target="n0"><data key="c">pays</data></edge>
        </graph></graphml>""",
    "a.gexf": """<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2"><graph>
        <attributes class="node"><attribute id="0" title="type" type="string"/>
        </attributes>
        <nodes><node id="n0" label="Ann"><attvalues><attvalue for="0" value="Person"/>
        </attvalues></node><node id="n1" label="Acme"><attvalues>
        <attvalue for="0" value="Firm"/></attvalues></node></nodes>
        <edges><edge id="0" source="n1" target="n0" label="pays" weight="2"/></edges>
        </graph></gexf>""",
    "a.obo": "ontology: a\n\n[Term]\nid: n0\nname: Ann\nnamespace: Person\n\n"
    "[Term]\nid: n1\nname: Acme\nnamespace: Firm\nrelationship: pays n0 ! Ann\n",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graph_files_give_facts_names_and_types(write, facts_of, name):
    dataset = load(write(name, GRAPHS[name]))
    assert facts_of(dataset) == [("n1", "pays", "n0")]
    assert dataset.entities.names.to_pylist() == ["Ann", "Acme"]
    assert dataset.entities.types.to_pylist() == ["Person", "Firm"]


def test_each_item_of_a_list_is_a_fact(write, facts_of):
    rows = [("a", "r", ["b", "c"]), ("d", "r", []), ("b", "r", ["c"])]
    frame = pd.DataFrame(rows, columns=["head", "relation", "tail"])
    as_json = write("a.jsonl", frame.to_json(orient="records", lines=True))
    for source in (rows, frame, as_json, write("a.parquet", frame.to_parquet())):
        assert facts_of(load(source)) == [
            ("a", "r", "b"),
            ("a", "r", "c"),
            ("b", "r", "c"),
        ]


def test_openke_s_ids_serve_as_labels_without_their_maps(write, facts_of):
    folder = write("train2id.txt", "2\n0 1 0\n2 0 1\n").parent
    assert facts_of(load(folder)) == [("0", "0", "1"), ("2", "1", "0")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.owl", "Prefix(:=<http://x.org#>)\nOntology(", "functional.*robot convert"),
        ("a.owl", '<?xml version="1.0"?>\n<Ontology xmlns="x"/>', "OWL/XML.*convert"),
        ("a.csv", "Zoë,in,X\n".encode() + b"Ren\xe9,in,X\n", "line 2: .*not UTF-8"),
        ("a.json", "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("a.graphml", "<graphml><graph>", "cannot be read as GraphML"),
    ],
    ids=lambda value: value[:12],
)
def test_what_cannot_be_read_is_named(write, name, content, message):
    with pytest.raises(JaxkgError, match=message):
        load(write(name, content))


def test_deeply_nested_settings_are_refused(write):
    with pytest.raises(JaxkgError, match="nested too deeply"):
        read_config(write("a.toml", "a = " + "[" * 5000 + "]" * 5000))


def test_an_update_keeps_a_first_row_of_new_labels_and_our_own_labels(write):
    dataset = load(write("a.csv", lines("who,does,whom", "{h},{r},{t}")))

    def new(name, content):
        added = read_additions(write(name, content), dataset, DataSettings(), {})
        return set(added.entities.texts()) - set(dataset.entities.texts())

    assert new("b.csv", lines("Acme,bought,Globex", "{h},{r},{t}")) == {
        "Acme",
        "Globex",
    }
    assert new("c.csv", "who,does,whom\nZed,r0,n1\n") == {"Zed"}
    assert new("d.csv", "head,relation,tail,score\n'-5,r0,'tis,1\n") == {"-5", "'tis"}


def test_an_update_s_false_statement_takes_the_fact_away(write, facts_of):
    dataset = load(FACTS)
    text = lines("head,relation,tail,label", "{h},{r},{t},{n}", [FACTS[0], OTHERS[0]])
    added = read_additions(write("a.csv", text), dataset, DataSettings(), {})
    assert len(added.facts["train"]) == 1
    assert facts_of(added.widened(dataset)) == FACTS[1:]
    assert facts_of(added.widened(dataset), "known_false") == FACTS[:1]


def test_a_run_keeps_its_layout_and_parses_a_file_once(write, tmp_path, monkeypatch):
    flags = {"columns": ("2", "3", "1"), "delimiter": "~"}
    load(write("a.txt", lines("", "{t}~{h}~{r}")), **flags).save(tmp_path)
    dataset, parsed, parse = Dataset.load(tmp_path), [], delimited.read_columns
    monkeypatch.setattr(
        delimited, "read_columns", lambda *a, **k: parsed.append(a) or parse(*a, **k)
    )
    for text in ("?~n1~r0", "n1,r0,?"):
        asked = read_like_training(write("b.txt", text), dataset, DataSettings(), {})
        assert (asked.heads[0].as_py(), asked.tails[0].as_py()) == ("n1", "?")
    assert len(parsed) == 2


@pytest.mark.parametrize("form", ["0026088{}", "/m/0c{}fn", "http://x.org/entity/Q{}"])
def test_a_text_model_is_refused_bare_ids(write, form):
    facts = [(form.format(n), "r", form.format(n + 1)) for n in range(5)]
    with pytest.raises(JaxkgError, match=r"bare ids.*--data.entities"):
        check_has_text(load(facts))
    names = write("e.tsv", lines("", "{h}\tcat", facts))
    check_has_text(load(facts, entities=str(names)))
    check_has_text(load("demo"))


def test_training_asks_for_text_before_it_loads_a_model():
    with pytest.raises(JaxkgError, match="bare ids"):
        read_link_data([(f"Q{n}", "r", "Q0") for n in range(9)], "text", {})
