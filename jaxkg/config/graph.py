"""Settings for graph encoders and the subgraphs that they read."""

from dataclasses import dataclass
from typing import Literal

from jaxkg.config.fields import setting


@dataclass(frozen=True)
class GraphSettings:
    encoder: Literal[
        "none", "rgcn", "compgcn", "wgcn", "kbgat", "gated", "malaviya", "mlp"
    ] = setting(
        "none",
        "The layers between entity vectors and the scorer. wgcn is SACN's, gated is "
        "InductivE's GR-GCN, and mlp ignores the edges.",
    )
    layers: int = setting(1, "Number of graph layers.", least=1)
    dropout: float = setting(0.1, "Dropout on a layer's output.", least=0, below=1)
    start: Literal["random", "identity"] = setting(
        "random",
        "compgcn, wgcn, kbgat: identity starts a layer with almost no weight on "
        "neighbours.",
    )
    residual: bool = setting(
        False, "Add the encoder's input, projected if need be, to its output."
    )
    sampling: Literal["whole", "neighbours", "nodes"] | None = setting(
        None,
        "What a training step encodes. whole: the graph; neighbours: a sample around "
        "the batch's entities; nodes: a subgraph drawn each epoch. Default: chosen.",
    )
    fanout: int = setting(
        8, "Most edges that an entity reads when sampling neighbours.", least=1
    )
    nodes: int = setting(
        50_000, "Entities drawn an epoch when sampling nodes.", least=2
    )
    mask_targets: bool = setting(
        True, "Hide from the encoder the facts that its batch must predict."
    )
    hidden_share: float = setting(
        0.0,
        "Each step also hides this share of all facts. Otherwise only the batch's "
        "answers are ever without edges, and the model learns to favour such entities.",
        least=0,
        below=1,
    )
    bases: int | None = setting(
        None, "R-GCN: mix each relation's matrix from this many shared ones.", least=1
    )
    blocks: int | None = setting(
        None, "R-GCN: make each relation's matrix this many diagonal blocks.", least=1
    )
    composition: Literal["subtraction", "product", "correlation"] = setting(
        "correlation", "CompGCN: how a neighbour is combined with its relation."
    )
    heads: int = setting(2, "KBGAT: number of attention heads.", least=1)
    gate: bool = setting(
        True, "GR-GCN: weigh an entity against its neighbours; if false, add them."
    )
    densify_degree: int = setting(
        0,
        "Give each entity similarity edges until it has this many edges. 0 is off.",
        least=0,
    )
    densify_every: int = setting(
        1, "Epochs between refreshes of the similarity edges.", least=1
    )
    similarity_threshold: float | None = setting(
        None,
        "Use fixed similarity edges instead: between entities whose text features "
        "have at least this cosine, at most densify_degree an entity.",
        least=-1,
        most=1,
    )

    @property
    def densifies_subgraphs(self) -> bool:
        """Whether each epoch's sample of nodes gets similarity edges of its own."""
        is_fixed = self.similarity_threshold is not None
        return self.sampling == "nodes" and self.densify_degree > 0 and not is_fixed
