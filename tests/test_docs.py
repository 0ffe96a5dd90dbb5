import re
from pathlib import Path

import pytest

from jaxkg.config.settings import declarations
from jaxkg.models.scorers import SCORERS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_manuals_own_scorer_learns(monkeypatch):
    monkeypatch.setitem(SCORERS, "simple", None)  # So that it is removed afterwards.
    page = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
    names = {}

    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)

    test = names["run"].metrics["test"]
    assert test["mrr"] > test["baseline"]["mrr"] + 0.1


def test_the_manuals_sweep_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "sweeps.md").read_text(encoding="utf-8")
    names = {}

    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)

    assert [row["finished"] for row in names["results"]["variants"]] == [3, 3]
    shipped = {path.name for path in ROOT.glob("configs/sweeps/*.toml")}
    assert set(re.findall(r"`([a-z-]+\.toml)`", page)) == shipped


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_settings_and_pages_that_exist(page):
    text = page.read_text(encoding="utf-8")
    flags = set(re.findall(r"--((?!section)[a-z]+\.[a-z_]+)", text))
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)

    assert flags <= set(declarations())
    assert [link for link in links if not (page.parent / link).exists()] == []
