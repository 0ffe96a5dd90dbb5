import numpy as np
import pandas as pd
import pytest

from jaxkg import JaxkgError
from tests.answers.world import FACTS, triples, write

A, B = ("drug10", "treats", "disease10"), ("drug21", "binds", "gene30")


def test_every_row_comes_back_in_order_or_the_unknown_one_is_named(
    run, tmp_path, command
):
    asked = [B, ("new", "treats", "disease10"), A, B, ("drug10", "cures", "disease10")]
    file = write(tmp_path / "asked.tsv", asked)
    status, out, notes = command("score", run.path, file)
    assert (status, out) == (2, "")
    assert "asked.tsv, line 2: Unknown entity 'new'" in notes

    _, rows, _ = command("score", run.path, file, "--keep_unknown", "--json")
    assert triples(rows) == asked
    assert [row["unknown"] for row in rows] == [False, True, False, False, True]
    assert rows[1]["score"] is rows[1]["probability"] is None
    assert [rows[0], rows[2], rows[3]] == list(run.score([B, A, B], keep_unknown=True))
    assert len(run.score([("x", "y", "z")], keep_unknown=True)) == 1


@pytest.mark.parametrize(
    ("lines", "flags"),
    [
        (["{t}~{h}~{r}"], []),  # As the training file was.
        (["disease~drug~effect", "{t}~{h}~{r}"], []),
        (["{t},{h},{r}"], []),
        (["{h}\t{r}\t{t}"], []),
        (["Target;Source;Relation", "{t};{h};{r}"], []),
        (["tail,relation,head", "{t},{r},{h}"], []),
        (["x^{r}^{t}^{h}"], ["--data.columns=4,2,3", "--data.delimiter=^"]),
    ],
)
def test_a_file_is_read_like_the_training_file_or_as_a_plain_one(
    refitted, tmp_path, command, lines, flags
):
    body = [lines[-1].format(h=h, r=r, t=t) for h, r, t in (A, B)]
    (tmp_path / "asked.txt").write_text("\r\n".join(lines[:-1] + body))
    _, rows, _ = command(
        "score", refitted.path, tmp_path / "asked.txt", *flags, "--json"
    )
    assert triples(rows) == [A, B]


def test_a_dataframe_is_read_by_its_column_names(refitted):
    frame = pd.DataFrame([A, B], columns=["head", "relation", "tail"])
    assert triples(refitted.score(frame)) == triples(refitted.score([A, B])) == [A, B]


def test_labels_stay_exact_in_machine_formats_and_text_in_spreadsheets(run, tmp_path):
    rows = run.score([FACTS[-1]], evidence=True)
    readers = {
        "tsv": lambda path: pd.read_csv(path, sep="\t", dtype=str),
        "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
        "parquet": pd.read_parquet,
    }
    for ending, read in readers.items():
        rows.save(tmp_path / f"rows.{ending}")
        assert (
            triples(read(tmp_path / f"rows.{ending}").to_dict("records")) == FACTS[-1:]
        )
    rows.save(tmp_path / "rows.csv")
    assert ",'=regulates,007," in (tmp_path / "rows.csv").read_text()
    assert "&lt;script&gt;" in rows._repr_html_()
    assert "<script>" not in rows._repr_html_()


def test_a_failed_write_leaves_the_earlier_file_whole(run, tmp_path):
    (tmp_path / "rows.tsv").write_text("earlier")
    rows = run.score([("a\tb", "binds", "007")], keep_unknown=True)
    with pytest.raises(JaxkgError, match="tab or line break"):
        rows.save(tmp_path / "rows.tsv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_every_export_holds_the_labelled_vectors(run, tmp_path, command):
    labels = run.dataset.entities.labels.to_pylist()
    vectors = run.embed(labels)
    for name in ("v.npz", "v.tsv", "v.parquet"):
        assert command("export", run.path, f"--out={tmp_path / name}")[0] == 0
    run.export(tmp_path / "relations.parquet", relations=True)

    stored, table = np.load(tmp_path / "v.npz"), pd.read_parquet(tmp_path / "v.parquet")
    text = pd.read_csv(tmp_path / "v.tsv", sep="\t", dtype={"entity": str})
    assert list(stored["entities"]) == list(table.entity) == list(text.entity) == labels
    for exported in (
        stored["entity_vectors"],
        np.stack(table.vector),
        text.iloc[:, 1:],
    ):
        np.testing.assert_array_equal(np.asarray(exported, np.float32), vectors)
    relations = pd.read_parquet(tmp_path / "relations.parquet")
    assert list(relations.relation) == ["=regulates", "binds", "resembles", "treats"]
    np.testing.assert_array_equal(
        np.stack(relations.vector), stored["relation_vectors"]
    )
