import dataclasses
import functools
import hashlib
import http.server
import tarfile
import threading
from unittest import mock

import pytest
import requests

from jaxkg.config.data import DataSettings
from jaxkg.data import catalogue
from jaxkg.data.loading import load_dataset
from jaxkg.errors import JaxkgError

REAL = catalogue.RELEASES


def load(name):
    return load_dataset(name, DataSettings(holdout=0), seed=0)


@pytest.fixture
def publish(tmp_path, monkeypatch, write):
    """Serves an archive on loopback, as the only dataset in the catalogue."""
    archive = tmp_path / "toy.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(write("raw.txt", "r\ta \tb\n"), "../toy/train.txt")
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=tmp_path
    )
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("JAXKG_DATA", raising=False)
    monkeypatch.setenv("JAXKG_CACHE", str(tmp_path / "cache"))

    def publish(file=archive.name, checksum=None):
        checksum = checksum or hashlib.sha256(archive.read_bytes()).hexdigest()
        url = f"http://127.0.0.1:{server.server_port}/{file}"
        release = catalogue.Release({url: checksum}, columns=("2", "1", "3"))
        monkeypatch.setattr(catalogue, "RELEASES", {"toy": release})

    yield publish
    server.shutdown()
    server.server_close()


def test_a_name_is_downloaded_once(publish, facts_of):
    publish()
    assert facts_of(load("toy")) == [("a ", "r", "b")]
    publish(file="gone.tar.gz")
    assert facts_of(load("Toy")) == [("a ", "r", "b")]


@pytest.mark.parametrize(
    ("fault", "cause"), [({"checksum": "0" * 64}, "SHA256"), ({"file": "gone"}, "404")]
)
def test_a_failed_download_leaves_nothing_behind(publish, fault, cause):
    publish(**fault)
    with pytest.raises(
        JaxkgError, match=f"Could not download toy.*{cause}.*JAXKG_DATA"
    ) as raised:
        load("toy")
    assert raised.value.status == 2
    publish()
    assert len(load("toy").train) == 1


def test_a_download_without_a_connection_may_be_tried_again(publish, monkeypatch):
    publish()
    monkeypatch.setattr(
        requests, "get", mock.Mock(side_effect=requests.ConnectionError)
    )
    with pytest.raises(JaxkgError, match="Could not download toy") as raised:
        load("toy")
    assert raised.value.status == 75


def test_a_local_copy_comes_first_and_is_never_trimmed(
    publish, write, monkeypatch, facts_of
):
    publish(file="gone")
    folder = write("data/toy/train.tsv", "x \tr\ty\n").parent
    monkeypatch.setenv("JAXKG_DATA", str(folder.parent))
    monkeypatch.chdir(write("toy/metrics.json", "{}").parent.parent)  # A run folder.
    assert facts_of(load("toy")) == [("x ", "r", "y")]
    assert facts_of(load(folder)) == [("x", "r", "y")]


def test_names_and_descriptions_are_downloaded_even_after_the_triples(publish, write):
    publish()
    assert load("toy").entities.names is None
    (url,) = (release := catalogue.RELEASES["toy"]).files
    # The real sources' patterns, over lines in the form of their files.
    wordnet, freebase = (REAL[name].texts for name in ("wn18rr", "fb15k-237"))
    served = {"gloss": wordnet[0], "wiki": freebase[1], "relations": freebase[2]}
    texts = [t._replace(url=url.replace("toy.tar.gz", n)) for n, t in served.items()]
    catalogue.RELEASES["toy"] = dataclasses.replace(release, texts=tuple(texts))
    assert "Could not download the names" in load("toy").notes[1]

    write("gloss", "a \tstool, a seat, with no back\nb\tbench\n")
    write("wiki", 'b\tBench -- A \\"long\\" seat.\\nOf wood -- or stone.\n')
    write("relations", "r\tis like\n")
    dataset = load("toy")
    assert dataset.entities.texts() == [
        "stool: a seat, with no back",
        'bench: A "long" seat. Of wood -- or stone.',
    ]
    assert dataset.relations.texts() == ["is like"]
