"""Who gets answers. Every server here listens on loopback only."""

import urllib.parse

import pytest

import jaxkg
from jaxkg import JaxkgError
from jaxkg.cli import main
from tests.server.conftest import Client

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000"}, 200),  # As through a tunnel.
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "graph.example"}, 403),
        ({"Host": "127.0.0.1.example:8000"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_without_a_token_only_this_machines_names_are_served(client, headers, status):
    assert client.get("/api/relations", headers=headers).status_code == status


def test_it_listens_on_loopback_and_changes_nothing(client):
    assert urllib.parse.urlsplit(client.url).hostname == "127.0.0.1"
    assert client.delete("/api/run").status_code == 405
    assert client.get("/explorer/%2e%2e/app.py").status_code == 404
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]


def test_with_a_token_all_data_needs_it_under_any_name(run, server, monkeypatch):
    monkeypatch.setenv("JAXKG_TOKEN", TOKEN)
    with jaxkg.serve(run, port=0, wait=False) as guarded, Client(guarded.url) as client:
        client.headers["Host"] = "graph.example"
        paths = client.get("/openapi.json").json()["paths"]
        for path in paths.keys() - {"/health"}:
            assert client.get(path).status_code == 401
        assert client.get("/health").json()["status"] == "ready"
        for wrong in (f"Bearer {TOKEN}0", f"Basic {TOKEN}", "Bearer é", "Bearer"):
            client.headers["Authorization"] = wrong
            assert client.get("/api/run").status_code == 401
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        assert client.rows("run")["name"] == "run"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "graph.example"])
def test_another_address_is_refused_without_a_token(host, monkeypatch, capsys):
    monkeypatch.delenv("JAXKG_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", None)  # Nothing may be opened.
    assert main.run(["serve", "run", f"--host={host}"]) == 2
    assert "needs a token" in capsys.readouterr().err


def test_a_mistake_at_the_start_is_named(server, tmp_path):
    with pytest.raises(JaxkgError, match="at least 16"):
        jaxkg.serve(tmp_path, token="secret")
    with pytest.raises(JaxkgError, match="already in use"):
        jaxkg.serve(tmp_path, port=urllib.parse.urlsplit(server.url).port)
    with pytest.raises(JaxkgError, match="is missing"):
        jaxkg.serve(tmp_path / "run", port=0)
