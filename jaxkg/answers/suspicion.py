"""The log-odds that a known fact is right, when judged as if it were hidden.

A small network learns to tell facts from made-up errors. How many of a relation's facts
look like those errors gives its share of wrong ones (Storey, 2002). Real errors have
habits of their own, so in a large graph the network then learns from its own suspects.
"""

import numpy as np

from jaxkg.answers.distances import distance_odds
from jaxkg.errors import JaxkgError
from jaxkg.evaluation.clues import Clues
from jaxkg.graph.ragged import Ids
from jaxkg.graph.signed import as_facts, reversed_questions
from jaxkg.progress import bar
from jaxkg.ranking.platt import Values
from jaxkg.ranking.ranker import Questions
from jaxkg.ranking.weighing import Inputs, fit_network

_WRONG = 0.02  # The share of wrong facts, before any is looked at.
_LEAST_WRONG, _MOST_WRONG = 0.002, 0.1
_EXAMPLES = 7000  # Facts to learn on, and about as many errors.
_LEAST_SUSPECTS = 200  # Fewer would teach only their own accidents.
_AT_ONCE = 4096


def log_odds(clues: Clues, questions: Questions, top: int) -> Values:
    """Exact for the `top` lowest. The ranker of `clues` must not remember its facts."""
    is_cell = clues.dataset.single_valued[questions[:, 1] % len(clues.backwards)]
    odds = np.zeros(len(questions))
    if is_cell.any():
        odds[is_cell] = _of_cells(clues, questions[is_cell])
    if not is_cell.all():
        odds[~is_cell] = _of_links(clues, questions[~is_cell], top)
    facts = as_facts(questions, len(clues.backwards))
    for label, scale in clues.dataset.schema.scales.items():
        own = np.flatnonzero(facts[:, 1] == clues.dataset.relations.id_of(label))
        far = distance_odds(clues, facts[own], scale) - np.log(_WRONG)
        odds[own] = np.where(np.isnan(far), odds[own], (odds[own] + far) / 2)
    return odds


def _of_cells(clues: Clues, questions: Questions) -> Values:
    """For a table's cells, whose score is already the log of the value's share.

    An error is taken to be any of the column's values, so nothing need be learned.
    """
    values = np.bincount(np.unique(clues.dataset.known[:, 1:], axis=0)[:, 0])
    return _scores(clues, questions) + np.log(values[questions[:, 1]] / _WRONG)


