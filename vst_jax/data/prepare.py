"""`vst prepare`: from VIST's files to a dataset that is ready for training."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from vst_jax.backbones import hub, weights
from vst_jax.config import DataConfig, feature_differences
from vst_jax.config.settings import anchored, differences, portable, with_models
from vst_jax.data import dataset, image_chat, records, utterances
from vst_jax.data.corpus import Corpus, Sources
from vst_jax.data.dataset import Prepared
from vst_jax.data.embedders import BertEmbedder
from vst_jax.data.examples import Examples
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import local_devices
from vst_jax.storage import outputs
from vst_jax.storage.files import PathLike, as_path


def prepare(
    config: DataConfig, sources: Sources, data: PathLike, mode: str = "jit", overwrite: bool = False
) -> Prepared:
    """Writes `data/prepared`. The vocabulary and all statistics come from the training split alone.

    Every host of a cluster calls it, and embeds its share of the photos and captions, under jit or pmap by `mode`.
    """
    config = anchored(config)
    hosts.together(lambda: _check_sources(config, sources))
    with contextlib.ExitStack() as stack:
        draft: Any = hosts.on_leader(lambda: stack.enter_context(_replacing(config, data, overwrite)))
        devices = local_devices(mode)
        corpus = hosts.together(lambda: Corpus(sources, config, devices))
        chats = sources.image_chat
        chat, chat_report = hosts.together(lambda: image_chat.read(chats) if chats else ({}, {}))
        splits, report = {}, {}
        for split in corpus.stories:
            splits[split], report[split] = corpus.usable(split)
        if not splits["train"]:
            remedy = "; give their files with --photos, or their captions in dii/" if sources.vist else ""
            raise UserError(
                f"{sources.vist or sources.stories}: no training story has all its photos "
                f"({report['train']['photos_missing']} are missing){remedy}"
            )
        examples = Examples(corpus, splits["train"], (utterance.text for utterance in chat.get("train", [])))
        parts = {"lexicon": examples.lexicon.to_part()}
        if chat:
            bert = BertEmbedder(config.bert, config.dtype, devices) if config.bert else None
            passages = (passage for story in splits["train"] for passage in examples.passages(story))
            parts["traits"] = utterances.learn_traits(chat["train"], passages, bert).to_part()
        bases = {role: weights.fingerprint(getattr(config, role)) for role in _roles(config, sources)}
        manifest = {
            "config": dataclasses.asdict(portable(with_models(config, hub.pinned))),
            "takes_photos": not (sources.features or sources.tags),
            "fingerprint": examples.fingerprint(*chat.get("train", [])),
            "fingerprints": bases,
            "inputs": corpus.fingerprint(bases, examples.edges.tolist(), splits.get("val")),
            "trained_albums": sorted({story.album_id for story in corpus.stories["train"]}),
            "report": {split: report.get(split, {}) | chat_report.get(split, {}) for split in report | chat_report},
        }

        def write() -> None:
            records.write(records.Stories, draft, splits, examples)
            if chat:
                records.write(records.Utterances, draft, chat, utterances.example)
            dataset.write_rest(draft, parts, manifest)

        hosts.on_leader(write)
        hosts.together(stack.close)
    return hosts.together(lambda: Prepared.open(data))


def _roles(config: DataConfig, sources: Sources) -> list[str]:
    """Of the base models that were run."""
    return ["siglip", *["backbone"] * (not sources.features), *["bert"] * bool(config.bert)]


def _replacing(config: DataConfig, data: PathLike, overwrite: bool) -> contextlib.AbstractContextManager[Path]:
    folder = as_path(data, dataset.FOLDER)
    is_kept = (folder / dataset.MANIFEST).exists() and not overwrite
    if is_kept and (changed := differences(Prepared.open(data).config, config, "data")):
        raise UserError(f"{data}: holds data of another recipe ({changed}); choose another --data folder")
    return outputs.folder(folder, dataset.MANIFEST, overwrite)


def _check_sources(config: DataConfig, sources: Sources) -> None:
    for name, title in (("conceptnet", "ConceptNet"), ("image_chat", "Image-Chat")):
        if getattr(config, name) != bool(getattr(sources, name)):
            need = f"needs {title}: give" if getattr(config, name) else f"has data.{name} off, and would not use"
            raise UserError(f"this recipe {need} --{name}")
    theirs = ModelFolder.load(config.lexicon_from).recipe.data if config.lexicon_from else config
    if changed := feature_differences(theirs, config):
        raise UserError(f"lexicon_from {config.lexicon_from}: is of another recipe ({changed})")
    if sources.centre_captions and not sources.centre_photos:
        raise UserError("--centre_captions needs --centre_photos")
    for name, path in dataclasses.asdict(sources).items():
        if path and not Path(path).exists():
            raise UserError(f"--{name} {path}: no such file or folder")
