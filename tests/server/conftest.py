"""One run with awkward labels, and one server of it on a free loopback port."""

import pytest
import requests

import jaxkg
from tests.answers.world import DETAILS, FACTS, QUICK, write

MARKUP = '<img src=x onerror="document.title=1">, "Zoë"'


class Client(requests.Session):
    def __init__(self, url):
        super().__init__()
        self.url, self.trust_env = url, False  # No proxy stands in between.

    def request(self, method, path, **options):
        return super().request(method, self.url + path, timeout=120, **options)

    def rows(self, route, body=None, **options):
        method = "GET" if body is None else "POST"
        response = self.request(method, f"/api/{route}", params=options, json=body)
        assert response.status_code == 200, response.text
        return response.json()


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """The clinic, where one drug is there twice, the second time under `MARKUP`."""
    folder = tmp_path_factory.mktemp("served")
    twin = [(MARKUP, r, t) for h, r, t in FACTS if h == "drug00" and r != "resembles"]
    details = [("id", "name", "type"), *DETAILS]
    settings = QUICK | {"data.entities": write(folder / "entities.tsv", details)}
    settings |= {"train.refit": False}
    return jaxkg.train(FACTS + twin, folder / "run", settings=settings)


@pytest.fixture(scope="session")
def server(run):
    with jaxkg.serve(run.path, port=0, wait=False) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


def nearly(rows):
    """Sums in a batch are taken in another order."""
    return [pytest.approx(row, abs=1e-4) for row in rows]
