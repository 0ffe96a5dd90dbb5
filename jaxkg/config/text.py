"""Settings for turning text into vectors."""

from dataclasses import dataclass
from typing import Literal

from jaxkg.config.fields import setting


@dataclass(frozen=True)
class TextSettings:
    model: str | None = setting(
        None,
        "A BERT, RoBERTa, XLM-R, MPNet, DistilBERT or GPT-2: its folder, or its "
        "Hugging Face NAME or NAME@REVISION. Default: none.",
    )
    pooling: Literal["mean", "max", "cls", "last"] | None = setting(
        None,
        "A text's vector: the mean or maximum over its tokens, or its first or last "
        "token's. Default: a sentence-transformers model's own, and else the mean.",
    )
    prefix: str | None = setting(
        None, "Put before each text. Default: a sentence-transformers model's own."
    )
    max_tokens: int = setting(
        64,
        "Longer texts are cut to this many tokens, or to the model's limit if lower.",
        least=3,
    )
    tune_epochs: int = setting(
        0, "Epochs of masked-language-model tuning on the entities' texts.", least=0
    )
    tune_learning_rate: float = setting(5e-5, "That tuning's peak rate.", above=0)
    tune_batch_size: int = setting(64, "About how many texts it takes a step.", least=1)
    lexical: bool = setting(
        False, "Join the mean of a text's word embeddings, rare words weighing more."
    )
    fasttext: str | None = setting(
        None, "A fastText .bin or .vec file; a text's mean word vector is joined."
    )
    neighbour_names: bool = setting(
        False, "Towers: extend a description of under 20 words with neighbours' names."
    )
    earlier_batches: int = setting(
        0, "Towers: also use the tails of this many last batches as negatives.", least=0
    )
    exact_ranks: int | None = setting(
        None,
        "COMET: stop counting once this many entities beat an answer, and tie it with "
        "the rest, which is far quicker. Default: every rank is exact.",
        least=10,
    )
    rerank_hops: int = setting(
        0, "Towers: add 0.05 to the cosine of candidates this near the query.", least=0
    )
