"""The reasoner as a family: around another family's model, or around none."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import numpy as np

from jaxkg import sharding
from jaxkg.config.settings import SHARED, Settings, named, unread_outside
from jaxkg.data.dataset import Dataset, Triples
from jaxkg.families.base import Family
from jaxkg.families.reasoner import learning
from jaxkg.families.reasoner.evidence import Evidence
from jaxkg.families.reasoner.mining import Rules, mine
from jaxkg.families.reasoner.model import Reasoned, room_for_rules
from jaxkg.families.reasoner.network import Network
from jaxkg.families.reasoner.pools import Describer
from jaxkg.families.reasoner.popularity import Popularity
from jaxkg.families.reasoner.ranker import Reasoner
from jaxkg.families.reasoner.sources import ALIKE, Alike, alike_texts, evidence_of
from jaxkg.graph.index import Graph
from jaxkg.progress import say
from jaxkg.ranking.ranker import Ranker
from jaxkg.store.folder import RunFolder
from jaxkg.store.history import History
from jaxkg.store.stages import Stage, load_model

NO_SCORER = "none"


@dataclass
class Reasoning(Family):
    first: Any = None  # The first stage's family, over the same dataset.
    measured: Reasoned | None = None  # In a refit: the networks that stay.
    folder: RunFolder | None = None

    first_family: ClassVar[type[Family] | None] = None

    def __post_init__(self) -> None:
        if self.first is None and self.first_family and self.measured is None:
            self.first = self.first_family(self.settings, self.dataset)

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.model.paths or settings.model.scorer == NO_SCORER

    @classmethod
    def around(cls, first: Any, settings: Settings) -> type["Reasoning"]:
        return cls if settings.model.scorer == NO_SCORER else _around(first)

    @classmethod
    def check(cls, settings: Settings) -> None:
        if cls.first_family:
            cls.first_family.check(settings)

    @classmethod
    def unread(cls, settings: Settings) -> dict[str, str]:
        if cls.first_family:
            causes = cls.first_family.unread(settings)
        else:
            reads = tuple(named(*SHARED) - named("train.", "symcl."))
            reads += ("model.scorer", "train.refit", "eval.")
            causes = unread_outside(reads, "no vectors")
        causes.pop("model.paths", None)
        return causes

    @classmethod
    def choose(cls, settings: Settings, dataset: Dataset) -> Settings:
        if not (first := cls.first_family):
            return settings
        return first.choose(first.shortened(settings, dataset), dataset)

    def prepare(self, folder: RunFolder) -> None:
        self.folder = folder
        if self.first:
            self.first.prepare(folder)
            self.settings = self.first.settings

    def open(self, folder: RunFolder) -> None:
        if self.first:
            self.first.open(folder)

    def save(self, folder: RunFolder) -> None:
        if self.first:
            self.first.save(folder)

    def summary(self) -> str:
        return f"{self.first.summary()}; then the reasoner" if self.first else "rules"

    @property
    def reads_text(self) -> bool:
        return bool(self.first and self.first.reads_text)

    def abstract(self) -> Reasoned:
        count = len(self.dataset.entities)
        alike = np.zeros((count, 2, ALIKE), np.int32) if self.reads_text else None
        empty, mined = Rules(np.zeros((6, 0), np.int32)), np.zeros(count, bool)
        networks: Any = [Network(2 * len(self.dataset.relations), 0) for _ in range(2)]
        model = jax.eval_shape(
            lambda: sharding.placed(
                Reasoned(None, networks, True, empty, self._room, mined, alike)
            )
        )
        return model.with_first(self.first and self.first.abstract())

    def fit(
        self, replay: tuple[float, ...] = (), **options: Any
    ) -> tuple[Any, History]:
        first, history = None, History()
        if self.first:
            train = functools.partial(self.first.fit, replay, **options)
            name = "first" if self.measured is None else "first-refit"
            # Stored at once, so that an interruption from here on does not repeat it.
            stage = self.folder and Stage(self.folder, name)
            first, history = (
                stage.result(self.first.abstract, train) if stage else train()
            )
        return self._counted(first, self._alike(first), self.measured), history

    def _counted(
        self, first: Any, alike: Alike | None, kept: Reasoned | None, aside: Any = None
    ) -> Reasoned:
        """Mines the rules. The networks are those of `kept`, or else are learned."""
        evidence = evidence_of(self.dataset, alike)[0]
        rules, mined = self.mined(evidence)
        if kept is None:
            say(f"Mined {np.count_nonzero(rules.support):,} rules.")
            describer = self._describer(first, evidence, rules, mined)
            networks, helps = learning.learned(
                describer, self.dataset, alike, self.settings.seed, aside
            )
        else:
            count = len(self.dataset.relations)
            networks = kept.network.grown(count), kept.bare.grown(count)
            helps = bool(kept.helps[...])
        model = Reasoned(None, networks, helps, rules, self._room, mined, alike)
        return _placed(model, first)

    def mined(self, evidence: Evidence) -> tuple[Rules, np.ndarray]:
        """The rules, and the entities that they were counted from."""
        wanted = np.zeros(len(evidence.restates), bool)
        wanted[evidence.signed(np.arange(2 * len(self.dataset.relations)))] = True
        rules, mined = mine(evidence.slots, wanted, evidence.restates, self._room)
        return rules, mined[: len(self.dataset.entities)]

    def _alike(self, first: Any) -> Alike | None:
        return alike_texts(self.first.text_vectors(first)) if self.reads_text else None

    @property
    def _room(self) -> int:
        return room_for_rules(len(self.dataset.train), len(self.dataset.relations))

    def _describer(self, first: Any, evidence: Evidence, *counts: Any) -> Describer:
        graph = self.dataset.graph
        ranker = Popularity(graph) if first is None else self.first.bind(first)
        return Describer(ranker, graph, evidence, *counts)

    def for_refit(self, model: Reasoned) -> Self:
        first = self.first and self.first.for_refit(model.first)
        dataset = first.dataset if first else self.dataset.pooled()
        measured = model.with_first(None)
        return replace(self, dataset=dataset, first=first, measured=measured)

    def bind(self, model: Reasoned) -> Ranker:
        dataset = self.dataset
        evidence, wording = evidence_of(dataset, model.alike_texts())
        counts = model.rules(), np.asarray(model.mined[...])
        describer = self._describer(model.first, evidence, *counts)
        network = model.bare if model.first is None else model.network
        sizes = len(dataset.entities), len(dataset.relations)
        validated = Graph(dataset.valid, *sizes) if len(dataset.valid) else None
        reasoner = Reasoner(describer, network, model.bare, wording, validated)
        if model.first is None or model.helps[...]:
            return reasoner
        return describer.first

    def rules(self, model: Reasoned, relations: Any, top: int) -> list[dict[str, Any]]:
        wording = evidence_of(self.dataset, model.alike_texts())[1]
        return wording.rules(model.rules(), relations, top)

    def generate(self, model: Reasoned, *query: int) -> list[str]:
        family: Any = self.first or super()
        return family.generate(model.first, *query)

    def over(self, dataset: Dataset) -> Self:
        return replace(
            self, dataset=dataset, first=self.first and self.first.over(dataset)
        )

    def adopt(self, model: Reasoned, old: Self) -> Reasoned:
        """Rules are mined on both graphs. New entities make vectors step aside."""
        labels, first = self.dataset.entities.labels, None
        if self.first and (
            self.reads_text or (old.dataset.entities.ids(labels) >= 0).all()
        ):
            first = self.first.adopt(model.first, old.first)
        elif self.first:
            say("The vectors know nothing of new entities, so rules and peers answer.")
        alike = self._alike(first)
        own, before = (
            evidence_of(family.dataset, texts)[0]
            for family, texts in ((self, alike), (old, model.alike_texts()))
        )
        rules, mined = self.mined(own.beside(before))
        kept = (model.network, model.bare), bool(model.helps[...])
        return Reasoned(first, *kept, rules, self._room, mined, alike)

    def adopt_phrases(self, model: Reasoned, old: Self) -> Reasoned:
        first = self.first.adopt_phrases(model.first, old.first)
        return self._with_old_rules(first, model, old).with_first(first)

    def _with_old_rules(self, first: Any, model: Reasoned, old: Self) -> Reasoned:
        """For `old`'s graph with a few more facts or entities. It lacks `first`."""
        known, alike = len(old.dataset.entities), model.alike_texts()
        added = len(self.dataset.entities) - known
        if alike is not None and added:
            new = alike_texts(self.first.text_vectors(first), known)
            alike = np.concatenate([alike, new])
        mined = np.pad(np.asarray(model.mined[...]), (0, added))
        kept = (model.network, model.bare), bool(model.helps[...]), model.rules()
        return Reasoned(None, *kept, self._room, mined, alike)

    def update(
        self,
        model: Reasoned,
        old: Self,
        facts: Triples,
        given: Mapping[str, Any],
        freeze: bool,
        minor: bool,
        **options: Any,
    ) -> tuple[Any, History]:
        first, history = None, History()
        if self.first:
            first, history = self.first.update(
                model.first, old.first, facts, given, freeze, minor, **options
            )
        if minor:
            return _placed(self._with_old_rules(first, model, old), first), history
        return self._counted(first, self._alike(first), model), history

    def load(self, folder: RunFolder) -> Reasoned:
        if folder.manifest()["format"] > 1:
            return super().load(folder)
        # Format 1 had another second stage, so this one is fitted in its place.
        first = load_model(folder / "weights", self.first.abstract(), partial=True)
        aside = learning.set_aside_in_format_1(self.dataset.train)
        return self._counted(first, self._alike(first), None, aside)


def _placed(model: Reasoned, first: Any) -> Reasoned:
    # Its arrays come from the host and from many devices, so all go by the host.
    return sharding.placed(jax.device_put(jax.device_get(model))).with_first(first)


@functools.cache
def _around(first: Any) -> type[Reasoning]:
    members = {"first_family": first, "can_update": first.can_update}
    return type(f"ReasoningOver{first.__name__}", (Reasoning,), members)
