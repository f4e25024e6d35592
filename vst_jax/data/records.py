"""Writes and reads examples as TFDS datasets in array_record, without TensorFlow."""

import contextlib
import io
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from vst_jax.config import WINDOW
from vst_jax.data.batches import Example
from vst_jax.errors import training_imports

with training_imports():
    import tensorflow_datasets as tfds
    from tensorflow_datasets.proto import tf_example_pb2

_SHARD = 4096  # Stories a file.


class _Builder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """`GeneratorBasedBuilder` would need TensorFlow once a split passes 1,000 MiB."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(
        self, folder: Path, splits: Mapping[str, Sequence[Any]], example: Callable[[Any], Example], like: Example
    ) -> None:
        self._splits, self._example, self._like = splits, example, like
        super().__init__(data_dir=folder, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        def feature(value: Any) -> tfds.features.FeatureConnector:
            if isinstance(value, str):
                return tfds.features.Text()
            if isinstance(value, list):
                return tfds.features.Tensor(shape=(WINDOW,), dtype=np.str_)
            return tfds.features.Tensor(shape=value.shape, dtype=value.dtype, encoding="bytes")

        features = tfds.features.FeaturesDict({name: feature(value) for name, value in self._like.items()})
        return tfds.core.DatasetInfo(builder=self, description=self.__doc__, features=features)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Iterator[Any]]]]:
        def shard(stories: Sequence[Any], start: int) -> Callable[[], Iterator[Any]]:
            return lambda: enumerate(map(self._example, stories[start : start + _SHARD]), start)

        return {
            split: [shard(stories, start) for start in range(0, len(stories), _SHARD)]
            for split, stories in self._splits.items()
        }


class Stories(_Builder, skip_registration=True):  # type: ignore[call-arg]
    """Stories with photo features."""


class Utterances(_Builder, skip_registration=True):  # type: ignore[call-arg]
    """Utterances with their personality traits."""


def write(
    kind: type[_Builder], folder: Path, splits: Mapping[str, Sequence[Any]], example: Callable[[Any], Example]
) -> None:
    total = sum(map(len, splits.values()))
    # TFDS prints of downloads that do not happen, and shows no progress for shards.
    with contextlib.redirect_stdout(io.StringIO()), tqdm(desc=f"writing {kind.name}", total=total) as bar:

        def counted(item: Any) -> Example:
            bar.update()
            return example(item)

        present = {split: items for split, items in splits.items() if items}
        builder = kind(folder, present, counted, example(splits["train"][0]))
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    shutil.rmtree(folder / "downloads", ignore_errors=True)


class Split(Sequence[Example]):
    """Reads TFDS's records itself: TFDS takes several times as long, and hands text back as bytes."""

    def __init__(self, folder: Path, split: str) -> None:
        builder = tfds.builder_from_directory(folder / str(_Builder.VERSION))
        self._records = builder.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
        self._layout = {name: (np.dtype(spec.np_dtype), spec.shape) for name, spec in builder.info.features.items()}
        self._count = len(self._records)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        stored = tf_example_pb2.Example.FromString(self._records[range(self._count)[index]]).features.feature
        example: Example = {}
        for name, (dtype, shape) in self._layout.items():
            values = stored[name].bytes_list.value
            if dtype.kind in "OSU":
                example[name] = [text.decode() for text in values] if shape else values[0].decode()
            else:
                example[name] = np.frombuffer(values[0], dtype).reshape(shape)
        return example
