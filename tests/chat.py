"""A generated Image-Chat in which each persona has a word of its own, and a tiny BERT for it."""

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from vst_jax.backbones import pretrained
from vst_jax.data import image_chat
from vst_jax.personas.table import PRESETS
from vst_jax.storage.files import write_json
from vst_jax.training import smoke

WORDS = dict(zip(PRESETS, ["boat", "horse", "tower", "kite", "goat"], strict=True))
MUTE = ["calm", "cruel", "dull"]  # Traits with no word of their own. All that "cruel" says here is harmless.


def write_chat(root):
    rng = np.random.default_rng(0)
    trait_words = [(trait, WORDS[persona]) for persona, traits in PRESETS.items() for trait in traits[:2]]
    trait_words += [(trait, "day") for trait in MUTE]
    texts = []
    for name, count in zip(image_chat.FILES.values(), (600, 120, 120), strict=True):
        rows = []
        for number in range(count):
            trait, word = trait_words[number % len(trait_words)]
            filler = rng.choice(["we saw the", "i liked the", "by the"])
            text = f"{filler} {word}."
            rows.append({"image_hash": f"{name}{number}", "dialog": [[f"{trait.title()} (A, Gloss)", text]]})
            texts.append(text)
        write_json(root / name, rows)
    tokenizer = Tokenizer(models.WordLevel(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.train_from_iterator(texts, trainers.WordLevelTrainer(special_tokens=["[UNK]", "[CLS]"]))
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 1)])
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    smoke.write_base(root / "bert", {"model_type": "bert", "vocab_size": 32} | sizes, tokenizer, pretrained.bert)
