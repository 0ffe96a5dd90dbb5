import base64
import json
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import jaxkg
from jaxkg.cli.main import run as command
from jaxkg.reports import page, plots
from jaxkg.store.folder import RunFolder
from tests.small_graph import ENTITIES, TEST, TRAIN, VALID, as_labels, train_run

SCRIPT = '</title><script>alert("x")</script>'
ODD = {
    "right": SCRIPT,
    "up": r"$\frac{ 5$ 上に",
    "back": "=1+1\x07",
    "g0m0": f"{SCRIPT}!",
}


class Parsed(HTMLParser):
    """What a browser would make of a page, and the text inside its charts."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.charts, self.addresses = [], [], {}, []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        values = dict(attrs)
        self.addresses += [values[key] for key in ("src", "href") if key in values]
        if tag == "img":
            self.charts[values["alt"]] = chart_texts(values["src"])

    def handle_data(self, data):
        self.texts.append(data.strip())


def chart_texts(source):
    image = ElementTree.fromstring(base64.b64decode(source.partition(",")[2]))
    return [element.text.strip() for element in image.iterfind(".//{*}text")]


@pytest.mark.filterwarnings("error:Glyph")
def test_a_refitted_run_with_odd_labels_gets_a_whole_inert_page(tmp_path):
    rows = [[ODD.get(x, x) for x in row] for row in as_labels([*TRAIN, *VALID, *TEST])]
    run = train_run(rows, tmp_path / "<i>run")

    shown = jaxkg.report(run, out=tmp_path / "report.html")

    parsed = Parsed((tmp_path / "report.html").read_text("utf-8"))
    assert not {"script", "i", "link"} & set(parsed.tags)
    assert all(address.startswith("data:") for address in parsed.addresses)
    assert {SCRIPT, "<i>run", f"{run.metrics['test']['mrr']:.4f}"} <= set(parsed.texts)
    assert {"Metrics by degree", "Sample predictions", "The data"} <= set(parsed.texts)
    assert {"Training loss", "Validation MRR", "Ranks measured"} <= set(parsed.charts)
    assert parsed.tags.count("circle") == len(ENTITIES)
    assert Parsed(shown._repr_html_()).tags == ["iframe"]


@pytest.mark.filterwarnings("error")
def test_charts_draw_any_label_as_it_is():
    labels = {label: label for label in ODD.values()}
    series = {"_first": dict.fromkeys(labels, 0.5), "$2$": {}}

    texts = chart_texts(plots.bars("Title", labels, series).source)

    assert {SCRIPT, ODD["up"], r"=1+1\x07", "_first", "$2$"} <= set(texts)


def test_a_folder_lists_every_run_and_details_the_best_on_validation(
    cube_run, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(page, "MOST_DETAILED", 2)
    for name, valid, test in (("a", 0.1, 0.91), ("b", 0.3, 0.82), ("c", 0.2, 0.73)):
        folder = shutil.copytree(cube_run.path, tmp_path / "many" / name / "seed")
        metrics = json.loads((folder / "metrics.json").read_text())
        metrics["valid"]["mrr"], metrics["test"]["mrr"] = valid, test
        (folder / "metrics.json").write_text(json.dumps(metrics))
    settings = folder / "settings.toml"
    settings.write_text(settings.read_text().replace("epochs = 3", "epochs = 7"))
    RunFolder(folder).finish()
    (tmp_path / "many/d").mkdir()
    unfinished = cube_run.folder.manifest() | {"finished": False}
    (tmp_path / "many/d/run.json").write_text(json.dumps(unfinished))
    out = tmp_path / "many.html"

    assert command(["report", str(tmp_path / "many"), str(folder), f"--out={out}"]) == 0

    parsed = Parsed(out.read_text("utf-8"))
    assert {"0.9100", "0.8200", "0.7300", "train.epochs"} <= set(parsed.texts)
    detailed = [text for text in parsed.texts if text.startswith("Run ")]
    assert detailed == ["Run b/seed", "Run c/seed"]
    assert {"b/seed", "c/seed"} <= set(parsed.charts["Validation MRR"])
    assert "Left out 1 unfinished run" in capsys.readouterr().err


def test_a_classifier_goes_beside_a_run_without_metrics(cube_folder, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("".join(f"{e},<b>side {int(e[1]) % 2}\n" for e in ENTITIES))
    facts = cube_folder / "train.tsv"
    classifier = jaxkg.train(facts, preset="wl", settings={"data.labels": labels})
    unmeasured = train_run(cube_folder, changes={"data.holdout": 0})

    parsed = Parsed(jaxkg.report([classifier, unmeasured]).html)

    assert f"{classifier.metrics['test']['accuracy']:.4f}" in parsed.texts
    assert {"<b>side 0", "<b>side 1"} <= set(parsed.charts["Recall"])
    assert "Training loss" in parsed.charts and "MRR" not in parsed.charts
    assert parsed.tags.count("svg") == 2
    assert classifier.evaluate().to_pandas("classes")["count"].sum() > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "--out=report.html"),
        ([".", "--out=facts.tsv"], "end it in .html"),
        ([".", "--out=old.html"], "not a run folder"),
        (["lost", "--out=old.html"], "lost is not a run folder"),
    ],
)
def test_a_mistake_is_named_and_leaves_an_earlier_page_whole(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.html").write_text("earlier")

    assert command(["report", *arguments]) == 2

    assert message in capsys.readouterr().err
    assert (tmp_path / "old.html").read_text() == "earlier"
