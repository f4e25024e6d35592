"""Feeds a component's examples to the devices in batches. Each host reads only its own rows of a batch."""

import contextlib
import functools
import logging
import math
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jaxtyping import Int

from vst_jax.components import BatchInfo, Component, Lengths
from vst_jax.errors import training_imports
from vst_jax.parallel.devices import Devices
from vst_jax.training.batch_order import epoch_order, in_batches
from vst_jax.training.state import TrainBatch

with training_imports():
    import grain

_SCAN = 256  # This many examples are measured at a time.
_PREFETCH = 4  # This many batches are made ahead of the step that takes them.


class Feed[Config, Item, Inputs, Constants]:
    """The batches of one split for one component."""

    def __init__(self, component: Component[Config, Item, Inputs, Constants], examples: Sequence[Item]) -> None:
        self._component = component
        self.examples = examples

    def __len__(self) -> int:
        return len(self.examples)

    def steps_per_epoch(self, batch_size: int) -> int:
        """Returns the number of batches that hold every example once."""
        return math.ceil(len(self) / batch_size)

    @functools.cached_property
    def _lengths(self) -> Int[np.ndarray, "examples 3"]:
        """Every example's lengths, so that all hosts pad a step's batch alike without asking each other."""
        lengths: list[Lengths] = []
        for start in range(0, len(self), _SCAN):
            measured = self._component.lengths(self.examples[start : start + _SCAN])
            if measured is None:
                return np.zeros((len(self), 3), int)
            lengths += measured
        limit = self._component.max_target_length
        cut = 0 if limit is None else sum(needed.target > limit for needed in lengths)
        if cut:
            logging.getLogger(__name__).warning("%d of %d examples are cut at %d tokens.", cut, len(self), limit)
        return np.array(lengths)

    @property
    def _sort_keys(self) -> Int[np.ndarray, " examples"]:
        """Numbers that order the examples by their groups, and within a group by the lengths of their targets."""
        targets, _prompts, groups = self._lengths.T
        return groups * (targets.max(initial=0) + 1) + targets

    def batch(
        self, rows: Int[np.ndarray, " size"], seed: tuple[int, ...], progress: float | None
    ) -> TrainBatch[Inputs]:
        """Returns this host's share of a batch.

        Args:
            rows: The indices of the examples on all hosts, with -1 for padding.
            seed: With an example's index, this seeds its random changes.
            progress: The share of the stage that is done, or None in validation.
        """
        filled = np.where(rows >= 0, rows, rows[0])
        share = np.split(np.arange(len(rows)), jax.process_count())[jax.process_index()]
        indices = filled[share].tolist()
        rngs = [np.random.default_rng((*seed, index)) for index in indices]
        examples = [self.examples[index] for index in indices]
        if progress is not None:
            examples = [self._component.augment(example, rng) for example, rng in zip(examples, rngs, strict=True)]
        lengths = Lengths(*self._lengths[filled].max(axis=0).tolist())
        info = BatchInfo(lengths, rngs, rows[share] >= 0, progress)
        return TrainBatch(self._component.inputs(examples, info), info.is_real)

    def training(
        self, devices: Devices, size: int, seed: int, done: int, steps: int
    ) -> contextlib.AbstractContextManager[Iterator[TrainBatch[Inputs]]]:
        """Returns the batches of a stage of `steps` steps that follow step `done`, on the devices."""
        order = functools.lru_cache(2)(functools.partial(epoch_order, self._sort_keys, size, seed))

        def make(step: int) -> TrainBatch[Inputs]:
            epoch, place = divmod(step, self.steps_per_epoch(size))
            return devices.shard(self.batch(order(epoch)[place], (seed, epoch), step / steps))

        return _prefetched(make, range(done, steps))

    def validation(
        self, devices: Devices, size: int
    ) -> contextlib.AbstractContextManager[Iterator[TrainBatch[Inputs]]]:
        """Returns batches that hold every example once, with the same noise each time, on the devices."""
        rows = in_batches(np.argsort(self._sort_keys, kind="stable"), size)
        return _prefetched(lambda place: devices.shard(self.batch(rows[place], (), None)), range(len(rows)))


def _prefetched[Batch](
    make: Callable[[int], Batch], numbers: range
) -> contextlib.AbstractContextManager[Iterator[Batch]]:
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=_PREFETCH)
    return contextlib.closing(iter(grain.MapDataset.source(numbers).map(make).to_iter_dataset(options)))
