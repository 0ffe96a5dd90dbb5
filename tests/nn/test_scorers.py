import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxkg.errors import JaxkgError
from jaxkg.nn.dropout import Dropout
from jaxkg.nn.scorers import SCORERS, pairs
from jaxkg.nn.scorers.convolution import Filters
from tests.nn.scorer_equations import PENALTIES, SCORES

DIM, BATCH, ENTITIES = 24, 5, 11
NO_DROPOUT = {"input_dropout": 0, "feature_dropout": 0, "hidden_dropout": 0}
VARIANTS = {name: (name, {}) for name in SCORERS} | {
    "transe-l2": ("transe", {"norm": 2, "margin": 4.0}),
    "hake-encoded": ("hake", {"encoded": True}),
    "conve": ("conve", {"channels": 3, **NO_DROPOUT}),
    "conve-interleaved": ("conve", {"interleave": True, "kernel": 2, **NO_DROPOUT}),
    "convtranse": ("convtranse", {"channels": 3, **NO_DROPOUT}),
    "convtranse-shuffled": ("convtranse", {"shuffle": True, "kernel": 4, **NO_DROPOUT}),
}
CONVOLUTIONAL = [variant for variant in VARIANTS if variant.startswith("conv")]
# Every other scorer compares by the same dot product as DistMult.
COMPARISONS = ["distmult", "transe", "transe-l2", "rotate", "hake"]
# Ids repeat within and across rows, so their gradients must add up.
CHOSEN = np.random.default_rng(0).integers(ENTITIES, size=(BATCH, 7))

assert_close = functools.partial(np.testing.assert_allclose, rtol=2e-4, atol=2e-4)


@pytest.fixture
def small_steps(monkeypatch):
    """Steps of 3 columns, which divide neither 7 nor 11."""
    monkeypatch.setattr(pairs, "block_width", lambda queries, chosen: 3)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def build(variant, dim=DIM):
    return nnx.clone(built_once(variant, dim))


@functools.cache
def built_once(variant, dim):
    """A scorer in evaluation mode, with no weight left at a neutral 0 or 1."""
    name, settings = VARIANTS[variant]
    scorer = SCORERS[name](dim, rngs=nnx.Rngs(0), **settings)
    weights = nnx.state(scorer, (nnx.Param, nnx.BatchStat))
    rng = np.random.default_rng(1)

    def moved(weight):
        return np.float32(np.asarray(weight) + rng.uniform(0, 0.1, weight.shape))

    nnx.update(scorer, jax.tree.map(moved, weights))
    scorer.eval()
    return scorer


def triples(scorer):
    relations = normal(2, BATCH, scorer.relation_dim)
    return normal(1, BATCH, DIM), relations, normal(3, BATCH, DIM)


def expected(variant, scorer, *triple):
    return SCORES[VARIANTS[variant][0]](scorer, *map(np.float64, triple))


