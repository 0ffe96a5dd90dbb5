"""Settings for reading and splitting data."""

from dataclasses import dataclass
from typing import Literal

from jaxkg.config.fields import setting


@dataclass(frozen=True)
class DataSettings:
    columns: tuple[str, ...] | None = setting(
        None,
        "The head, relation and tail columns, by name or by position from 1. "
        "Two are a head and a tail, with one relation.",
    )
    truth: str | None = setting(
        None,
        "The column that says whether each row is true, or 'none'. Default: detected.",
    )
    key: tuple[str, ...] | None = setting(
        None,
        "Reads a table in which each row is an entity, named by this column, and each "
        "other column a relation. 'row' numbers the rows. Several tables may have "
        "several keys.",
    )
    kinds: tuple[str, ...] | None = setting(
        None,
        "How to read a keyed table's columns, as in zip:category,notes:ignore. The "
        "kinds are category, number, date, link, list, name, text and ignore. "
        "Default: detected.",
    )
    decimal: Literal["point", "comma"] | None = setting(
        None, "The decimal mark, where 1,234 could be either. Default: detected."
    )
    dates: Literal["dmy", "mdy"] | None = setting(
        None, "Whether the day or the month is first in 01/02/2024. Default: detected."
    )
    header: bool | None = setting(
        None, "Whether the first row names the columns. Default: detected."
    )
    delimiter: str | None = setting(
        None, "The character between fields, or 'tab'. Default: detected."
    )
    entities: str | None = setting(
        None, "A table of entities: id and any of name, description, type."
    )
    relations: str | None = setting(
        None, "A table of relations: id and any of name, description."
    )
    literals: bool = setting(
        True,
        "In RDF, whether literals are read. If not, their triples are skipped.",
    )
    raw_literals: bool = setting(
        False,
        "In RDF, makes each distinct literal an entity. Otherwise numbers and dates "
        "become ranges, and free text becomes names and descriptions.",
    )
    labels: str | None = setting(
        None, "A table of entities and their classes, on which to train a classifier."
    )
    test_labels: str | None = setting(
        None,
        "A table of the same kind to test on. Default: data.holdout of the labels.",
    )
    label_columns: tuple[str, ...] | None = setting(
        None, "Their entity and class columns, by name or position. Default: detected."
    )
    drop_relations: tuple[str, ...] | None = setting(
        None, "Relations that a classifier must not read, by label or end of IRI."
    )
    keep_relations: tuple[str, ...] | None = setting(
        None, "Relations that a classifier reads even if they restate the class."
    )
    holdout: float = setting(
        0.1,
        "Share of a single file held out, half to validate and half to test. "
        "The default takes at most 20,000 triples, and up to 30% of a small "
        "eval.relations. "
        "With labels, the share of them held out to test. "
        "0 trains on everything and skips evaluation.",
        least=0,
        below=1,
    )
    split: Literal["seen", "uniform", "entities"] = setting(
        "seen",
        "seen: held-out entities all occur in training; uniform: any triple may be "
        "held out; entities: whole entities are held out or, with eval.relations, "
        "all of a head's facts of those relations.",
    )
    train_share: float = setting(
        1.0,
        "Train on this share of the training triples, for a learning curve. The "
        "others are still filtered, and a refit uses them.",
        above=0,
        most=1,
    )
    seed: int | None = setting(
        None, "Seeds the split alone. Default: seed.", least=0, below=2**31
    )
