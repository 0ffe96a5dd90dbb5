import collections

import jaxkg
from jaxkg.cli.main import run as command
from jaxkg.reports import plots
from tests.reports.test_page import SCRIPT, Parsed
from tests.small_graph import TEST, TRAIN
from tests.sweeps.records import stated


def test_sensitivity_is_through_the_best_on_validation(tmp_path, monkeypatch):
    def score(values, seed):
        weight, hops = values["symcl.weight"], values["symcl.hops"]
        return weight + hops / 10, 1 - weight - hops / 10

    grid = {"symcl.weight": [0.5, 0, 0.25], "symcl.hops": [1, 2]}
    drawn, draw = {}, plots.intervals
    monkeypatch.setattr(
        plots, "intervals", lambda *a: drawn.setdefault(a[0], a[1:]) and draw(*a)
    )

    page = Parsed(jaxkg.report(stated(tmp_path, grid, score, 2).path).html)

    held, places, series, _ = drawn["MRR by symcl.weight"]
    assert (held, places) == ("With symcl.hops=2", ["0", "0.25", "0.5"])
    assert [round(mean, 6) for mean, _ in series["Test"].values()] == [0.8, 0.55, 0.3]
    assert "With symcl.weight=0.5" in page.charts["MRR by symcl.hops"]
    assert "symcl.hops=2" in page.charts["Test MRR, less the first variant's"]
    assert "0.7000±0.0000" in page.texts and "best" in page.texts


def test_a_page_of_groups_shows_failures_and_keeps_names_as_text(tmp_path):
    def score(values, seed):
        return "failed" if seed and values["text.model"] == "b" else (0.5, 0.25)

    grid = {"text.model": ["a", SCRIPT, "b"]}
    stated(tmp_path / "s", grid, score, groups=("x/one", "x/<i>"))

    assert command(["report", str(tmp_path / "s"), f"--out={tmp_path}/s.html"]) == 0

    page = Parsed((tmp_path / "s.html").read_text("utf-8"))
    assert not {"script", "b", "i"} & set(page.tags)
    assert {SCRIPT, "1, 2 failed", "4 failed trials", "0.1230"} <= set(page.texts)
    assert "x/<i>" in page.charts["Test MRR, less the first variant's"]


def test_inspect_draws_several_graphs(cube_folder, tmp_path):
    out = tmp_path / "data.html"
    assert command(["inspect", str(cube_folder), "demo"]) == 2
    assert command(["inspect", str(cube_folder), "demo", f"--out={out}"]) == 0

    charts = Parsed(out.read_text("utf-8")).charts
    assert {"demo", "2-hop"} <= set(charts["Symmetric structures"])
    assert "valid" in charts["Triples by degree, % of each split"]
    degrees = collections.Counter(TRAIN[:, ::2].ravel())
    sums = [degrees[head] + degrees[tail] for head, _, tail in TEST]
    low = sum(total < 32 for total in sums)
    bands = jaxkg.inspect(cube_folder)["triple_degrees"]["test"]
    assert bands == {"8-15": low, "16-31": len(TEST) - low}
