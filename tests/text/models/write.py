"""Writes these tiny random models, and what PyTorch makes of `TEXTS` with each.

python -m tests.text.models.write    # Needs torch.
"""

import tempfile
from pathlib import Path

import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

from tests.tiny_bert import VOCABULARY, sentences

MODELS = Path(__file__).parent
KINDS = ("roberta", "xlm-roberta", "mpnet", "distilbert", "gpt2")
TEXTS = ["cat", *sentences(3, 6), "the red fish " * 11]
SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}


def main():
    import torch
    import transformers as hf

    torch.manual_seed(0)
    for kind in KINDS:
        if kind == "gpt2":
            tokens = ["<|endoftext|>", *sorted(ByteLevel.alphabet())]
            vocabulary = {token: index for index, token in enumerate(tokens)}
            tokenizer = hf.GPT2Tokenizer(vocabulary, [])
            own, head = {"n_positions": 160}, hf.AutoModelForCausalLM
            own |= {"bos_token_id": 0, "eos_token_id": 0}
        else:
            tokens = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *VOCABULARY[4:]]
            tokenizer = hf.BertTokenizer({t: index for index, t in enumerate(tokens)})
            own = {"max_position_embeddings": 42, "pad_token_id": 1}
            own |= {"hidden_dim" if kind == "distilbert" else "intermediate_size": 12}
            own |= {"type_vocab_size": 1} if "roberta" in kind else {}
            head = hf.AutoModelForMaskedLM
        config = hf.AutoConfig.for_model(kind, vocab_size=len(tokens), **SIZES, **own)
        model = head.from_config(config).eval().requires_grad_(False)
        for weight in model.parameters():
            weight += torch.randn_like(weight) / 3

        means, logits = [], None
        for text in TEXTS:
            ids = tokenizer(text)["input_ids"]
            ids = torch.tensor([[0, *ids, 0] if kind == "gpt2" else ids])
            means.append(model.base_model(ids).last_hidden_state[0].mean(0))
            logits = model(ids).logits[0] if logits is None else logits
        with tempfile.TemporaryDirectory() as scratch:
            model.save_pretrained(scratch)
            tokenizer.save_pretrained(scratch)
            (MODELS / kind).mkdir(exist_ok=True)
            for path in Path(scratch).glob("[!g]*"):  # No generation_config.json.
                (MODELS / kind / path.name).write_bytes(path.read_bytes())
        np.savez(MODELS / kind / "pytorch.npz", means=np.stack(means), logits=logits)


if __name__ == "__main__":
    main()
