"""What a request may hold and what an answer holds, which OpenAPI then publishes.

No option names a file. The commands read a text given as `queries` or `candidates` as
a path, so those arrive here only as lists.
"""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

MOST_BYTES = 2**20  # Of a body.
MOST_CHARACTERS = 1000  # Of a label or a phrase.
MOST_TOP = 1000
MOST_TRIPLES = 10_000
MOST_ROWS = 100_000  # Queries times `top`.
MOST_EXPLAINED = 1000  # Rows with evidence.
MOST_PHRASES = 16  # That one request may have embedded.

Label = Annotated[str, Field(min_length=1, max_length=MOST_CHARACTERS)]
Share = Annotated[float, Field(gt=0, lt=1)]
Top = Annotated[int, Field(ge=1, le=MOST_TOP, description="How many rows.")]
Triples = Annotated[
    list[tuple[Label, Label, Label]], Field(min_length=1, max_length=MOST_TRIPLES)
]


class Options(BaseModel):
    """The options of a route, under the names of the run's method."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    def given(self) -> dict[str, Any]:
        """Those that differ from the default, which is the method's too."""
        return self.model_dump(exclude_defaults=True)


class Judging(Options):
    missing_share: Share | None = None
    """The share of the true facts that the graph lacks. Default: 0.1."""
    base_rate: Share | None = None
    """In its place, the share of the rows that are known to be true."""
    evidence: bool = False
    """Add the reasons for each row."""
    new_text: bool = False
    """Text models: read any unknown entity as a new phrase."""


class Score(Judging):
    keep_unknown: bool = False
    """Mark the rows that have unknown labels; do not refuse them."""


class Ranking(Judging):
    top: Top = 10
    candidates: Annotated[list[Label], Field(max_length=MOST_TOP)] = []
    """The entities to choose from. Repeat the option for each."""
    include_known: bool = False
    """Also list the facts that are known."""


class PredictMany(Ranking, Score):
    pass


class Predict(Ranking):
    head: Label | None = None
    """An entity's label or name."""
    relation: Label | None = None
    """A relation's label or name."""
    tail: Label | None = None
    """An entity's label or name."""
    head_text: Label | None = None
    """Text models: any phrase, in place of `head`."""
    tail_text: Label | None = None
    """Text models: any phrase, in place of `tail`."""
    generate: bool = False
    """`comet` runs: write answers that the graph does not have."""


class OfRelation(Options):
    relation: Label | None = None
    """A relation's label or name. Default: all."""
    top: Top = 10


class OfTriple(Options):
    head: Label
    relation: Label
    tail: Label


class Similar(Options):
    entity: Label | None = None
    """An entity's label or name."""
    text: Label | None = None
    """Text models: any phrase."""
    top: Top = 10


class OfEntity(Options):
    entity: Label
    """An entity's label or name."""


class Facts(OfEntity):
    top: Top = 100
    skip: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """How many facts to pass over first."""


class Search(Options):
    q: Annotated[str, Field(max_length=MOST_CHARACTERS)] = ""
    """Words of a name or label. With none, the entities with the most facts."""
    top: Top = 10


class Row(BaseModel):
    """Further columns are as the command's: names, marks and evidence."""

    model_config = ConfigDict(extra="allow")


class Fact(Row):
    head: str
    relation: str
    tail: str


class Answer(Fact):
    score: float | None
    probability: float | None = None


class Suspect(Fact):
    probability: float | None
    suggestion: str | None


class Rule(Row):
    relation: str
    rule: str
    confidence: float
    support: int


class Reason(Row):
    kind: str
    text: str
    facts: list[Fact]


class Entity(Row):
    entity: str


class Relation(Row):
    relation: str
    facts: int


class About(BaseModel):
    id: str
    name: str
    place: str
    kind: str
    preset: str
    entities: int
    relations: int
    facts: int
    note: str
    metrics: dict[str, Any]


class Refusal(BaseModel):
    detail: str
