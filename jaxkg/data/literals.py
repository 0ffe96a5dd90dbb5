"""Reads RDF literals: numbers and dates as ranges, free text as names and descriptions.

Other literals, such as a status that many subjects share, stay entities.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxkg.config.data import DataSettings
from jaxkg.data import values
from jaxkg.data.arrays import flags, indices, numbers, replaced, strings
from jaxkg.data.files import counted
from jaxkg.data.ranges import Scale, scale_for
from jaxkg.data.schema import Schema
from jaxkg.data.triples import LabelledTriples
from jaxkg.data.vocabulary import Vocabulary, local_name
from jaxkg.errors import JaxkgError

_LITERAL = r'(?s)^"(?P<text>.*)"(?:@(?P<language>[\w-]+)|\^\^<(?P<datatype>.*)>)?$'
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_EVERYTHING = ("NamedIndividual", "Thing", "Resource")  # Types that say nothing.
_NAMES = ("prefLabel", "label", "name", "title")  # By local name, the best first.
_TEXTS = re.compile("comment|definition|description|abstract|altLabel|IAO_0000115")


def read_literals(
    parts: Sequence[LabelledTriples], settings: DataSettings
) -> tuple[list[LabelledTriples], Schema]:
    """The parts, training first, as facts with `nodes`, and how they were read."""
    schema = _schema(parts, settings)
    read = [
        with_ranges(without_texts(p, schema), schema.scales, settings) for p in parts
    ]
    if not len(read[0]):
        raise JaxkgError(
            f"{parts[0].where(0)}: this and all other triples are names or text. To "
            "predict those, pass --data.raw_literals."
        )
    # A type that only a held-out triple states is not given away.
    return [
        read[0],
        *(replace(p, nodes=p.nodes and replace(p.nodes, types=None)) for p in read[1:]),
    ], schema


def _schema(parts: Sequence[LabelledTriples], settings: DataSettings) -> Schema:
    """Decides, for each predicate, what its literals are."""
    tails = pa.concat_arrays([part.tails for part in parts])
    rows = indices(np.flatnonzero(flags(pc.starts_with(tails, '"'))))
    coded = pc.dictionary_encode(
        pa.concat_arrays([p.relations for p in parts]).take(rows)
    )
    literals, codes = (
        pc.extract_regex(tails.take(rows), _LITERAL),
        numbers(coded.indices),
    )
    predicates = coded.dictionary.to_pylist()
    shared = Counter(map(local_name, predicates))
    groups = np.split(
        np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1]
    )
    scales, texts = {}, {}
    for predicate, group in zip(predicates, groups, strict=False):
        own, name = literals.take(indices(group)), local_name(predicate)
        cells = strings(own.field("text"))
        if name in _NAMES[:3] or _TEXTS.fullmatch(name):
            texts[predicate] = "name" if name in _NAMES else "text"
        elif scale := _scale(name if shared[name] == 1 else predicate, own, settings):
            scales[predicate] = scale
        elif _is_free_text(cells):
            texts[predicate] = "name" if name in _NAMES else "text"
    return Schema(scales=scales, texts=texts, reads_literals=True)


def _scale(name: str, literals: pa.Array, settings: DataSettings) -> Scale | None:
    cells = strings(literals.field("text"))
    step = len(cells) // 200 + 1
    sample = cells.take(indices(np.arange(0, len(cells), step)))
    if len(pc.unique(cells)) < 3 or values.are_codes(name, sample.to_pylist()):
        return None
    datatype = literals.field("datatype")[0].as_py() or None
    for kind in values.SPELLINGS:
        if values.readings(sample, kind).readable.mean() >= 0.9:
            readings = values.readings(cells, kind)
            given = getattr(settings, values.FLAGS[kind])
            is_plain = (
                kind == "number" and not pc.match_substring(cells, ",").true_count
            )
            likely = "point" if is_plain else None
            found = readings.resolved(
                given, likely, lambda _: f"The predicate {name!r}"
            )
            spelling = given or min(readings.shown, default=likely)
            scale = scale_for(name, kind, found[~np.isnan(found)])
            return replace(scale, spelling=spelling, datatype=datatype)
    return None


def _is_free_text(cells: pa.Array) -> bool:
    """Whether the values are long, or seldom come twice."""
    distinct = len(pc.unique(cells))
    is_long = pc.mean(pc.count_substring(cells, " ")).as_py() >= 5
    return 2 * distinct > len(cells) and (is_long or distinct >= 10)


def with_ranges(
    triples: LabelledTriples, scales: Mapping[str, Scale], settings: DataSettings
) -> LabelledTriples:
    """Puts its range for each tail that is a number or date, as a literal or bare."""
    tails, rows, labels = triples.tails, [], []
    places = numbers(pc.index_in(triples.relations, strings(scales)))
    for place, scale in enumerate(scales.values()):
        own = np.flatnonzero(places == place)
        cells = pc.replace_substring_regex(tails.take(indices(own)), _LITERAL, r"\1")
        found = values.readings(cells, scale.kind).resolved(
            getattr(settings, values.FLAGS[scale.kind]),
            scale.spelling,
            lambda row, own=own: triples.where(own[row]),  # type: ignore[misc]
        )
        usable = ~np.isnan(found)
        texts = scale.texts_of(found[usable])
        rows.append(own[usable])
        labels.append(pc.utf8_replace_slice(texts, 0, 0, f"{scale.name}:"))
    if not rows:
        return triples
    tails = replaced(tails, np.concatenate(rows), pa.concat_arrays(labels))
    return replace(triples, tails=tails)


def without_texts(triples: LabelledTriples, schema: Schema) -> LabelledTriples:
    """Moves free text from the rows to `nodes`, and gives those their types."""
    is_text = flags(pc.is_in(triples.relations, strings(schema.texts)))
    is_text &= flags(pc.starts_with(triples.tails, '"'))
    rows = triples.keeping(is_text)
    literals = pc.extract_regex(rows.tails, _LITERAL).to_pylist()
    found: dict[str, dict[str, list]] = {}
    for head, predicate, literal in zip(
        rows.heads.to_pylist(), rows.relations.to_pylist(), literals, strict=True
    ):
        kind, name = schema.texts[predicate], local_name(predicate)
        is_foreign = literal["language"][:2] not in ("", "en")
        rank = _NAMES.index(name) if kind == "name" else not _TEXTS.fullmatch(name)
        text = json.loads(f'"{literal["text"]}"', strict=False)
        found.setdefault(head, {}).setdefault(kind, []).append((is_foreign, rank, text))

    def chosen(own: dict[str, list], kind: str) -> str:
        options = sorted(set(own.get(kind, ())))
        texts = [text for is_foreign, _, text in options if is_foreign == options[0][0]]
        return " ".join(" ".join(texts[:1] if kind == "name" else texts).split())

    types = _types(triples)
    labels = list(dict.fromkeys([*found, *types]))
    details = {
        "names": [chosen(found.get(label, {}), "name") for label in labels],
        "descriptions": [chosen(found.get(label, {}), "text") for label in labels],
        "types": [types.get(label, "") for label in labels],
    }
    given = {name: strings(cells) for name, cells in details.items() if any(cells)}
    nodes = replace(Vocabulary(strings(labels)), **given) if labels else None
    return replace(triples.keeping(~is_text), nodes=nodes)


def _types(triples: LabelledTriples) -> dict[str, str]:
    """Of an entity's types the commonest, which rules out the fewest answers."""
    rows = triples.keeping(flags(pc.is_in(triples.relations, strings([_TYPE]))))
    classes = rows.tails.to_pylist()
    counts = Counter(classes)
    pairs = zip(classes, rows.heads.to_pylist(), strict=True)
    ordered = sorted(pairs, key=lambda pair: (counts[pair[0]], pair[0]))
    return {e: kind for kind, e in ordered if local_name(kind) not in _EVERYTHING}


