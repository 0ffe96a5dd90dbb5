"""What COMET reads and writes: "dog | capable of:" and then " bark", and an end."""

import numpy as np
from jaxtyping import Int
from tokenizers import Tokenizer

from jaxkg.data.dataset import Dataset
from jaxkg.text.tokens import Tokens, signed_relation_texts

Sequence = tuple[int, ...]


class CometTexts:
    """A row of token ids for each part of a sentence, with -1 as padding."""

    def __init__(self, dataset: Dataset, tokenizer: Tokenizer, limit: int) -> None:
        """`limit` is the most tokens of a prompt and its answer together."""
        tokenizer.encode_special_tokens = True  # A label that spells one is just text.
        self.tokenizer, self.limit = tokenizer, limit
        _, colon, self.end = tokenizer.encode(":").ids
        signed = [f" | {text}" for text in signed_relation_texts(dataset.relations)]
        relations = Tokens.of(signed, tokenizer, limit // 3)
        self.relations = relations.padded()[:, 1:]
        self.relations[self.relations == self.end] = colon
        # An answer is a name, while a prompt has the description too.
        names = dataset.entities.shown(np.arange(len(dataset.entities)))
        answers = Tokens.of([f" {name}" for name in names], tokenizer, limit // 3)
        self.answers = answers.padded()[:, 1:]
        asked = Tokens.of(dataset.entities.texts(), tokenizer, limit // 3 + 3)
        self.entities = asked.padded()
        self.entities[np.arange(len(asked)), asked.lengths - 1] = -1  # It goes on.
        self.cut = int((asked.cut | answers.cut).sum() + relations.cut.sum())

    @property
    def longest_answer(self) -> int:
        return self.limit // 3 - 1

    def parts(self, questions: Int[np.ndarray, "questions 3"]) -> list[np.ndarray]:
        tables = self.entities, self.relations, self.answers
        return [table[ids] for table, ids in zip(tables, questions.T, strict=True)]

    def lengths(
        self, questions: Int[np.ndarray, "questions 3"]
    ) -> Int[np.ndarray, "3 questions"]:
        """The number of tokens in each part."""
        tables = self.entities, self.relations, self.answers
        pairs = zip(tables, questions.T, strict=True)
        return np.array([np.sum(table >= 0, axis=1)[ids] for table, ids in pairs])

    def prompt(self, entity: int, relation: int) -> Sequence:
        return _unpadded(self.entities[entity]) + _unpadded(self.relations[relation])

    def answer(self, entity: int) -> Sequence:
        return _unpadded(self.answers[entity])


def _unpadded(row: np.ndarray) -> Sequence:
    return tuple(row[row >= 0].tolist())
