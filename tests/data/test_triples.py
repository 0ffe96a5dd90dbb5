import csv
import datetime
import gzip
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from jaxkg.config.data import DataSettings
from jaxkg.data.loading import load_dataset
from jaxkg.data.reading import read_like_training
from jaxkg.data.triples import read_labels, read_triples
from jaxkg.errors import JaxkgError

HEADER = ("head", "relation", "tail")
FACTS = [
    ("José", "lives in", "Paris, TX"),
    ("007", "likes", 'say "hi"'),
    ("nan", "likes", "NA"),
    ("<script>", "lives in", "=1+1"),
    ("1e3", "likes", "O’Neil; Jr"),
]


def rows(source, **settings):
    triples = read_triples(source, DataSettings(**settings))
    columns = (triples.heads, triples.relations, triples.tails)
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


def text(table, delimiter=",", ending="\n", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator=ending, **options).writerows(
        table
    )
    return out.getvalue()


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for sheet in sheets:
        page = book.create_sheet()
        for row in sheet:
            page.append(row)
    book.save(out)
    return out.getvalue()


TSV = "".join("\t".join(row) + "\n" for row in FACTS)
CSV = text([HEADER, *FACTS])
FRAME = pd.DataFrame(FACTS, columns=HEADER)
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in FACTS]
FORMS = {
    "plain.tsv": TSV,
    "unended.txt": TSV.rstrip(),
    "packed.tsv.gz": gzip.compress(TSV.encode()),
    "header.csv": CSV,
    "bare.csv": text(FACTS),
    "semicolons.csv": "sep=;\n" + text([HEADER, *FACTS], ";"),
    "tabs.csv": TSV,
    "windows.csv": text(FACTS, ending="\r\n").encode("cp1252"),
    "mac.csv": text([HEADER, *FACTS], ending="\r"),
    "marked.csv": CSV.encode("utf-8-sig"),
    "excel.txt": text([HEADER, *FACTS], "\t", "\r\n").encode("utf-16"),
    "r.tsv": text([HEADER, *FACTS], "\t", quoting=csv.QUOTE_ALL),
    "titled.csv": "My facts\nExported 3 May, 2024\n\n" + CSV,
    "titled.tsv": "# My facts\n\n" + TSV,
    "blanks.csv": "\n" + CSV.replace("\n", "\n,,\n \n") + "\n\n",
    "spaced.tsv": TSV.replace("\t", " \t\xa0"),
    "trailing.tsv": TSV.replace("\n", "\t\n", 2),
    "joined.csv": text([HEADER, *FACTS[:2], HEADER, *FACTS[2:]]),
    "edges.csv": text(
        [("Source", "TARGET", "Relation"), *((h, t, r) for h, r, t in FACTS)]
    ),
    "wide.csv": text(
        [
            ("n", "Object", "predicate_id", "Subject"),
            *((1, *row[::-1]) for row in FACTS),
        ]
    ),
    "own_names.csv": text(
        [("drug", "disease", "relation"), *((h, t, r) for h, r, t in FACTS)]
    ),
    "indexed.csv": pd.DataFrame(FACTS).to_csv(),
    "facts.parquet": FRAME.set_axis([9, 3, 4, 1, 0]).to_parquet(),
    "facts.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "lists.jsonl": "\n".join(map(json.dumps, FACTS)),
    "facts.json": json.dumps(RECORDS, indent=1),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_file_gives_the_same_rows(write, name):
    assert rows(write(name, FORMS[name])) == FACTS


@pytest.mark.parametrize(
    "source",
    [
        FACTS,
        iter(FACTS),
        RECORDS,
        FRAME,
        FRAME.astype("category"),
        pd.DataFrame(FACTS),
        pa.table(FRAME[["tail", "head", "relation"]]),
    ],
)
def test_objects_in_memory_give_the_same_rows(source):
    assert rows(source) == FACTS


def test_a_spreadsheet_reads_as_it_shows(write):
    facts = [(None, 7, "born", datetime.date(2024, 5, 3)), (None, "007", "is", 2.5)]
    book = workbook([["Cover"]], [["Title"], [], (None, *HEADER), *facts])
    triples = read_triples(write("facts.xlsx", book), DataSettings())

    assert triples.heads.to_pylist() == ["7", "007"]
    assert triples.tails.to_pylist() == ["2024-05-03", "2.5"]
    assert triples.where(1).endswith("facts.xlsx, row 5")
    assert "3 typed cells" in triples.notes[0]


def test_numbers_in_json_and_frames_keep_their_spelling(write):
    assert rows(write("a.jsonl", '[1e3, "r", 1.50]')) == [("1e3", "r", "1.50")]
    mixed = pd.DataFrame({"head": [1, "x"], "relation": ["r", "r"], "tail": [2.0, 2.5]})
    assert rows(mixed) == [("1", "r", "2"), ("x", "r", "2.5")]


def test_quotes_are_syntax_between_commas_and_text_between_tabs(write):
    assert rows(write("a.csv", '"Paris, TX",in,US\n')) == [("Paris, TX", "in", "US")]
    tsv = write("a.tsv", 'a\tr\t"x\nb\tr\tc\nd\tr\ty"\n')
    assert rows(tsv) == [("a", "r", '"x'), ("b", "r", "c"), ("d", "r", 'y"')]
    assert rows(write("b.tsv", '"Heroes"\tby\tBowie\n')) == [
        ('"Heroes"', "by", "Bowie")
    ]


@pytest.mark.parametrize("label", ["TNFα", "aЖ_1у", "x≤√2", "😀"])
def test_utf8_that_mixes_scripts_is_not_taken_for_windows_text(write, label):
    assert rows(write("a.tsv", f"{label}\tr\t{label}b\n")) == [
        (label, "r", label + "b")
    ]


def test_facts_that_use_header_words_are_facts(write):
    facts = [("head", "type", "object"), ("tail", "type", "organ")]
    assert rows(write("a.csv", text(facts))) == facts
    assert rows(write("b.csv", "a,r,b\n")) == [("a", "r", "b")]


@pytest.mark.parametrize(
    "columns", [("Drug", "effect", "4"), ("2", "1", "4"), ("1", "0", "3")]
)
def test_columns_are_chosen_by_name_or_position(write, columns):
    path = write("a.csv", "effect,drug,source,disease\ntreats,aspirin,book,pain\n")
    assert rows(path, columns=columns, header=True) == [("aspirin", "treats", "pain")]


def test_notes_count_all_that_was_changed(write):
    path = write("a.csv", "Title\nhead;relation;tail;x\n a;r;b ;1\n\nc;r;d;2\n")
    notes = " ".join(read_triples(path, DataSettings()).notes)
    for said in (
        "semicolon",
        "1 title row",
        "1 blank row",
        "2 fields",
        "1 other column",
    ):
        assert said in notes


def test_lines_count_titles_blanks_and_quoted_breaks(write):
    path = write("a.csv", 'Title\n\nhead,relation,tail\na,r,"b\nc"\n\nd,r,e,\nf,r,g\n')
    triples = read_triples(path, DataSettings())
    assert [triples.where(row).split()[-1] for row in range(3)] == ["4", "7", "8"]


GOOD = "a\tr\tb\n" * 3
FAULTS = [
    ("a.tsv", "", "is empty"),
    ("a.tsv", "\n \n", "is empty"),
    ("a.csv", "head,relation,tail\n", "header but no rows"),
    ("a.tsv", GOOD + "c\tr\n", "line 4: the tail is empty"),
    ("a.tsv", "c\tr\n" + GOOD, "line 1: the tail is empty"),
    ("a.tsv", "nan\tr\tNA\nnull\tr\tNone\nx\tr\t\n", "line 3: the tail is empty"),
    ("a.tsv", GOOD + " \tr\tb\n", "line 4: the head is empty"),
    ("a.csv", "a,r,b\nc,r,d\nParis, TX,in,US\n", "line 3: 4 fields.*quote"),
    ("a.csv", 'a,r,b\nc,r,"d\ne,r,f\n', "line 2: a quotation mark is not closed"),
    (
        "a.csv",
        'a,r,b\na,r,c\n"c,r,d\ne,r,f\n',
        "line 3: a quotation mark is not closed",
    ),
    ("a.csv", "a,b;r;c,d\n" * 3, "comma or semicolon.*--data.delimiter"),
    ("a.csv", "a,b\nc,d\n", "line 1: found 2 columns"),
    ("a.csv", "a,r,b,x\nc,r,d,y\n", "4 columns.*--data.columns"),
    ("a.csv", "head,head,relation,tail\na,b,r,c\n", "more than one column named"),
    ("a.tsv", GOOD + "a\tr\t" + "x" * 70_000, "line 4.*at most 65,536"),
    ("a.tsv", GOOD + "x" * 1_100_000, "line 4.*at most 1 MiB"),
    ("a.tsv", "a\t" * 2000, "the limit is 1,000"),
    ("a.tsv", gzip.compress(GOOD.encode(), mtime=0), "not text"),
    ("a.tsv.gz", gzip.compress(GOOD.encode())[:-12], "cannot be read"),
    ("a.parquet", GOOD, "cannot be read"),
    ("a.xlsx", GOOD, "cannot be read"),
    ("a.jsonl", '["a","r","b"]\n\n["a",\n', "line 3: not valid JSON"),
    ("a.jsonl", '["a","r","b"]\n["a","r",null]\n', "line 2: the tail is empty"),
]


@pytest.mark.parametrize(
    ("name", "content", "message"), FAULTS, ids=[f[2] for f in FAULTS]
)
def test_a_faulty_file_is_named_with_its_cause(write, name, content, message):
    with pytest.raises(JaxkgError, match=f"{name}.*{message}"):
        rows(write(name, content))


def test_faulty_arguments_get_their_cause(write):
    path = write("facts.csv", CSV)
    for source, settings, message in [
        (path.with_name("fact.csv"), {}, "does not exist. Did you mean 'facts.csv'"),
        (path, {"columns": ("head", "relaton", "tail")}, "Did you mean 'relation'"),
        (path, {"columns": ("1", "1", "2")}, "three different"),
        (path, {"delimiter": "ab"}, "one character"),
        ([("a", "r", "b"), ("a", "r")], {}, "the list, row 2: the tail"),
        (FRAME.replace({"NA": None}), {}, "the DataFrame, row 3: the tail"),
        ([], {}, "is empty"),
        (7, {}, "Cannot read data"),
    ]:
        with pytest.raises(JaxkgError, match=message):
            rows(source, **settings)


def test_a_run_recognises_a_header_that_it_has_no_labels_of(write):
    dataset = load_dataset([("a", "r", "b")], DataSettings(holdout=0), seed=0)
    for first, count in (("drug,effect,disease", 1), ("a,typo,new", 2), ("x,y,?", 2)):
        path = write("a.csv", f"{first}\na,r,?\n")
        assert len(read_like_training(path, dataset, DataSettings(), {})) == count


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Paris, TX\n\n 007\nNew York\n"),
        ("a.csv", 'ID\r\n"Paris, TX"\r\n007\r\nNew York\r\n'),
        ("a.csv", 'rank,entity\n1,"Paris, TX"\n2,007\n3,New York\n'),
    ],
)
def test_a_list_of_labels(write, name, content):
    assert read_labels(write(name, content)) == ["Paris, TX", "007", "New York"]