def having(method):
    return [v for v, (name, _) in VARIANTS.items() if hasattr(SCORERS[name], method)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_comparison_equals_the_papers_equation(variant, small_steps):
    scorer = build(variant)
    heads, relations, _ = triples(scorer)
    entities = normal(4, ENTITIES, DIM)

    @nnx.jit
    def scores(scorer, heads, relations, entities):
        queries = scorer.query(heads, relations)
        return (
            scorer.compare(queries, entities),
            scorer.compare_chosen(queries, entities, CHOSEN),
            scorer.compare_paired(queries, entities[:BATCH]),
        )

    every, chosen, paired = scores(scorer, heads, relations, entities)

    tails = [np.tile(entity, (BATCH, 1)) for entity in entities]
    truth = np.column_stack(
        [expected(variant, scorer, heads, relations, tail) for tail in tails]
    )
    assert truth.std() > 0.1
    assert_close(every, truth)
    assert_close(chosen, np.take_along_axis(truth, CHOSEN, axis=1))
    assert_close(paired, truth.diagonal())


@pytest.mark.parametrize("variant", ["conve", "convtranse"])
def test_training_normalises_by_the_batch(variant):
    scorer = build(variant)
    scorer.train()
    heads, relations, tails = triples(scorer)

    score = nnx.jit(lambda s, h, r: s.compare_paired(s.query(h, r), tails))

    truth = expected(variant, scorer, heads, relations, tails)
    assert_close(score(scorer, heads, relations), truth, atol=2e-3)


def test_filters_train_like_a_product_followed_by_batch_norm():
    filters = Filters(4, 3, rngs=nnx.Rngs(0))
    norm = nnx.BatchNorm(3, momentum=0.9, rngs=nnx.Rngs(0))
    patches, weights = normal(0, 20, 4) + 1, normal(1, 20, 3)

    def fused(filters, patches):
        return jnp.sum(weights * filters(patches))

    def separate(kernel, patches, norm):
        return jnp.sum(weights * norm(patches @ kernel))

    ours = nnx.jit(nnx.grad(fused, argnums=(0, 1)))(filters, patches)
    truth = nnx.jit(nnx.grad(separate, argnums=(0, 1)))(
        filters.kernel[...], patches, norm
    )

    assert_close(ours[0]["kernel"][...], truth[0])
    assert_close(ours[1], truth[1])
    assert_close(filters.mean[...], norm.mean[...])
    assert_close(filters.var[...], norm.var[...])


def test_optional_methods_belong_to_the_right_scorers():
    assert set(VARIANTS) - set(having("head_query")) == {*CONVOLUTIONAL, "mlp"}
    assert set(having("relation_query")) == {"complex", "distmult", "rescal"}
    assert {(v, p) for p in ("n3", "dura") for v in having(p)} == set(PENALTIES)


@pytest.mark.parametrize("variant", having("head_query"))
def test_head_query_scores_the_same_triple(variant):
    scorer = build(variant)
    heads, relations, tails = triples(scorer)

    score = jax.jit(lambda h, r, t: scorer.compare_paired(scorer.head_query(t, r), h))

    truth = expected(variant, scorer, heads, relations, tails)
    assert_close(score(heads, relations, tails), truth)


@pytest.mark.parametrize("variant", having("relation_query"))
def test_relation_query_scores_the_same_triple(variant):
    scorer = build(variant)
    heads, relations, tails = triples(scorer)

    queries = np.asarray(jax.jit(scorer.relation_query)(heads, tails))

    truth = expected(variant, scorer, heads, relations, tails)
    assert_close((queries * relations).sum(-1), truth)


@pytest.mark.parametrize(("name", "penalty"), PENALTIES)
def test_penalty_equals_its_equation(name, penalty):
    scorer = build(name)
    triple = triples(scorer)

    values = jax.jit(getattr(scorer, penalty))(*triple)

    assert_close(values, PENALTIES[name, penalty](*map(np.float64, triple)))


@pytest.mark.parametrize(
    ("variant", "backend"), [*((v, "cpu") for v in COMPARISONS), ("rotate", "gpu")]
)
def test_gradients_equal_the_unchunked_ones(variant, backend, small_steps, monkeypatch):
    scorer = build(variant)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    queries = np.asarray(jax.jit(scorer.query)(*triples(scorer)[:2]))
    ids = np.hstack([CHOSEN, np.tile(np.arange(ENTITIES), (BATCH, 1))])
    weights = normal(5, *ids.shape)

    def chunked(queries, entities):
        chosen = scorer.compare_chosen(queries, entities, CHOSEN)
        return jnp.hstack([chosen, scorer.compare(queries, entities)])

    def unchunked(queries, entities):
        repeated = jnp.repeat(queries, ids.shape[1], axis=0)
        return scorer.compare_paired(repeated, entities[ids.ravel()]).reshape(ids.shape)

    def gradients(scores):
        gradient = jax.grad(lambda *x: jnp.sum(weights * scores(*x)), (0, 1))
        return jax.jit(gradient)(queries, normal(4, ENTITIES, DIM))

    jax.tree.map(assert_close, gradients(chunked), gradients(unchunked))


@pytest.mark.parametrize("variant", [*SCORERS, "transe-l2"])
def test_zero_vectors_give_finite_values_and_gradients(variant):
    scorer = build(variant)
    scorer.train()

    def loss(scorer, entities, relations):
        queries = scorer.query(entities, relations)
        terms = [
            scorer.compare(queries, entities),
            scorer.compare_paired(queries, entities),
        ]
        if variant in COMPARISONS:
            terms.append(scorer.compare_chosen(queries, entities, CHOSEN % BATCH))
        for penalty in {"n3", "dura"} & set(dir(scorer)):
            terms.append(getattr(scorer, penalty)(entities, relations, entities))
        return sum(term.sum() for term in terms)

    zeros = map(np.zeros_like, triples(scorer)[:2])
    results = nnx.jit(nnx.value_and_grad(loss, argnums=(0, 1, 2)))(scorer, *zeros)

    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


@pytest.mark.parametrize("variant", COMPARISONS)
def test_identical_candidates_tie_exactly(variant):
    scorer = build(variant, dim=200)
    heads, relations = normal(1, 67, 200), normal(2, 67, scorer.relation_dim)
    candidates = np.tile(normal(3, 200), (131, 1))

    score = jax.jit(lambda h, r, c: scorer.compare(scorer.query(h, r), c))

    assert not np.ptp(np.asarray(score(heads, relations, candidates)), axis=1).any()


@pytest.mark.parametrize("variant", ["distmult", "rotate", "hake"])
def test_no_pass_holds_every_pairs_coordinates(variant):
    batch, count, dim = 1024, 2048, 1024
    scorer = build(variant, dim)

    def loss(heads, relations, entities, chosen):
        queries = scorer.query(heads, relations)
        every = scorer.compare(queries, entities)
        return jnp.sum(every * scorer.compare_chosen(queries, entities, chosen))

    shapes = (batch, dim), (batch, scorer.relation_dim), (count, dim)
    arguments = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    chosen = jax.ShapeDtypeStruct((batch, count), np.int32)
    step = jax.jit(jax.grad(loss, (0, 1, 2))).lower(*arguments, chosen).compile()

    assert step.memory_analysis().temp_size_in_bytes < 4 * batch * count * dim / 4


@pytest.mark.parametrize("name", SCORERS)
def test_initial_vectors_fit_the_scorer(name):
    scorer, key = build(name), jax.random.key(0)

    entities = jax.eval_shape(lambda: scorer.init_entities(key, 3))
    relations = jax.eval_shape(lambda: scorer.init_relations(key, 2))

    assert (entities.shape, relations.shape) == ((3, DIM), (2, scorer.relation_dim))


def test_shuffle_is_a_saved_permutation_that_is_not_trained():
    scorer = build("convtranse-shuffled")
    order = scorer.order[...].tolist()

    _, trained, saved = nnx.split(scorer, nnx.Param, ...)

    assert order != sorted(order) == list(range(DIM))
    assert "order" in saved and "order" not in trained


@pytest.mark.parametrize(
    ("dim", "settings", "shape"),
    [
        (200, {}, (40, 10)),
        (200, {"interleave": True, "kernel": 7}, (20, 20)),
        (8, {}, (4, 4)),
        (28, {"kernel": 7}, (8, 7)),
    ],
)
def test_conve_finds_an_image_that_its_kernel_fits(dim, settings, shape):
    scorer = nnx.eval_shape(lambda: SCORERS["conve"](dim, rngs=nnx.Rngs(0), **settings))

    assert scorer.image[:2] == shape


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("transe", {"norm": 3}, "1 or 2"),
        ("conve", {"kernel": 7}, "use model.dim=28"),
    ],
)
def test_settings_that_cannot_work_are_refused(name, settings, message):
    with pytest.raises(JaxkgError, match=message):
        SCORERS[name](DIM, rngs=nnx.Rngs(0), **settings)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_is_unbiased_and_independent(rate):
    dropout, apply = Dropout(rate, rngs=nnx.Rngs(0)), nnx.jit(Dropout.__call__)
    ones = np.ones((512, 256), np.float32)

    first, second = (np.asarray(apply(dropout, ones)) for _ in range(2))

    assert_close(np.unique(first), [0, 1 / (1 - rate)])
    assert_close((first == 0).mean(), rate, atol=0.006)
    neighbours = [np.roll(first, by) for by in (1, 2, 256, 2**13, 2**16)]
    for other in [second, *neighbours]:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.012


def test_dropout_shares_its_mask_and_rests_in_evaluation():
    dropout = Dropout(0.5, broadcast_dims=(1,), rngs=nnx.Rngs(0))
    ones = np.ones((6, 5, 4), np.float32)

    dropped = np.asarray(nnx.jit(Dropout.__call__)(dropout, ones))
    dropout.eval()

    assert dropped.std() > 0 and (dropped == dropped[:, :1]).all()
    assert dropout(ones) is ones
