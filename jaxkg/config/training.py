"""Settings for training, for SymCL and for evaluation."""

from dataclasses import dataclass
from typing import Literal

from jaxkg.config.fields import setting


@dataclass(frozen=True)
class TrainSettings:
    epochs: int | None = setting(
        None, "Most passes over the facts. Default: by the graph's size.", least=1
    )
    max_steps: int | None = setting(None, "Stop after this many steps.", least=1)
    batch_size: int | None = setting(
        None, "Queries a step; a fact gives two. Default: by the graph's size.", least=1
    )
    regime: Literal["1vsall", "kvsall", "shared", "sampled"] | None = setting(
        None,
        "What a query is compared with. 1vsall: all entities; kvsall: all entities, "
        "with all its answers at once; shared: negatives that the batch shares; "
        "sampled: its own negatives. Default: 1vsall or shared, by graph and device.",
    )
    negatives: int | None = setting(
        None,
        "How many negatives to draw: for each batch with regime=shared (default 1024), "
        "or for each query with regime=sampled (default 64).",
        least=1,
    )
    popular_negatives: float = setting(
        0.0,
        "Share of negatives drawn by their frequency rather than uniformly.",
        least=0,
        below=1,
    )
    filter_negatives: bool = setting(
        False, "Never use another training answer of a query as its negative."
    )
    self_negative: bool = setting(
        False, "With drawn negatives: always add the query's own entity."
    )
    corruption: Literal["uniform", "bernoulli"] = setting(
        "uniform",
        "bernoulli weighs a fact's head and tail queries by the relation's tails per "
        "head and heads per tail.",
    )
    weighting: Literal["none", "subsampling", "frequency"] = setting(
        "none",
        "subsampling favours rare queries (RotatE); frequency, common answers (DURA).",
    )
    loss: Literal["softmax", "bce", "adversarial", "margin", "softplus"] = setting(
        "softmax",
        "The task loss; softplus is unsmoothed bce. kvsall takes softmax or bce.",
    )
    label_smoothing: float = setting(
        0.0, "bce: the share taken from true targets.", least=0, below=1
    )
    sharpness: float = setting(
        1.0, "adversarial: how strongly hard negatives are favoured.", least=0
    )
    margin: float = setting(
        1.0, "The margin loss, and text towers: the gap asked of a negative.", least=0
    )
    penalty: Literal["none", "n3", "dura", "l2"] = setting(
        "none", "The regulariser on the batch's vectors."
    )
    penalty_weight: float | None = setting(
        None, "The regulariser's weight. Default: by trials on validation.", least=0
    )
    relation_prediction: float = setting(
        0.0, "Weight of predicting the relation from head and tail.", least=0
    )
    optimizer: Literal["adagrad", "adam", "sgd"] = setting("adagrad", "The optimiser.")
    learning_rate: float = setting(0.1, "The peak learning rate.", above=0)
    network_rate: float = setting(
        1.0,
        "The share of that rate for weights other than entity and relation vectors.",
        above=0,
    )
    schedule: Literal["constant", "linear", "cosine", "step", "plateau"] = setting(
        "constant",
        "linear and cosine fall to zero; step falls to a tenth halfway; plateau "
        "halves after three validations without gain.",
    )
    warmup_steps: int = setting(0, "Steps over which the rate first rises.", least=0)
    weight_decay: float = setting(0.0, "Decoupled weight decay.", least=0)
    clip_norm: float | None = setting(None, "The gradient's largest norm.", above=0)
    patience: int = setting(
        10, "Stop after this many validations without gain.", least=1
    )
    refit: bool = setting(
        True, "After splitting one file and measuring, train again on all its facts."
    )
    precision: Literal["float32", "bfloat16"] | None = setting(
        None, "Of training's matrix products. Default: bfloat16 where it is faster."
    )
    checkpoint_seconds: float = setting(
        60.0, "Seconds of training between checkpoints.", least=0
    )
    tensorboard: bool = setting(
        False, "Also log each epoch to the run's tensorboard folder. Needs that extra."
    )


@dataclass(frozen=True)
class SymclSettings:
    weight: float = setting(0.0, "α, the alignment's weight; 0 turns it off.", least=0)
    hops: int = setting(1, "K, the longest path to a pivot.", least=1, most=3)
    positives: int = setting(10, "m, positives an anchor.", least=1, most=1000)
    sampler: Literal["walk", "exact"] = setting(
        "walk",
        "exact draws uniformly from the sets, as the paper does; walk never builds "
        "them, and suits graphs of any size.",
    )
    hub: int | None = setting(
        None,
        "No positive comes through an entity that more than this many reach by one "
        "relation. Default: no limit.",
        least=2,
    )
    schedule: Literal["constant", "rising", "falling"] = setting(
        "constant", "α can rise from zero over the run, or fall to it."
    )
    relative: bool = setting(
        False, "Multiply α by each step's task loss, so that it fades with it."
    )
    pairs: int = setting(
        640,
        "About how many pairs a step aligns, from a random subset of the batch's "
        "entities. 0 makes all of them anchors.",
        least=0,
    )


@dataclass(frozen=True)
class EvalSettings:
    batch_size: int = setting(512, "Most queries ranked at once.", least=1)
    protocol: Literal["standard", "inductive-paper"] = setting(
        "standard", "inductive-paper also drops a query's own entity as a candidate."
    )
    relations: tuple[str, ...] | None = setting(
        None, "Hold out, select and report on these relations only; all still train."
    )
    folds: int | None = setting(
        None,
        "Cross-validate: cut all the facts into this many parts, and test a model on "
        "each in turn.",
        least=2,
        most=100,
    )
    raw: bool | None = setting(
        None,
        "Also give raw ranks, with no known answer left out. Default: only with "
        "eval.relations.",
    )
    every: int | None = setting(
        None, "Epochs between validations. Default: about ten in a run.", least=1
    )
    sample: int = setting(
        5000, "Validations during training rank at most this many triples.", least=1
    )
    select_on: Literal["all", "unseen"] = setting(
        "all",
        "The validation triples that choose the checkpoint and stop training. unseen: "
        "those with an entity that has no training fact.",
    )
