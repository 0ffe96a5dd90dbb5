"""A small clinic: drugs, diseases and genes in four families that keep together."""

import numpy as np

FAMILIES = range(4)
DRUGS = [f"drug{family}{n}" for family in FAMILIES for n in range(6)]
DISEASES = [f"disease{family}{n}" for family in FAMILIES for n in range(4)]
GENES = [f"gene{family}{n}" for family in FAMILIES for n in range(5)]
RELATIONS = ["binds", "resembles", "treats"]


def is_true(head, relation, tail):
    kinds = {"treats": DISEASES, "binds": GENES, "resembles": DRUGS}[relation]
    return head in DRUGS and tail in kinds and head[-2] == tail[-2] and head != tail


TRUE = [
    (head, relation, tail)
    for head in DRUGS
    for relation in RELATIONS
    for tail in DRUGS + DISEASES + GENES
    if is_true(head, relation, tail)
]
_STATED = np.random.default_rng(0).random(len(TRUE)) < 0.85
FACTS = [fact for fact, stated in zip(TRUE, _STATED, strict=True) if stated]
MISSING = [fact for fact in TRUE if fact not in FACTS]
# The one relation with a self-loop, and labels that a spreadsheet would change.
FACTS += [("gene00", "=regulates", "gene00"), ("gene00", "=regulates", "007")]

DETAILS = [
    (label, "twin" if label in ("gene10", "gene11") else label.upper(), kind)
    for kind, labels in (("drug", DRUGS), ("disease", DISEASES), ("gene", GENES))
    for label in labels
] + [("007", "<script>", "gene")]

QUICK = {
    "model.dim": 16,
    "train.epochs": 30,
    "train.batch_size": 128,
    "train.learning_rate": 0.2,
    "train.penalty_weight": 0.02,
    "eval.every": 30,
    "symcl.weight": 0,
    "data.holdout": 0.2,
}


def write(path, rows, delimiter="\t"):
    path.write_text("".join(delimiter.join(row) + "\n" for row in rows))
    return str(path)


def triples(rows):
    return [(row["head"], row["relation"], row["tail"]) for row in rows]


def complex_logits(run):
    """[signed relation, asked, answer], from ComplEx's equation in NumPy."""
    vectors = run.answerer.ranker.vectors

    def as_complex(vectors):
        real, imaginary = np.split(np.asarray(vectors, np.float64), 2, axis=1)
        return real + 1j * imaginary

    entities, links = map(as_complex, vectors)
    return np.einsum("hd,rd,td->rht", entities, links, entities.conj()).real
