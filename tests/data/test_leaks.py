import numpy as np
import pytest

from jaxkg.config.data import DataSettings
from jaxkg.data.leaks import given_away, mirror_groups
from jaxkg.data.loading import load_dataset


def supply_chain(kept=1.0):
    """Random edges, a share of them also stated backwards, and unrelated ones."""
    random = np.random.default_rng(0)
    edges = [(f"n{a}", f"n{b}") for a, b in random.integers(0, 80, (600, 2)) if a != b]
    facts = [(a, "supplies", b) for a, b in edges[:400] if random.random() < kept]
    facts += [(b, "supplied_by", a) for a, b in edges[:400] if random.random() < kept]
    return facts + [(a, "sues", b) for a, b in edges[400:]]


def inverse(fact):
    head, relation, tail = fact
    names = {"supplies": "supplied_by", "supplied_by": "supplies"}
    return tail, names.get(relation, relation), head


@pytest.mark.parametrize("kept", [1.0, 0.7])
@pytest.mark.parametrize("only", [None, ("supplies",)])
@pytest.mark.parametrize("kind", ["seen", "uniform"])
def test_a_fact_and_its_inverse_stay_on_one_side(facts_of, kept, only, kind):
    facts, settings = supply_chain(kept), DataSettings(split=kind, holdout=0.9)
    dataset = load_dataset(facts, settings, seed=0, held_out_relations=only)
    for split in ("train", "valid", "test"):
        part = set(facts_of(dataset, split))
        assert part and set(map(inverse, part)) & set(facts) <= part
    assert not given_away(dataset, dataset.test).any()


def test_groups_join_mirrors_and_inverses_and_nothing_else(facts_of):
    dataset = load_dataset(supply_chain(), DataSettings(), seed=0)
    facts, groups = facts_of(dataset, "known"), {}
    for fact, group in zip(facts, mirror_groups(dataset.known), strict=True):
        groups.setdefault(group, set()).add(fact)
    for members in groups.values():
        head, relation, tail = first = min(members)
        twins = {first, (tail, relation, head)}
        assert members == (twins | set(map(inverse, twins))) & set(facts)


def test_given_splits_are_told_what_training_gives_away(write, facts_of):
    facts = list(dict.fromkeys(supply_chain()))
    train, test = [f for n, f in enumerate(facts) if n % 3], facts[::3]
    for name, rows in {"train": train, "valid": test[:1], "test": test}.items():
        path = write(f"{name}.tsv", "\n".join(map("\t".join, rows)))
    dataset = load_dataset(path.parent, DataSettings(), seed=0)
    expected = [
        fact[1] != "sues" and inverse(fact) in train
        for fact in facts_of(dataset, "test")
    ]
    assert 0 < sum(expected) < len(expected)
    assert given_away(dataset, dataset.test).tolist() == expected
