"""Writes and reads examples as TFDS datasets in array_record, without TensorFlow."""

import contextlib
import io
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, override

import numpy as np
from tqdm import tqdm

from vst_jax.config import WINDOW
from vst_jax.errors import training_imports
from vst_jax.types.examples import Example, Utterance
from vst_jax.types.sequences import LazySequence
from vst_jax.types.windows import Window, pad_photos

with training_imports():
    import tensorflow_datasets as tfds
    from tensorflow_datasets.proto import tf_example_pb2

_SHARD = 4096  # The number of records in a file.
_WRITTEN_TEXTS = ("note", "title", "voice")
Record = dict[str, Any]  # An example as TFDS stores it: strings, and lists and arrays that are padded to five photos.


def record_of(example: Example) -> Record:
    """Returns a story in its stored form."""
    lists = {"photo_ids": example.photo_ids, "sentences": example.tokenised, "passages": example.passages}
    arrays = vars(example.window) | {"is_caption": example.is_caption, "gold": example.gold}
    captions = list(arrays.pop("captions"))
    texts = {}
    if captions:  # Data of the written corpus has these columns, and no other data has.
        lists["captions"] = captions
        texts = {name: getattr(example, name) for name in _WRITTEN_TEXTS}
    arrays["photo_mask"] = np.ones(len(example.window), bool)
    return {
        "story_id": example.story_id,
        "album_id": example.album_id,
        **texts,
        **{name: rows + [""] * (WINDOW - len(rows)) for name, rows in lists.items()},
        **{name: pad_photos(rows) for name, rows in arrays.items()},
    }


def example_from(record: Record) -> Example:
    """Returns the story that `record_of` stored, without its padding."""
    count = int(record["photo_mask"].sum())
    columns = {name: value[:count] for name, value in record.items()}
    return Example(
        story_id=record["story_id"],
        album_id=record["album_id"],
        photo_ids=columns["photo_ids"],
        is_caption=columns["is_caption"],
        window=Window(
            columns["features"],
            columns["roles"],
            columns["tags"],
            columns["candidates"],
            columns["ties"],
            tuple(columns.get("captions", ())),
        ),
        passages=columns["passages"],
        tokenised=columns["sentences"],
        gold=columns["gold"],
        planned=np.zeros((count, 0), np.int32),
        **{name: record.get(name, "") for name in _WRITTEN_TEXTS},
    )


def utterance_from(record: Record) -> Utterance:
    """Returns a stored utterance."""
    return Utterance(**record)


class _Builder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Writes shards directly. `GeneratorBasedBuilder` would need TensorFlow once a split passes 1,000 MiB."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(
        self, folder: Path, splits: Mapping[str, Sequence[Any]], to_record: Callable[[Any], Record], like: Record
    ) -> None:
        self._splits = splits
        self._to_record = to_record
        self._like = like
        super().__init__(data_dir=folder, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        def feature(value: str | list[str] | np.ndarray) -> tfds.features.FeatureConnector:
            if isinstance(value, str):
                return tfds.features.Text()
            if isinstance(value, list):
                return tfds.features.Tensor(shape=(WINDOW,), dtype=np.str_)
            return tfds.features.Tensor(shape=value.shape, dtype=value.dtype, encoding="bytes")

        features = tfds.features.FeaturesDict({name: feature(value) for name, value in self._like.items()})
        return tfds.core.DatasetInfo(builder=self, description=self.__doc__, features=features)

    def _shard_iterators_per_split(self, dl_manager: object) -> dict[str, list[Callable[[], Iterator[object]]]]:
        def shard(items: Sequence[object], start: int) -> Callable[[], Iterator[object]]:
            return lambda: enumerate(map(self._to_record, items[start : start + _SHARD]), start)

        return {
            split: [shard(items, start) for start in range(0, len(items), _SHARD)]
            for split, items in self._splits.items()
        }


class Stories(_Builder, skip_registration=True):  # type: ignore[call-arg]
    """Stories with photo features."""


class Utterances(_Builder, skip_registration=True):  # type: ignore[call-arg]
    """Utterances with their personality traits."""


def write[Item](
    dataset: type[_Builder], folder: Path, splits: Mapping[str, Sequence[Item]], to_record: Callable[[Item], Record]
) -> None:
    """Writes the splits of `Stories` or `Utterances` below a folder. Each record is made only when it is written."""
    total = sum(map(len, splits.values()))
    # TFDS prints of downloads that do not happen, and shows no progress for shards.
    with contextlib.redirect_stdout(io.StringIO()), tqdm(desc=f"writing {dataset.name}", total=total) as progress:

        def counted(item: Item) -> Record:
            progress.update()
            return to_record(item)

        filled_splits = {split: items for split, items in splits.items() if items}
        builder = dataset(folder, filled_splits, counted, to_record(splits["train"][0]))
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    shutil.rmtree(folder / "downloads", ignore_errors=True)


class StoredSplit[Item](LazySequence[Item]):
    """One split of a stored dataset. It parses records itself, since TFDS takes several times as long."""

    def __init__(self, folder: Path, split: str, from_record: Callable[[Record], Item]) -> None:
        builder = tfds.builder_from_directory(folder / str(_Builder.VERSION))
        self._records = builder.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
        self._layout = {name: (np.dtype(spec.np_dtype), spec.shape) for name, spec in builder.info.features.items()}
        self._count = len(self._records)
        self._from_record = from_record

    def __len__(self) -> int:
        return self._count

    @override
    def item(self, index: int) -> Item:
        stored = tf_example_pb2.Example.FromString(self._records[index]).features.feature
        record: Record = {}
        for name, (dtype, shape) in self._layout.items():
            values = stored[name].bytes_list.value
            if dtype.kind in "OSU":
                record[name] = [text.decode() for text in values] if shape else values[0].decode()
            else:
                record[name] = np.frombuffer(values[0], dtype).reshape(shape)
        return self._from_record(record)
