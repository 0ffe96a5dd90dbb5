"""An inspection, as tables for programs and for people."""

from typing import Any

from markupsafe import Markup

from jaxkg.reports.tables import Table, headed, heading, printable
from jaxkg.results.metrics import Result

_COUNTS = ("entities", "relations", "triples", "duplicates", "self_loops")
_SPLIT_ROWS = {
    "triples": "Triples",
    "entities": "Entities",
    "unseen_entities": "Entities absent from training",
    "with_unseen_entity": "Triples with such an entity",
    "with_unseen_relation": "Triples with a relation absent from training",
    "given_away": "Triples that training gives away",
    "in_training": "... as a copy",
    "by_symmetry": "... through a symmetric relation",
    "by_inverse": "... through an inverse relation",
}
_MOST_RELATIONS, _MOST_LOOKALIKES, _LONGEST_NAME = 30, 10, 48


class Inspection(Result):
    """What `jaxkg inspect --json` prints. Its tables are `summary`, `splits`,
    `relations`, `degrees`, `lookalikes`, `symmetric_structures` and `classes`."""

    name = "data"  # What a report calls it.

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        return {
            "summary": [{name: self[name] for name in _COUNTS}],
            "splits": [
                {"split": split} | {name: counts.get(name) for name in _SPLIT_ROWS}
                for split, counts in self["splits"].items()
            ],
            "relations": self["by_relation"],
            "degrees": [
                {"degree": band, "entities": count}
                for band, count in self["degrees"]["bands"].items()
            ],
            "lookalikes": [
                {"kind": kind, "labels": group}
                for kind, found in self["lookalikes"].items()
                for group in found["groups"]
            ],
            "symmetric_structures": [
                {name: value for name, value in row.items() if name != "examples"}
                # A large graph has more walks than an int64 holds.
                | {name: float(row[name]) for name in ("count", "walks")}
                for row in self["symmetric_structures"]
            ],
            "classes": self.get("classes", []),
        }

    def sections(self) -> list[Table]:
        tables = self.tables()
        sections = [
            Table("", headed(tables["summary"])),
            Table("", [], "\n".join(printable(n, 1000) for n in self["notes"])),
            self._splits(),
            Table("", headed(tables["classes"])),
            self._lookalikes(tables["lookalikes"]),
            self._degrees(),
            self._relations(),
            *self._structures(),
        ]
        if preset := self.get("preset"):
            advice = f"Suggested preset: {preset['name']} ({preset['reason']})."
            sections.append(Table("", [], advice))
        return [section for section in sections if section.rows or section.note]

    def __str__(self) -> str:
        return "\n\n".join(section.text() for section in self.sections())

    def _repr_html_(self) -> str:
        return str(Markup().join(self.sections()))

    def _splits(self) -> Table:
        splits = self["splits"]
        rows = [
            {"": words} | {split: splits[split].get(name) for split in splits}
            for name, words in _SPLIT_ROWS.items()
        ]
        return Table("Splits", rows if len(splits) > 1 else [])

    def _lookalikes(self, groups: list[dict[str, Any]]) -> Table:
        count = sum(found["count"] for found in self["lookalikes"].values())
        if not count:
            return Table("", [], "No labels differ only in case or spacing.")
        rows = [
            {
                "Among": group["kind"],
                "Labels": ", ".join(map(_spelled, group["labels"])),
            }
            for group in groups[:_MOST_LOOKALIKES]
        ]
        note = (
            f"Groups: {count:,}. Each label counts on its own; if they mean the same, "
            "spell them the same."
        )
        return Table("Labels that differ only in case or spacing", rows, note)

    def _degrees(self) -> Table:
        degrees = self["degrees"]
        rows = [
            {"Best connected": hub["name"], "Facts": hub["degree"]}
            for hub in degrees["hubs"]
        ]
        single = degrees["bands"].get("1", 0)
        note = (
            f"Facts that mention an entity: least {degrees['min']:,}, median "
            f"{degrees['median']:,g}, mean {degrees['mean']:,.1f}. "
            f"Entities with only one: {single:,}."
        )
        return Table("Degrees", rows, note)

    def _relations(self) -> Table:
        relations, most = self["by_relation"], _MOST_RELATIONS
        names = {r["relation"]: printable(r["name"], _LONGEST_NAME) for r in relations}
        rows = [
            {
                "Relation": names[row["relation"]],
                **{heading(name): row[name] for name in ("triples", "cardinality")},
                "Symmetry": row["symmetry"],
                "Inverse": row["inverse"]
                and f"{names[row['inverse']]} ({row['inverse_share']:.0%})",
            }
            for row in relations[:most]
        ]
        note = "Symmetry is the share of facts that also hold with their ends swapped."
        if len(relations) > most:
            note += (
                f"\nThese are the {most} commonest of {len(relations):,}; "
                "`jaxkg inspect --json` gives all."
            )
        return Table("Relations", rows, note)

    def _structures(self) -> list[Table]:
        found = self["symmetric_structures"]
        rows = [
            {
                "Hops": row["hops"],
                "Symmetric walks": row["count"],
                "All walks": row["walks"],
                "Share": f"{100 * row['share']:.3g}%",
                "Counted": _how_counted(row),
            }
            for row in found
        ]
        note = (
            "A k-hop walk has 2k steps through the training triples. It is symmetric "
            "if its two ends reach the middle by the same relations."
        )
        examples = [printable(e["text"]) for row in found for e in row["examples"]]
        return [
            Table("Symmetric structures", rows, note),
            Table("Examples", [], "\n".join(examples)),
        ]


def _how_counted(row: dict[str, Any]) -> str:
    error = row["standard_error"] / max(row["count"], 1)
    return "exactly" if row["exact"] else f"from a sample, ±{max(error, 1e-4):.2%}"


def _spelled(label: str) -> str:
    """Quoted, with combining accents and second spaces as codes, so twins differ."""
    is_combined = any("\u0300" <= c <= "\u036f" for c in label)
    return (ascii(label) if is_combined else repr(label)).replace("  ", r" \x20")
