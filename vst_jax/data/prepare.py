"""`vst prepare`, which turns VIST's files or a user's own stories into a dataset that is ready for training."""

import contextlib
import dataclasses
from pathlib import Path

from vst_jax.backbones import hub, weights
from vst_jax.config import DataConfig
from vst_jax.config.data import feature_differences
from vst_jax.config.settings import Marker, differences, portable, rename_models, with_absolute_paths
from vst_jax.data import dataset, image_chat, records
from vst_jax.data.corpus import Corpus, Sources
from vst_jax.data.dataset import Prepared
from vst_jax.data.embedders import BertEmbedder
from vst_jax.data.examples import ExampleMaker
from vst_jax.data.traits import learn_traits
from vst_jax.data.vist import VistStory
from vst_jax.errors import UserError
from vst_jax.formats.model_folder import ModelFolder
from vst_jax.parallel import hosts
from vst_jax.parallel.devices import local_devices
from vst_jax.storage import outputs
from vst_jax.storage.files import PathLike, as_path


def prepare(
    config: DataConfig, sources: Sources, data: PathLike, mode: str = "jit", overwrite: bool = False
) -> Prepared:
    """Writes `data/prepared`, and opens it. The vocabulary and all statistics come from the training split alone.

    Every host of a cluster calls this, and embeds its share of the photos and captions.

    Args:
        config: The recipe's data settings.
        sources: The files to read.
        data: The folder, or `gs://` path, to write to.
        mode: "jit" or "pmap".
        overwrite: Also replace files that vst_jax did not write.
    """
    config = with_absolute_paths(config)
    hosts.together(lambda: _check_sources(config, sources))
    with contextlib.ExitStack() as stack:
        draft = hosts.on_leader(lambda: stack.enter_context(_new_folder(config, data, overwrite)))
        devices = local_devices(mode)
        corpus = hosts.together(lambda: Corpus(sources, config, devices))
        chat_folder = sources.image_chat
        utterances, chat_report = hosts.together(lambda: image_chat.read(chat_folder) if chat_folder else ({}, {}))
        stories, report = _usable_stories(corpus)

        training_utterances = utterances.get("train", [])
        maker = ExampleMaker(corpus, stories["train"], (utterance.text for utterance in training_utterances))
        parts = {"lexicon": maker.lexicon.to_part()}
        if occasions := maker.learn_occasions():
            parts["occasions"] = occasions.to_part()
        if utterances:
            bert = BertEmbedder(config.bert, config.dtype, devices) if config.bert else None
            passages = [passage for story in stories["train"] for passage in maker.passages(story)] if bert else []
            parts["traits"] = learn_traits(training_utterances, passages, bert).to_part()

        bases = _base_fingerprints(config, sources)
        manifest = {
            "config": dataclasses.asdict(portable(rename_models(config, hub.pinned, Marker.BASE_MODEL))),
            "takes_photos": not (sources.features or sources.tags),
            "fingerprint": maker.fingerprint(*training_utterances),
            "fingerprints": bases,
            "inputs": corpus.fingerprint(bases, maker.edges.tolist(), stories.get("val")),
            "trained_albums": sorted({story.album_id for story in corpus.stories["train"]}),
            "report": {split: report.get(split, {}) | chat_report.get(split, {}) for split in report | chat_report},
        }

        def write() -> None:
            assert draft, "only the leader writes"
            records.write(records.Stories, draft, stories, lambda story: records.record_of(maker.example(story)))
            if utterances:
                records.write(records.Utterances, draft, utterances, dataclasses.asdict)
            dataset.write_parts_and_manifest(draft, parts, manifest)

        hosts.on_leader(write)
        hosts.together(stack.close)
    return hosts.together(lambda: Prepared.open(data))


def _usable_stories(corpus: Corpus) -> tuple[dict[str, list[VistStory]], dict[str, dict[str, int]]]:
    """Returns each split's stories that have all their photos, and each split's counts."""
    stories = {}
    report = {}
    for split in corpus.stories:
        stories[split], report[split] = corpus.usable(split)
    if not stories["train"]:
        sources = corpus.sources
        remedy = "; give their files with --photos, or their captions in dii/" if sources.vist else ""
        raise UserError(
            f"{sources.vist or sources.stories}: no training story has all its photos "
            f"({report['train']['photos_missing']} are missing){remedy}"
        )
    return stories, report


def _base_fingerprints(config: DataConfig, sources: Sources) -> dict[str, str]:
    """Returns the fingerprint of each base model that was run, by its role."""
    names = {"siglip": config.siglip, "backbone": "" if sources.features else config.backbone, "bert": config.bert}
    return {role: weights.fingerprint(name) for role, name in names.items() if name}


def _new_folder(config: DataConfig, data: PathLike, overwrite: bool) -> contextlib.AbstractContextManager[Path]:
    folder = as_path(data, dataset.FOLDER)
    if (folder / dataset.MANIFEST).exists() and not overwrite:
        changes = differences(Prepared.open(data).config, config, "data")
        if changes:
            raise UserError(f"{data}: holds data of another recipe ({changes}); choose another --data folder")
    return outputs.folder(folder, dataset.MANIFEST, overwrite)


def _check_sources(config: DataConfig, sources: Sources) -> None:
    for name, title in (("conceptnet", "ConceptNet"), ("image_chat", "Image-Chat"), ("written", "its corpus")):
        if getattr(config, name) and not getattr(sources, name):
            raise UserError(f"this recipe needs {title}: give --{name}")
        if getattr(sources, name) and not getattr(config, name):
            raise UserError(f"this recipe has data.{name} off, and would not use --{name}")
    if sources.written and not sources.vist:
        raise UserError("--written needs --vist, which has the captions of its photos")
    if config.lexicon_from:
        changes = feature_differences(ModelFolder.load(config.lexicon_from).recipe.data, config)
        if changes:
            raise UserError(f"lexicon_from {config.lexicon_from}: is of another recipe ({changes})")
    if sources.centre_captions and not sources.centre_photos:
        raise UserError("--centre_captions needs --centre_photos")
    for name, path in dataclasses.asdict(sources).items():
        if path and not Path(path).exists():
            raise UserError(f"--{name} {path}: no such file or folder")
