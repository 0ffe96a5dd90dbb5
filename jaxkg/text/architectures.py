"""How each supported `model_type` of Hugging Face differs from BERT."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from jaxkg.nn.transformer import ACTIVATIONS, TransformerConfig

# What config.json must say, or leave out, for `Transformer` to compute the right thing.
_REQUIRED = {
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}


@dataclass(frozen=True)
class Architecture:
    """The names and settings with which `Transformer` is one kind of model.

    Attributes:
        prefix: Starts the names of the transformer's weights in a model with a head.
        names: The stored name of each of our modules. Those that share a name are
            stored side by side, in this order.
        fields: The name in config.json of a `TransformerConfig` field, if it differs.
        defaults: Fields that differ from BERT's, unless config.json gives them.
        transposed: Whether a dense layer is stored as outputs by inputs.
    """

    prefix: str
    names: Mapping[str, str]
    fields: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    transposed: bool = True

    def config(self, described: Mapping[str, Any]) -> TransformerConfig:
        """Reads a config.json. Raises ValueError for a variant that we do not have."""
        for name, wanted in _REQUIRED.items():
            if described.get(name, wanted) != wanted:
                raise ValueError(f"its {name} is {described[name]!r}, not {wanted!r}")
        values = dict(self.defaults)
        for ours in (entry.name for entry in dataclasses.fields(TransformerConfig)):
            if (value := described.get(self.fields.get(ours, ours))) is not None:
                values[ours] = value
        width = values.get("hidden_size", TransformerConfig.hidden_size)
        config = TransformerConfig(**{"intermediate_size": 4 * width} | values)
        if config.hidden_act not in ACTIVATIONS:
            raise ValueError(f"its hidden_act is {config.hidden_act!r}, not a GELU")
        return config


_BERT = Architecture(
    "bert.",
    {
        "words": "embeddings.word_embeddings",
        "positions": "embeddings.position_embeddings",
        "types": "embeddings.token_type_embeddings",
        "input_norm": "embeddings.LayerNorm",
        "layers": "encoder.layer",
        "query": "attention.self.query",
        "key": "attention.self.key",
        "value": "attention.self.value",
        "mix": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "widen": "intermediate.dense",
        "narrow": "output.dense",
        "output_norm": "output.LayerNorm",
        # The masked-language-model head.
        "transform": "cls.predictions.transform.dense",
        "transform_norm": "cls.predictions.transform.LayerNorm",
        "word_bias": "cls.predictions.bias",
    },
)
_ROBERTA = Architecture(
    "roberta.",
    {
        **_BERT.names,
        "transform": "lm_head.dense",
        "transform_norm": "lm_head.layer_norm",
        "word_bias": "lm_head.bias",
    },
    defaults={"first_position": 2},
)
_MPNET = replace(
    _ROBERTA,
    prefix="mpnet.",
    names={
        **_ROBERTA.names,
        "distances": "encoder.relative_attention_bias",
        "query": "attention.attn.q",
        "key": "attention.attn.k",
        "value": "attention.attn.v",
        "mix": "attention.attn.o",
        "attention_norm": "attention.LayerNorm",
    },
    defaults={
        "first_position": 2,
        "type_vocab_size": 0,
        "relative_attention_num_buckets": 32,
    },
)
_DISTILBERT = Architecture(
    "distilbert.",
    {
        **_BERT.names,
        "layers": "transformer.layer",
        "query": "attention.q_lin",
        "key": "attention.k_lin",
        "value": "attention.v_lin",
        "mix": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "widen": "ffn.lin1",
        "narrow": "ffn.lin2",
        "output_norm": "output_layer_norm",
        "transform": "vocab_transform",
        "transform_norm": "vocab_layer_norm",
        "word_bias": "vocab_projector.bias",
    },
    fields={
        "hidden_size": "dim",
        "num_hidden_layers": "n_layers",
        "num_attention_heads": "n_heads",
        "intermediate_size": "hidden_dim",
        "hidden_dropout_prob": "dropout",
        "attention_probs_dropout_prob": "attention_dropout",
        "hidden_act": "activation",
    },
    defaults={"type_vocab_size": 0},
)
_GPT2 = Architecture(
    "transformer.",
    {
        "words": "wte",
        "positions": "wpe",
        "final_norm": "ln_f",
        "layers": "h",
        **dict.fromkeys(("query", "key", "value"), "attn.c_attn"),
        "mix": "attn.c_proj",
        "attention_norm": "ln_1",
        "widen": "mlp.c_fc",
        "narrow": "mlp.c_proj",
        "output_norm": "ln_2",
    },
    fields={
        "hidden_size": "n_embd",
        "num_hidden_layers": "n_layer",
        "num_attention_heads": "n_head",
        "intermediate_size": "n_inner",
        "max_position_embeddings": "n_positions",
        "layer_norm_eps": "layer_norm_epsilon",
        "hidden_dropout_prob": "resid_pdrop",
        "attention_probs_dropout_prob": "attn_pdrop",
        "hidden_act": "activation_function",
    },
    defaults={
        "type_vocab_size": 0,
        "layer_norm_eps": 1e-5,
        "hidden_act": "gelu_new",
        "norm_first": True,
        "causal": True,
    },
    transposed=False,
)

ARCHITECTURES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "mpnet": _MPNET,
    "distilbert": _DISTILBERT,
    "gpt2": _GPT2,
}
