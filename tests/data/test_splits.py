import numpy as np
import pytest

from jaxkg.config.data import DataSettings
from jaxkg.data import splits
from jaxkg.data.loading import load_dataset
from jaxkg.data.splits import fold, split
from jaxkg.errors import JaxkgError


def graph(seed, entities=300, size=800):
    triples = np.random.default_rng(seed).integers(
        0, [entities, 4, entities], (size, 3)
    )
    mirrored = np.concatenate([triples, triples[: size // 4, ::-1]])
    return np.unique(mirrored, axis=0).astype(np.int32)


def cut(triples, seed=0, relations=None, **settings):
    parts = split(triples, DataSettings(**settings), seed=seed, relations=relations)
    return [set(map(tuple, part.tolist())) for part in parts[:3]]


def entities_of(triples):
    return {entity for head, _, tail in triples for entity in (head, tail)}


@pytest.mark.parametrize("kind", ["seen", "uniform", "entities"])
@pytest.mark.parametrize("seed", range(3))
def test_parts_divide_the_graph_and_keep_mirror_images_together(kind, seed):
    triples = graph(seed)
    everything = set(map(tuple, triples.tolist()))
    parts = cut(triples, seed, split=kind)

    assert set.union(*parts) == everything
    assert sum(map(len, parts)) == len(everything)
    for part in parts:
        assert {triple[::-1] for triple in part} & everything <= part
    slack = 15 if kind == "entities" else 2
    assert all(abs(len(part) - len(triples) / 20) <= slack for part in parts[1:])
    assert parts == cut(triples, seed, split=kind) != cut(triples, seed + 1, split=kind)


def test_each_kind_keeps_its_promise_about_unseen_entities():
    def unseen_share(kind):
        train, valid, test = cut(graph(0, entities=700), split=kind)
        seen = entities_of(train)
        return np.mean([not {h, t} <= seen for h, _, t in valid | test])

    assert unseen_share("seen") == 0 < unseen_share("uniform") < 1
    assert unseen_share("entities") == 1


@pytest.mark.parametrize("seed", range(40))
def test_seen_says_none_can_go_only_when_brute_force_agrees(seed):
    triples = graph(seed, entities=8, size=7)
    everything = set(map(tuple, triples.tolist()))

    def labels(part):
        return entities_of(part), {relation for _, relation, _ in part}

    can_go = any(
        labels(everything - {t, t[::-1]}) == labels(everything) for t in everything
    )
    try:
        train, valid, test = cut(triples, holdout=0.9)
    except JaxkgError as error:
        assert ("at most 0 " not in str(error)) == can_go
    else:
        assert valid and test and labels(train) == labels(everything)


def test_a_graph_with_no_shared_entity_cannot_be_split():
    facts = [(f"h{n}", "r", f"t{n}") for n in range(10)]
    with pytest.raises(JaxkgError, match=r"at most 0 of 10.*holdout=0.*inductive"):
        load_dataset(facts, DataSettings(holdout=0.2), seed=0)
    dataset = load_dataset(facts, DataSettings(holdout=0.2, split="uniform"), seed=0)
    assert (len(dataset.train), len(dataset.valid), len(dataset.test)) == (8, 1, 1)


def test_only_chosen_relations_are_held_out():
    _, valid, test = cut(graph(0), relations=[2])
    assert {relation for _, relation, _ in valid | test} == {2}


def test_the_cap_binds_the_default_share_but_not_a_chosen_one(monkeypatch):
    monkeypatch.setattr(splits, "MOST_HELD_OUT", 20)
    assert len(cut(graph(0))[2]) <= 11
    assert len(cut(graph(0), holdout=0.2)[2]) > 90


@pytest.mark.parametrize("entities", [700, 1400, 4000])
def test_a_small_share_also_leaves_every_entity_in_training(entities):
    train, valid, test = cut(graph(0, entities), holdout=0.02)
    assert len(valid | test) >= 19 and entities_of(valid | test) <= entities_of(train)


def test_a_head_can_lose_all_of_one_relation_and_keep_the_others():
    train, valid, test = cut(graph(0, entities=60), relations=[2], split="entities")
    assert valid and test and {relation for _, relation, _ in valid | test} == {2}
    held = {head for head, _, _ in valid | test}
    # A fact that goes only as the mirror of a held-out one takes no head with it.
    held -= {t for h, r, t in valid | test if (t, r, h) in valid | test}
    assert not held & {head for head, relation, _ in train if relation == 2}
    assert held <= entities_of(train)


@pytest.mark.parametrize("relations", [None, [2]])
def test_folds_test_every_fact_once_and_keep_mirrors_together(relations):
    triples, settings, tested = graph(0, entities=60), DataSettings(), []
    for number in range(4):
        parts = fold(triples, settings, number, 4, seed=0, relations=relations)
        train, valid, test = (set(map(tuple, part.tolist())) for part in parts)
        assert len(train | valid | test) == sum(map(len, parts)) == len(triples)
        assert valid and not {(t, r, h) for h, r, t in test} & (train | valid)
        tested += test
    wanted = triples if relations is None else triples[triples[:, 1] == 2]
    assert sorted(tested) == sorted(map(tuple, wanted.tolist()))