def with_range_details(entities: Vocabulary, schema: Schema) -> Vocabulary:
    """Gives each range its name and type."""
    for scale in schema.scales.values():
        rows = np.flatnonzero(flags(pc.starts_with(entities.labels, f"{scale.name}:")))
        labels = entities.take(rows)
        names = strings(label.removeprefix(f"{scale.name}:") for label in labels)
        entities = entities.with_detail("names", rows, names)
        entities = entities.with_detail(
            "types", rows, strings([scale.name] * len(rows))
        )
    return entities


def describe(schema: Schema) -> list[str]:
    """Notes on how the literals were read."""
    kinds = {predicate: scale.kind for predicate, scale in schema.scales.items()}
    listed: dict[str, list[str]] = {}
    for predicate, kind in sorted((kinds | dict(schema.texts)).items()):
        listed.setdefault(kind, []).append(local_name(predicate))
    if not listed:
        return []
    said = "; ".join(
        f"{kind} ({', '.join(names[:8])}{', ...' * (len(names) > 8)})"
        for kind, names in listed.items()
    )
    return [
        f"Read the literals of {counted(sum(map(len, listed.values())), 'predicate')} "
        f"as {said}. Numbers and dates become ranges, and names and text are never "
        "answers. --data.raw_literals keeps each literal as an entity."
    ]
