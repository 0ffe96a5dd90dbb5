"""Settings for the model: its scorer and the scorer's own options."""

from dataclasses import dataclass
from typing import Literal

from jaxkg.config.fields import setting


@dataclass(frozen=True)
class ModelSettings:
    scorer: str = setting(
        "complex", "The scoring function, by its registered name; none for no vectors."
    )
    dim: int | None = setting(
        None, "Real numbers per entity. Default: by graph and device.", least=1
    )
    reciprocal: bool = setting(
        True, "Learn an inverse of each relation, and ask head queries through it."
    )
    entity_bias: bool = setting(False, "Add a learned number to each entity's scores.")
    dropout: float = setting(
        0.0, "Dropout on a query's entity and relation vectors.", least=0, below=1
    )
    paths: bool = setting(
        False,
        "Let the reasoner reorder the best answers, by the rules and peers that speak "
        "for them.",
    )
    text: Literal["input", "joined", "towers", "generator"] = setting(
        "input",
        "With a text model. input: its frozen vectors feed the graph layers; joined: "
        "they start a learned table that is joined to the layers' output, beyond dim; "
        "towers: two copies of it are tuned, and are the whole model (SimKGC); "
        "generator: it is tuned to write the answer (COMET).",
    )

    # Each of these goes to the scorers whose constructor names it.
    margin: float | None = setting(None, "Distance scorers: the score's offset, γ.")
    norm: int | None = setting(None, "TransE: the norm, 1 or 2.", least=1, most=2)
    modulus_weight: float | None = setting(None, "HAKE: the first λ of the moduli.")
    phase_weight: float | None = setting(None, "HAKE: the first λ of the phases.")
    channels: int | None = setting(None, "Convolutions: filters.", least=1)
    kernel: int | None = setting(None, "Convolutions: a filter's width.", least=1)
    shuffle: bool | None = setting(None, "Conv-TransE: permute the columns.")
    height: int | None = setting(
        None, "ConvE: the rows of its image. Default: about square.", least=1
    )
    interleave: bool | None = setting(None, "ConvE: interleave head and relation.")
    centred: bool | None = setting(
        None, "Convolutions: take the mean query from each, which allows higher rates."
    )
    start: Literal["random", "complex"] | None = setting(
        None, "Convolutions: complex starts them as a likeness of ComplEx's product."
    )
    input_dropout: float | None = setting(
        None, "Convolutions: dropout on the input.", least=0, below=1
    )
    feature_dropout: float | None = setting(
        None, "Convolutions: dropout on the feature maps.", least=0, below=1
    )
    hidden_dropout: float | None = setting(
        None, "Convolutions: dropout on the query.", least=0, below=1
    )
