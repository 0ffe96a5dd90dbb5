"""Requests that overlap each other, a long search, or the run's replacement."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import jaxkg
from jaxkg import JaxkgError
from jaxkg.answers.predict import Request
from jaxkg.server.batches import Batches
from jaxkg.server.lanes import Lanes
from tests.answers.world import DRUGS, FACTS, triples
from tests.server.conftest import Client, nearly


def test_waiting_requests_share_a_call_and_each_gets_its_own_rows(run, monkeypatch):
    queries = [((drug, "resembles", "?"), 1 + n % 7) for n, drug in enumerate(DRUGS)]
    queries += [(("?", "binds", "GENE00"), 3), (("drug00", "?", "gene10"), 2)]
    queries += queries[:1]
    expected = [
        run.predict(*(None if label == "?" else label for label in query), top=top)
        for query, top in queries
    ]
    lists = [FACTS[:2], FACTS[5:6], FACTS[1:5]]
    expected += [run.score(facts) for facts in lists]

    sizes, together = [], Request.together
    monkeypatch.setattr(
        Request, "together", lambda *x: sizes.append(len(x[1])) or together(*x)
    )
    lanes, gate = Lanes.start(), threading.Event()
    batches = Batches(run, lanes)
    lanes.quick.submit(gate.wait)
    mistake = batches.predict(("nobody", "treats", "?"), 5, {})
    futures = [batches.predict(query, top, {}) for query, top in queries]
    futures += [batches.score(facts, {}) for facts in lists]
    gate.set()

    assert [future.result(60) for future in futures] == list(map(nearly, expected))
    with pytest.raises(JaxkgError, match=r"^Unknown entity 'nobody'"):
        mistake.result(60)
    assert sizes == [len(queries)]
    lanes.close()


def test_a_long_search_is_made_once_and_holds_up_no_query(client, run, monkeypatch):
    started, gate, calls = threading.Event(), threading.Event(), []

    def audit(self, **options):
        calls.append(options)
        started.set()
        return gate.wait(60) and [{"head": "found"}]

    monkeypatch.setattr(type(run), "audit", audit)
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(Client(client.url).rows, "audit", top=77) for _ in "ab"]
        assert started.wait(60)
        assert client.rows("predict", head="drug00", relation="treats")
        gate.set()
    assert [future.result() for future in waiting] == [[{"head": "found"}]] * 2
    assert client.rows("audit", top=77) and calls == [{"top": 77}]


def test_a_replaced_run_takes_over_with_no_failure_or_mixture(run, server, tmp_path):
    query, folder, seen = {"head": "drug00", "relation": "treats"}, tmp_path / "run", []
    before = run.predict(**query)
    run.save(folder)

    def ask_until_it_changes():
        deadline = time.monotonic() + 120
        while len({name for name, _ in seen}) < 2 and time.monotonic() < deadline:
            response = client.get("/api/predict", params=query)
            seen.append((response.headers["Jaxkg-Run"], response.json()))
            time.sleep(0.05)

    with (
        jaxkg.serve(folder, port=0, wait=False) as switching,
        Client(switching.url) as client,
        ThreadPoolExecutor() as pool,
    ):
        asking = pool.submit(ask_until_it_changes)
        new = run.update(out=folder, remove=triples(before[:1]), overwrite=True)
        asking.result()
        assert client.get("/health").json()["run"] == new.folder.identity()

    after = new.predict(**query)
    assert triples(after) != triples(before)
    expected = {run.folder.identity(): before, new.folder.identity(): after}
    assert all(rows == expected[name] for name, rows in seen)


def test_a_damaged_replacement_leaves_the_old_run_answering(
    run, server, tmp_path, capsys
):
    run.save(folder := tmp_path / "run")
    with jaxkg.serve(folder, port=0, wait=False) as kept, Client(kept.url) as client:
        (folder / "data/triples.npz").write_text("cut short")
        manifest = (folder / "run.json").read_text()
        (folder / "draft").write_text(manifest.replace(run.folder.identity(), "new"))
        (folder / "draft").replace(folder / "run.json")
        notes, deadline = "", time.monotonic() + 60
        while "Keeping the old run" not in notes and time.monotonic() < deadline:
            time.sleep(0.05)
            notes += capsys.readouterr().err
        assert "triples.npz is missing or damaged" in notes
        rows = client.rows("predict", head="drug00", relation="treats")
    assert rows == run.predict("drug00", "treats")