def _of_links(clues: Clues, questions: Questions, top: int) -> Values:
    rng, asked = np.random.default_rng(0), len(questions)
    if asked < _EXAMPLES // 10:  # Other relations have to teach it too.
        others = rng.permutation(clues.dataset.known)[:_EXAMPLES]
        others = clues.questions(others)
        others = others[~np.isin(others[:, 1], questions[:, 1])]
        questions = np.vstack([questions, others])
    sample = rng.permutation(len(questions))[:_EXAMPLES]
    false, weights = _errors(clues, questions[sample], questions, rng)
    facts, errors = _inputs(clues, questions), _inputs(clues, false, rng)
    sizes = clues.vacancies.usual_sizes[clues.signed(np.arange(len(clues.backwards)))]
    odds = _judged(facts, facts.take(sample), errors, weights, sizes)

    # The reverse query doubles the cost, so only the suspects and the sample get it.
    most = max(_EXAMPLES // 2, asked // 16, 3 * top)
    pool = np.union1d(np.argsort(odds[:asked])[:most], sample)
    facts = _with_reverse(clues, facts.take(pool), questions[pool])
    errors = _with_reverse(clues, errors, false)
    closer = _judged(
        facts, facts.take(np.searchsorted(pool, sample)), errors, weights, sizes
    )
    if (suspects := int(_WRONG * asked)) >= _LEAST_SUSPECTS:
        closer = _self_taught(facts, closer, suspects)
    odds = np.maximum(odds, np.sort(closer)[min(top, len(pool)) - 1] + 1e-6)
    odds[pool] = closer
    return odds[:asked]


def _judged(
    facts: Inputs, true: Inputs, false: Inputs, weights: Values, usual_sizes: Values
) -> Values:
    examples = Inputs(*map(np.concatenate, zip(true, false, strict=True)))
    count = len(true.relations)
    truths = np.arange(len(examples.relations)) < count
    weights = np.append(np.ones(count), weights * count / weights.sum())
    network = fit_network(examples, truths, weights, ceiling=5.0)
    of_true, of_false = network.log_odds(true), network.log_odds(false)
    wrong = np.full(max(facts.relations.max(), false.relations.max()) + 1, _WRONG)
    for relation in np.unique(false.relations):
        own = of_true[true.relations == relation]
        # Half of the real errors would lie below the middle made-up one.
        low = np.sum(own < np.median(of_false[false.relations == relation]))
        surely = max(0, low - np.sqrt(low))
        wrong[relation] = (2 * surely + 10 * _WRONG) / (len(own) + 10)
    # Where a slot has many answers, one more is less often a mistake.
    shares = np.clip(wrong, _LEAST_WRONG, _MOST_WRONG) / usual_sizes[: len(wrong)]
    return network.log_odds(facts) - np.log(shares)[facts.relations]


def _self_taught(facts: Inputs, odds: Values, suspects: int) -> Values:
    """The same odds, dealt out again by how much each fact is like the lowest."""
    ordered, weights = np.sort(odds), np.ones(len(odds))
    for _ in range(2):
        is_sound = odds >= ordered[suspects]
        logits = fit_network(facts, is_sound, weights, ceiling=8.0).logits(facts)
        odds = ordered[np.argsort(np.argsort(logits))]
    return odds


def _inputs(
    clues: Clues, questions: Questions, rng: np.random.Generator | None = None
) -> Inputs:
    """With `rng` they are errors, of which some stand in the place of a fact."""
    graph = clues.dataset.graph
    hidden = lost = graph.contains(*questions.T)
    if rng is not None:
        # Where a slot never has two answers, every error has replaced one.
        chances = np.where(clues.vacancies.usual_sizes[questions[:, 1]] < 1.01, 1, 0.05)
        is_filled = graph.spans(*questions.T[:2])[1] > 0
        lost = is_filled & (rng.random(len(questions)) < chances)
    columns = [clues.of_slots(questions, lost, hidden), _scores(clues, questions)]
    relations = questions[:, 1] % len(clues.backwards)
    return Inputs(np.column_stack(columns), relations, np.zeros(len(questions)))


def _with_reverse(clues: Clues, inputs: Inputs, questions: Questions) -> Inputs:
    scores = _scores(clues, reversed_questions(questions, len(clues.backwards)))
    return inputs._replace(features=np.column_stack([inputs.features, scores]))


def _scores(clues: Clues, questions: Questions) -> Values:
    scores = np.zeros(len(questions))
    with bar("Auditing", len(questions), "triple") as progress:
        for start in range(0, len(questions), _AT_ONCE):
            part = questions[start : start + _AT_ONCE]
            scores[start : start + len(part)] = clues.ranker.score(part)
            progress.update(len(part))
    return scores


def _errors(
    clues: Clues, true: Questions, facts: Questions, rng: np.random.Generator
) -> tuple[Questions, Values]:
    """Mostly another fact's answer to the same relation; now and then any entity.

    Their weights lie halfway between drawing a fact and drawing a distinct answer.
    """
    true = np.resize(true, (max(len(true), _EXAMPLES // 10), 3))
    facts, graph = facts[np.argsort(facts[:, 1], kind="stable")], clues.dataset.graph
    starts, stops = np.searchsorted(facts[:, 1], [true[:, 1], true[:, 1] + 1])
    false, kinds = true.copy(), rng.random(len(true))
    false[:, 2] = facts[rng.integers(starts, stops), 2]
    uses: Ids = graph.spans(*reversed_questions(false, graph.relation_count).T[:2])[1]
    for column, chosen in ((0, kinds < 0.05), (2, kinds > 0.95)):
        false[chosen] = true[chosen]
        false[chosen, column] = rng.integers(graph.entity_count, size=chosen.sum())
    unknown = ~clues.dataset.known_graph.contains(*false.T)
    if not unknown.any():
        raise JaxkgError("The graph has too few facts to audit.")
    relations, weights = false[unknown, 1], (uses[unknown] + 1) ** -0.5
    totals, counts = np.bincount(relations, weights), np.bincount(relations)
    return false[unknown], weights * counts[relations] / totals[relations]
