"""The manual's examples run, its names and links exist, and its reference is fresh."""

import csv
import dataclasses
import functools
import gzip
import importlib.util
import re
import shlex
import shutil
import urllib.parse
from pathlib import Path

import openpyxl
import pytest

import jaxkg
from docs import reference
from jaxkg.cli import main
from jaxkg.cli.flags import JOINING
from jaxkg.config.files import read_config, read_preset
from jaxkg.config.settings import checked, declarations
from jaxkg.data.catalogue import RELEASES
from jaxkg.data.demo import demo_facts
from jaxkg.store.folder import RunFolder
from jaxkg.sweeps.file import read_sweep
from jaxkg.sweeps.grid import checked_grids

ROOT = Path(__file__).parent.parent
each_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
# An example with any of these is only checked: it needs a bucket, a cluster, a text
# model, a recipe or a missing extra, or it never ends. So is one that reads what such
# an example wrote.
ELSEWHERE = (
    r"gs://|jaxkg serve|--cluster|\$|launch/|configs/|--text\.|cn-\d+k"
    r"|preset=.?(text|inductive|malaviya|simkgc)"
)
_EXTRAS = {"optuna": "search=", "tensorboardX": "train.tensorboard"}
ELSEWHERE += "".join(
    f"|{_EXTRAS[x]}" for x in _EXTRAS if not importlib.util.find_spec(x)
)
# What every link predictor is cut down to, so that most share one compilation.
SHRUNK = {"model.dim": 8, "train.max_steps": 2, "train.epochs": 1, "eval.every": 1}
SHRUNK |= {"train.penalty_weight": 0.01, "train.refit": False}


def examples(page):
    """Each `python` or `toml` block, and each command of an `sh` block, in order."""
    text = page.read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
        if language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            yield from (("sh", line.partition(" #")[0]) for line in lines if line)
        else:
            assert language or not code.startswith("jaxkg "), "Mark the block as sh."
            yield language, code


def command_words(line):
    """What a line passes to jaxkg, if it calls it with more than placeholders."""
    call = re.match(r"(?:.* -c \S+ )?(?:jaxkg|launch/local\.sh \d+) (.*)", line)
    if call and not re.search(r"[ =\[][A-Z_]{3,}\b", line):
        return shlex.split(re.sub(r"\$\w+", "0", call[1]))
    return None


def check_arguments(*data, grid=(), preset=None, config=None, settings=(), **others):
    """Stands in for a command, and refuses what it can without any data."""
    checked(dict(settings))
    checked_grids(dict(flag.split("=", 1) for flag in grid))
    if preset:
        read_preset(preset)
    if config and config.startswith("configs/"):
        read_config(ROOT / config)
    if data[0].startswith("configs/"):
        read_sweep(ROOT / data[0])


