"""What an update added, and what it did to the old test triples."""

from typing import Any


def update_text(summary: dict[str, Any]) -> str:
    lines = [
        f"New facts: {summary['new_facts']:,}; new entities: "
        f"{summary['new_entities']:,}; new relations: {summary['new_relations']:,}."
    ]
    if removed := summary.get("removed_facts"):
        lines.append(f"Removed facts: {removed:,}.")
    if (test := summary["old_test"]) is None:
        return "\n".join([*lines, "The old run has no test triples to compare on."])
    lines.append(
        f"Old test MRR among the old entities: {test['mrr_before']:.4f} before, "
        f"{test['mrr_after']:.4f} after, on {test['count']:,} ranks."
    )
    if test["trained_on"]:
        lines.append(
            "The old model was refitted on those triples, so this shows what it still "
            "remembers, not how well it predicts."
        )
    return "\n".join(lines)
