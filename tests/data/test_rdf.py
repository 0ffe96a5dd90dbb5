import gzip

import pytest

from jaxkg.config.data import DataSettings
from jaxkg.data.loading import load_dataset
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
    dataset = load(benchmark_data / name / f"{name}_stripped.nt.gz")
    assert (len(dataset.entities), len(dataset.relations), len(dataset.train)) == counts