def write_rows(path, rows, delimiter="\t"):
    path.parent.mkdir(exist_ok=True, parents=True)
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that the manual names, and each benchmark. All hold the demo."""
    folder, (facts, left_out) = tmp_path_factory.mktemp("manual"), demo_facts()
    write_rows(folder / "facts.tsv", facts)
    write_rows(folder / "facts.csv", [("head", "relation", "tail"), *facts], ",")
    write_rows(folder / "edges.txt", [(h, t, r) for h, r, t in facts])
    write_rows(folder / "new.tsv", left_out)
    for name in RELEASES:
        write_rows(folder / "benchmarks" / name / "train.tsv", facts)
    book = openpyxl.Workbook()
    for row in [("Effect", "Drug", "Disease"), *((r, h, t) for h, r, t in facts)]:
        book.active.append(row)
    book.save(folder / "trials.xlsx")

    def iri(label):
        name = "ada" if label == "Ada Martin" else urllib.parse.quote(label)
        return f"http://example.org/{name}"

    lines = ("<{}> <{}> <{}> .\n".format(*map(iri, fact)) for fact in facts[:500])
    (folder / "graph.nt.gz").write_bytes(gzip.compress("".join(lines).encode()))
    trades = [(iri(h), t) for h, r, t in facts[:500] if r == "works as"]
    write_rows(folder / "labels.tsv", trades[5:])
    return folder


@pytest.fixture
def shrinking(files, page, monkeypatch):
    write_inputs, sweep = RunFolder.write_inputs, jaxkg.sweep

    def write_shrunk(folder, settings, data):
        assert not settings.text.model, "It would download one. Add it to ELSEWHERE."
        changes = {} if settings.classifier.method else SHRUNK
        if settings.model.scorer == "complex" and page.name != "reasoner.md":
            changes = changes | {"model.paths": False}  # It is the slow part.
        write_inputs(folder, settings.updated(changes), data)

    def small_sweep(*arguments, search=0, **options):
        return sweep(*arguments, **options | {"seeds": 1, "search": min(search, 1)})

    monkeypatch.setenv("JAXKG_DATA", str(files / "benchmarks"))
    monkeypatch.setattr(RunFolder, "write_inputs", write_shrunk)
    monkeypatch.setattr(jaxkg, "sweep", small_sweep)
    monkeypatch.setattr("jaxkg.reports.embedding_map.MOST_POINTS", 8)
    monkeypatch.setattr("jaxkg.reports.samples.HEADS", 1)
    monkeypatch.setattr("jaxkg.families.reasoner.network._MOST_STEPS", 8)
    monkeypatch.setattr("jaxkg.families.reasoner.learning._BARE_FACTS", 200)


@pytest.fixture(scope="module")
def provide_runs():
    """Copies a run on the demo to each path that an example reads and none wrote."""
    demo = functools.cache(lambda: jaxkg.train("demo"))

    def provide(code):
        for path in re.findall(r'(?: |load\(")(runs/[\w-]+)', code):
            if not Path(path).exists():
                demo().save(path)

    return provide


@pytest.fixture
def workplace(files, shrinking, tmp_path, monkeypatch):
    """A fresh copy of those files."""
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))


@each_page
def test_a_pages_examples_run(page, workplace, provide_runs, monkeypatch):
    names, unwritten = {"jaxkg": jaxkg}, []
    for language, code in examples(page):
        runs_here = not re.search("|".join([ELSEWHERE, *unwritten]), code)
        provide_runs(code if runs_here else "")
        if language == "python":
            compiled = compile(code, page.name, "exec")
            exec(compiled if runs_here else "", names)
        elif language == "toml":
            Path("example.toml").write_text(code)
            (read_sweep if "datasets" in code else read_config)("example.toml")
        elif language == "sh" and (words := command_words(code)):
            with monkeypatch.context() as patch:
                if not runs_here:
                    unwritten += map(re.escape, re.findall(r"--out=(\S+)", code))
                    command = main.COMMANDS[words[0]]
                    command = dataclasses.replace(command, run=check_arguments)
                    patch.setitem(main.COMMANDS, words[0], command)
                    patch.setattr(main, "joined", lambda flags: patch.context())
                assert main.run(words) == 0, code


@each_page
def test_a_page_names_only_flags_settings_and_files_that_exist(page):
    text = page.read_text(encoding="utf-8")
    for name, rest in re.findall(r"(?:^|`)jaxkg ([a-z]+)([^`\n]*)", text, re.M):
        if "--" in rest:
            command = main.COMMANDS[name]
            known = {*command.options, *command.setting_names(), *JOINING}
            flags = set(re.findall(r"--([\w.]*\w)", rest))
            assert flags - known <= {"help", "section.field"}, rest

    sections = "|".join({name.split(".")[0] for name in declarations()})
    settings = set(re.findall(rf"(?:--|`)((?:{sections})\.[a-z_]+)\b(?!\.)", text))
    unknown = settings - set(declarations())
    assert {name for name in unknown if not name.endswith((".py", ".del"))} == set()
    scripts = r"(?<![\w/])(?:benchmarks|data_prep|docs|launch|tests)/[\w/]+\.\w+"
    assert [p for p in re.findall(scripts, text) if not (ROOT / p).exists()] == []


@each_page
def test_a_pages_links_lead_to_pages_and_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            slugs = [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{name}#{anchor}"


def test_the_manual_names_every_shipped_sweep():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    shipped = {path.name for path in ROOT.glob("configs/sweeps/*.toml")}
    assert shipped - set(re.findall(r"[\w-]+\.toml", text)) == set()


def test_the_reference_is_fresh():
    stored = reference.PAGE.read_text(encoding="utf-8")
    assert stored == reference.page(), "Run `python docs/reference.py`."
