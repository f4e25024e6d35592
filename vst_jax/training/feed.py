"""From a split to a component's inputs on the devices. Each host reads only its own rows of a batch."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Int

from vst_jax.components.component import Component
from vst_jax.data import batches
from vst_jax.data.batches import Example
from vst_jax.errors import training_imports
from vst_jax.parallel.devices import Batch, Devices

with training_imports():
    import grain

_SCAN = 256  # Stories measured at a time.
_PREFETCH = 4


class Feed:
    def __init__(self, component: Component, examples: Sequence[Example]) -> None:
        self._component, self.examples = component, examples

    def __len__(self) -> int:
        return len(self.examples)

    @functools.cached_property
    def _lengths(self) -> dict[str, np.ndarray]:
        """Of every story, so that all hosts pad a step's batch alike without asking each other."""
        if not (names := self._component.lengths(batches.collate([self.examples[0]]))):
            return {}
        parts = list(map(self._component.lengths, batches.in_order(self.examples, _SCAN)))
        lengths = {name: np.concatenate([part[name] for part in parts]) for name in names}
        for name, limit in self._component.limits.items():
            if cut := (lengths[name] > limit).sum():
                logging.getLogger(__name__).warning("%d of %d examples are cut at %d tokens.", cut, len(self), limit)
        return lengths

    @property
    def _costs(self) -> np.ndarray:
        return next(iter(self._lengths.values()), np.zeros(len(self)))

    def inputs(self, rows: Int[np.ndarray, " size"], seed: tuple[int, ...], progress: float | None) -> Batch:
        """This host's share of the batch with the given stories. A row of -1 is padding, which `real` marks."""
        filled = np.where(rows >= 0, rows, rows[0])
        own, real = (np.split(x, jax.process_count())[jax.process_index()] for x in (filled, rows >= 0))
        batch = batches.collate([self.examples[index] for index in own.tolist()])
        batch |= {name: int(lengths[filled].max()) for name, lengths in self._lengths.items()}
        randoms = [np.random.default_rng((*seed, index)) for index in own.tolist()]
        if progress is not None and (noise := self._component.feature_noise):
            shape = batch["features"].shape[1:]
            draws = np.stack([random.standard_normal(shape, np.float32) for random in randoms])
            batch["features"] = (batch["features"] + noise * shape[-1] ** -0.5 * draws) / (1 + noise**2) ** 0.5
        return self._component.inputs(batch, randoms, progress) | {"real": real}

    def training(
        self, devices: Devices, size: int, seed: int, done: int, steps: int
    ) -> contextlib.AbstractContextManager[Iterator[Batch]]:
        """The batches that follow step `done`."""
        order = functools.lru_cache(2)(functools.partial(batches.epoch_order, self._costs, size, seed))

        def make(step: int) -> Batch:
            epoch, place = divmod(step, -(-len(self) // size))
            return devices.shard(self.inputs(order(epoch)[place], (seed, epoch), step / steps))

        return _prefetched(make, range(done, steps))

    def validation(self, devices: Devices, size: int) -> contextlib.AbstractContextManager[Iterator[Batch]]:
        """Every story once, with the same noise each time."""
        rows = batches.in_rows(np.argsort(self._costs, kind="stable"), size)
        return _prefetched(lambda place: devices.shard(self.inputs(rows[place], (), None)), range(len(rows)))


def _prefetched(make: Callable[[int], Batch], numbers: range) -> contextlib.AbstractContextManager[Iterator[Batch]]:
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=_PREFETCH)
    return contextlib.closing(iter(grain.MapDataset.source(numbers).map(make).to_iter_dataset(options)))
