"""RDF2Vec: skip-gram on random walks, then a linear head."""

from typing import Any

import numpy as np

from jaxkg.classify.method import HeadInputs, Ids, Method
from jaxkg.classify.models import SkipGram
from jaxkg.classify.objectives import skip_gram_objective
from jaxkg.classify.resemblance import resembling
from jaxkg.classify.walks import WalkBatch, random_walks, token_count, walk_batch
from jaxkg.data.labelled_graph import Examples
from jaxkg.store.history import History
from jaxkg.training.loop import Feed


class Rdf2Vec(Method):
    """Walks start from the labelled entities and from all that resemble them."""

    def blueprint(self, key_count: int) -> tuple[Any, ...]:
        dim = self.settings.model.dim
        return SkipGram, token_count(self.graph), dim, self.class_count

    def train(self, examples: Examples, **options: Any) -> tuple[Any, History]:
        settings, labelled = self.settings, examples[:, 0]
        size, depth = settings.train.batch_size, settings.classifier.depth
        assert size and depth
        roots = resembling(self.dataset, labelled)
        roots = np.random.default_rng(settings.seed).permutation(roots)
        draw = self.pairs(labelled)

        def batch(step: int) -> WalkBatch:
            rng = np.random.default_rng([settings.seed, step])
            starts = roots[(step * size + np.arange(size)) % len(roots)]
            walks = random_walks(self.graph, starts, depth, rng)
            return walk_batch(self.graph, walks, draw(step), rng)

        steps = -(-len(roots) * settings.classifier.walks // size)
        model, history = self.descend(
            self.new_model(), skip_gram_objective, Feed(batch), steps, **options
        )
        self.fit_head(model, self.features(model, labelled).rows, examples)
        return model, history

    def features(self, model: SkipGram, entities: Ids) -> HeadInputs:
        known = np.asarray(model.contexts())[entities].any(axis=1)
        vectors = np.asarray(model.centres())[entities]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return HeadInputs(vectors * known[:, None], known)
