"""Writes a model folder's card, in the form that the Hugging Face hub shows."""

from vst_jax.config import Recipe
from vst_jax.formats.manifests import Manifest

CARD = "README.md"
_TEXT = """---
library_name: vst_jax
pipeline_tag: image-to-text
tags: [visual-storytelling]
---

# A storytelling model for vst_jax

This model writes a short story for an album, with a passage for each photo. {use}

| part | what it is |
|---|---|
{rows}

## Training

{origin} `model.json` has all its settings, and the ids of the albums that it learned from, of which there are
{album_count:,}. Its weights and word lists can give away words and names from its training stories, so share it only
where you could share those.

## Limits

It makes things up, and has the biases of its base models and of its training stories. Read a story before you send it.
No score is recorded here; `vst generate` and `vst evaluate` measure them. The base models keep their own licences.
"""
_TAKES_PHOTOS = "Give its folder, or its id on the hub, to\n`vst tell PHOTOS --model MODEL`."
_TAKES_FEATURES = (
    "It learned from features or tags in\nfiles, so it runs under `vst generate`, and cannot tell new photos."
)


def model_card(recipe: Recipe, manifest: Manifest) -> str:
    """Returns the card of a model, from what its folder stores. Like the folder, it names no local path."""
    parts = {"selector": recipe.selector.kind, "writer": recipe.writer.kind, "decoding": recipe.decoding.method}
    parts |= {f"base model: {role}": name for role, name in manifest["base_models"].items()}
    return _TEXT.format(
        use=_TAKES_PHOTOS if manifest["takes_photos"] else _TAKES_FEATURES,
        rows="\n".join(f"| {part} | `{name}` |" for part, name in parts.items()),
        origin="Its writer was tuned from an earlier model's." if recipe.writer.start_from else "It was trained anew.",
        album_count=len(manifest["trained_albums"]),
    )
