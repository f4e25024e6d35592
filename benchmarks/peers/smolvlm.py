"""Runs SmolVLM-256M as a storyteller, in bfloat16 and without image splitting.

As a script, it takes `FOLDER TOKENS PHOTO...` and prints one story.
"""

import functools
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers
from transformers.image_utils import load_image

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_REQUEST = {"type": "text", "text": "Tell a story about these photos, with a sentence for each."}


def _one_by_one(forward: Any, pixel_values: torch.Tensor, patch_attention_mask: torch.Tensor, **settings: Any) -> Any:
    """Calls the vision tower's `forward` on each photo alone, and joins the outputs."""
    photos = zip(pixel_values.split(1), patch_attention_mask.split(1), strict=True)
    outputs = [forward(pixels, mask, **settings) for pixels, mask in photos]
    return type(outputs[0])(last_hidden_state=torch.cat([output.last_hidden_state for output in outputs]))


class Teller:
    """The side of the storytelling benchmarks that runs SmolVLM."""

    def __init__(self, folder: str) -> None:
        model: Any = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.bfloat16)
        self._model = model.to(DEVICE).eval()
        # Left alone, it would first enlarge each photo to 2,048 pixels, which only splitting has a use for.
        self._processor = transformers.AutoProcessor.from_pretrained(
            folder, do_image_splitting=False, size={"longest_edge": 512}
        )
        if DEVICE == "cpu":  # One photo at a time stays in the cache.
            tower = self._model.model.vision_model
            tower.forward = functools.partial(_one_by_one, tower.forward)

    @torch.inference_mode()
    def tell(self, albums: list[list[str]], tokens: int) -> list[str]:
        """Returns a story of a given number of tokens for each album. All albums must have as many photos."""
        message = {"role": "user", "content": [{"type": "image"}] * len(albums[0]) + [_REQUEST]}
        prompts = [self._processor.apply_chat_template([message], add_generation_prompt=True)] * len(albums)
        with ThreadPoolExecutor() as pool:
            images = [list(pool.map(load_image, album)) for album in albums]
        inputs = self._processor(text=prompts, images=images, return_tensors="pt").to(DEVICE, torch.bfloat16)
        generated = self._model.generate(**inputs, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False)
        return self._processor.batch_decode(generated[:, -tokens:])


if __name__ == "__main__":
    print(*Teller(sys.argv[1]).tell([sys.argv[3:]], int(sys.argv[2])))
