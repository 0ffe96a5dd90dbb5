import gzip

import pytest

from jaxkg.config.data import DataSettings
from jaxkg.data.dataset import Dataset
from jaxkg.data.loading import load_dataset
from jaxkg.data.reading import ids_of, read_like_training
from jaxkg.errors import JaxkgError

LINES = [
    "<http://x.org/a.> <http://x.org/p> <http://x.org/b.c>",
    '<http://x.org/a.> <http://x.org/p> "St. Ives"@en',
]
NT = "".join(f"{line} .\n" for line in LINES)
FORMS = {
    "a.nt": NT,
    "marked.nt": NT.encode("utf-8-sig"),
    "a.nt.gz": gzip.compress(NT.encode()),
    "a.nq": "".join(f"{line} <http://x.org/g> .\n" for line in LINES),
    "a.ttl": '@prefix x: <http://x.org/> .<http://x.org/a.> x:p x:b.c, "St. Ives"@en .',
    "a.rdf": """<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
        xmlns:x="http://x.org/"><r:Description r:about="http://x.org/a.">
        <x:p r:resource="http://x.org/b.c"/><x:p xml:lang="en">St. Ives</x:p>
        </r:Description></r:RDF>""",
}


def load(path, **settings):
    return load_dataset(path, DataSettings(holdout=0, **settings), seed=0)


@pytest.mark.parametrize("name", FORMS)
def test_iris_stay_whole_and_literals_are_counted(write, facts_of, name):
    dataset = load(write(name, FORMS[name]))
    assert facts_of(dataset) == [
        ("http://x.org/a.", "http://x.org/p", '"St. Ives"@en'),
        ("http://x.org/a.", "http://x.org/p", "http://x.org/b.c"),
    ]
    assert "kept 1 triple with a literal" in " ".join(dataset.notes)


def test_literals_can_be_skipped(write):
    dataset = load(write("a.nt", NT), literals=False)
    assert len(dataset.train) == 1
    assert "skipped 1 triple with a literal" in " ".join(dataset.notes)


def test_blank_nodes_get_the_same_labels_every_time(write):
    turtle = "<x:a> <x:p> [ <x:q> _:named ], [] ."
    first, second = (load(write(name, turtle)) for name in ("a.ttl", "b.ttl"))
    assert first.fingerprint() == second.fingerprint()
    assert len(first.entities) == 4
    assert "_:named" in first.entities.labels.to_pylist()


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.nt", NT + "<x:a> <x:p> .\n" + NT, 3),
        ("a.ttl", NT + "<x:a> y:p <x:b> .", 3),
        ("a.rdf", FORMS["a.rdf"].replace("</x:p>", "</x:q>"), 3),
    ],
    ids=["nt", "ttl", "xml"],
)
def test_broken_rdf_names_the_line(write, name, content, line):
    with pytest.raises(JaxkgError, match=f"{name}, line {line}: not valid"):
        load(write(name, content))


@pytest.mark.parametrize(
    ("name", "counts"), [("aifb", (8285, 45, 29043)), ("mutag", (23644, 23, 74227))]
)
def test_benchmarks_have_their_published_counts(benchmark_data, name, counts):
    dataset = load(benchmark_data / name / f"{name}_stripped.nt.gz", raw_literals=True)
    assert (len(dataset.entities), len(dataset.relations), len(dataset.train)) == counts


SHOP = "@prefix x: <http://x.org/> . @prefix y: <http://y.org/> .\n" + "".join(
    f"""x:item{n} a x:Tool ; x:price {n + 1}.5 ; x:status "{("new", "old")[n % 2]}" ;
    <http://www.w3.org/2000/01/rdf-schema#label> "Werkzeug"@de, "Tool {n}"@en ;
    <http://www.w3.org/2000/01/rdf-schema#comment> "It \\"cuts\\"." ; x:like y:item0 .
    """
    for n in range(30)
)


def test_literals_become_names_ranges_or_values(write, facts_of):
    dataset = load(write("a.ttl", SHOP))
    row = dataset.entities.to_table().to_pylist()[dataset.entities.id_of("x:item3")]
    assert row == {
        "labels": "http://x.org/item3",
        "names": "Tool 3",
        "descriptions": 'It "cuts".',
        "types": "http://x.org/Tool",
    }
    tails = {tail for _, _, tail in facts_of(dataset)}
    assert {tail for tail in tails if tail.startswith('"')} == {'"new"', '"old"'}
    assert 3 <= sum(tail.startswith("price:") for tail in tails) <= 6
    raw = load(write("a.ttl", SHOP), raw_literals=True)
    assert len(raw.train) == 30 * 7


def test_prefixes_and_local_names_stand_for_iris(write, tmp_path):
    load(write("a.ttl", SHOP)).save(tmp_path)
    dataset = Dataset.load(tmp_path)
    entities, relations = dataset.entities, dataset.relations
    for spelling in ("x:item3", "item3", "<http://x.org/item3>", "Tool 3"):
        assert entities.take([entities.id_of(spelling)]) == ["http://x.org/item3"]
    assert relations.id_of("rdf:type") == relations.id_of("type")
    with pytest.raises(JaxkgError, match="'item0' belongs to 2 ids"):
        entities.id_of("item0")
    asked = [("item3", "x:price", "4.5"), ("x:item3", "like", "y:item0")]
    ids = ids_of(dataset, read_like_training(asked, dataset, DataSettings(), {}))
    assert dataset.graph.contains(*ids.T).all()
