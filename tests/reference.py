"""What transformers on PyTorch computes. `python -m tests.reference` writes tests/data anew."""

from pathlib import Path

import numpy as np

LENGTH = 12
# Beams, length penalty, n-gram blocking and least length.
BEAMS = [(3, 1.0, 0, 0), (3, 2.0, 2, 0), (4, 0.5, 3, 4), (2, 0.0, 0, 2), (3, 1.0, 1, 0)]
BEFORE_PHOTO = (1, 7)
AFTER_PHOTO = (9, 5, 11)


def bart_inputs(vocabulary):
    random = np.random.default_rng(0)
    mask = np.arange(9) < np.array([9, 4, 7, 2, 9, 5])[:, None]
    return np.where(mask, random.integers(4, vocabulary, mask.shape), 1), mask, random.integers(4, vocabulary, (6, 5))


def text_tokens(vocabulary, length):
    tokens = np.random.default_rng(0).integers(2, vocabulary, (3, length))
    return np.where(np.arange(length) < np.array([[3], [length], [5]]), tokens, 1)


def llama_prompts(vocabulary):
    return np.random.default_rng(0).integers(4, vocabulary, (3, 6))


def pixels(side):
    return np.random.default_rng(0).uniform(-1, 1, (2, side, side, 3)).astype(np.float32)


def outputs(folder):
    import torch
    import transformers

    config = transformers.AutoConfig.from_pretrained(folder)
    with torch.no_grad():
        if config.model_type == "bart":
            return _bart_outputs(transformers.BartForConditionalGeneration.from_pretrained(folder).eval())
        if config.model_type == "llama":
            return _llama_outputs(transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32").eval())
        if config.model_type == "idefics3":
            model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype="float32").eval()
            return _smolvlm_outputs(model)
        model = transformers.AutoModel.from_pretrained(folder).eval()
        if config.model_type == "bert":
            tokens, mask, _ = map(torch.tensor, bart_inputs(config.vocab_size))
            return {"pooled": model(tokens, mask).pooler_output.numpy()}
        if config.model_type == "resnet":
            return {"photos": model(torch.tensor(pixels(64)).permute(0, 3, 1, 2)).pooler_output[..., 0, 0].numpy()}
        photos = torch.tensor(pixels(config.vision_config.image_size)).permute(0, 3, 1, 2)
        tokens = torch.tensor(text_tokens(config.text_config.vocab_size, config.text_config.max_position_embeddings))
        return {
            "photos": model.vision_model(photos).pooler_output.numpy(),
            "texts": model.text_model(tokens).pooler_output.numpy(),
        }


def _bart_outputs(model):
    import torch
    import transformers

    source, mask, target = map(torch.tensor, bart_inputs(model.config.vocab_size))
    model.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=2, eos_token_id=2, forced_eos_token_id=2, pad_token_id=1, max_new_tokens=LENGTH
    )

    def generate(**settings):
        tokens = model.generate(source, attention_mask=mask, **settings)[:, 1:].numpy()
        tokens = np.pad(tokens, ((0, 0), (0, LENGTH - tokens.shape[1])))
        return np.where((tokens == 2).cumsum(axis=1) - (tokens == 2) > 0, -1, tokens)

    results = {"logits": model(source, mask, target).logits.numpy(), "greedy": generate()}
    for index, (beams, penalty, ngram, least) in enumerate(BEAMS):
        settings = {"length_penalty": penalty, "no_repeat_ngram_size": ngram, "min_new_tokens": least}
        results[f"beam{index}"] = generate(num_beams=beams, early_stopping=False, **settings)
    return results


def _llama_outputs(model):
    import torch

    prompts = torch.tensor(llama_prompts(model.config.vocab_size))
    results = {"logits": model(prompts).logits.numpy()}
    for name, beams in (("greedy", 1), ("beam", 3)):
        # The end is token 2, as in `_bart_outputs`, and comes only when it is forced.
        lengths = {"min_new_tokens": LENGTH - 1, "max_new_tokens": LENGTH, "eos_token_id": 2, "forced_eos_token_id": 2}
        tokens = model.generate(prompts, attention_mask=torch.ones_like(prompts), num_beams=beams, **lengths)
        results[name] = tokens[:, prompts.shape[1] :].numpy()
    return results


def _smolvlm_outputs(model):
    import torch

    vision = model.config.vision_config
    count = (vision.image_size // vision.patch_size // model.config.scale_factor) ** 2
    photos = torch.tensor(pixels(vision.image_size)).permute(0, 3, 1, 2)[:, None]
    tokens = torch.tensor([[*BEFORE_PHOTO, *[model.config.image_token_id] * count, *AFTER_PHOTO]] * len(photos))
    return {"logits": model(input_ids=tokens, pixel_values=photos).logits.numpy()}


def _small_models():
    import transformers as t

    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    stacks = {f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in sizes.items()}
    bart = t.BartConfig(vocab_size=24, d_model=16, max_position_embeddings=16, scale_embedding=True, **stacks)
    tower = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = tower | {"vocab_size": 24, "max_position_embeddings": 8, "bos_token_id": None, "eos_token_id": None}
    siglip = t.SiglipConfig(text_config=text, vision_config=tower | {"image_size": 12, "patch_size": 4})
    resnet = {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [2, 1]}
    llama = tower | {"vocab_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2, "rope_theta": 50.0}
    smolvlm = t.Idefics3Config(
        text_config=llama | {"model_type": "llama", "pad_token_id": 2},
        vision_config=tower | {"image_size": 16, "patch_size": 4},
        scale_factor=2,
        image_token_id=23,
        pad_token_id=2,
        tie_word_embeddings=False,
    )
    return {
        "bart": t.BartForConditionalGeneration(bart),
        "siglip": t.SiglipModel(siglip),
        "resnet": t.ResNetForImageClassification(t.ResNetConfig(**resnet)),
        "resnet_basic": t.ResNetModel(t.ResNetConfig(layer_type="basic", **resnet)),
        "bert": t.BertForPreTraining(t.BertConfig(vocab_size=24, max_position_embeddings=16, **tower)),
        "llama": t.LlamaForCausalLM(t.LlamaConfig(tie_word_embeddings=True, **llama)),
        "smolvlm": t.Idefics3ForConditionalGeneration(smolvlm),
    }


def main():
    import torch

    torch.manual_seed(0)
    for name, model in _small_models().items():
        # Fresh biases are zeros and fresh scales ones, which would hide a mix-up among them.
        for key, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                tensor.add_(0.3 * (torch.rand_like(tensor) if "running_var" in key else torch.randn_like(tensor)))
        if name == "bart":
            model.final_logits_bias[0, 2] += 1.5  # So that beams end at many lengths.
        folder = Path(__file__).with_name("data") / name
        model.save_pretrained(folder)
        (folder / "generation_config.json").unlink(missing_ok=True)
        np.savez_compressed(folder / "expected.npz", **outputs(folder))


if __name__ == "__main__":
    main()
