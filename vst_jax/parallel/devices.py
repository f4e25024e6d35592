"""Runs one function on many devices, under jit or pmap, in a few fixed shapes and with no compiling twice.

A function is written for one device's share of the rows, and may sum over `AXIS`. `Devices` does the rest.
"""

from collections.abc import Callable, Sequence
from typing import Any, override

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from vst_jax.parallel.padding import bucket
from vst_jax.storage.files import cache_dir
from vst_jax.types.trees import AnyArray

AXIS = "stories"
_WHOLE = PartitionSpec()
_BY_ROW = PartitionSpec(AXIS)


def mesh(devices: Sequence[jax.Device]) -> Mesh:
    """Returns a mesh of one axis, in the order of the hosts, so that each host's rows are consecutive."""
    ordered = sorted(devices, key=lambda device: device.process_index)
    return Mesh(np.array(ordered), (AXIS,), axis_types=(AxisType.Auto,))


class Devices:
    """A mesh of devices that share a batch's rows between them under jit.

    With `shard_state`, each device keeps only a slice of the training state.
    """

    def __init__(self, grid: Mesh, shard_state: bool = False) -> None:
        self.mesh = grid
        self.count = grid.size
        self._shard_state = shard_state

    def sharding(self, shape: tuple[int, ...] = ()) -> NamedSharding:
        """Returns the sharding of an array of the training state.

        With `shard_state`, an array of several axes is split along the longest one that the devices divide evenly.
        """
        divisible_axes = [axis for axis, size in enumerate(shape) if size % self.count == 0]
        if not self._shard_state or len(shape) < 2 or not divisible_axes:
            return NamedSharding(self.mesh, _WHOLE)
        split_axis = max(divisible_axes, key=lambda axis: shape[axis])
        whole_axes = [None] * split_axis
        return NamedSharding(self.mesh, PartitionSpec(*whole_axes, AXIS))

    def replicate[Tree](self, tree: Tree) -> Tree:
        """Puts a copy of each array on each device. Every host must give the same values."""
        return jax.tree.map(lambda x: _place(x, self.sharding()), tree)

    def place_state[Tree](self, tree: Tree) -> Tree:
        """Puts the training state on the devices, each array as `sharding` says."""
        return jax.tree.map(lambda x: _place(x, self.sharding(x.shape)), tree)

    def shard[Rows](self, rows: Rows) -> Rows:
        """Shards this host's rows over its devices."""
        return jax.make_array_from_process_local_data(NamedSharding(self.mesh, _BY_ROW), rows)

    def shard_map[Shared, Rows, Result](
        self, function: Callable[[Shared, Rows], Result], out: PartitionSpec = _WHOLE
    ) -> Callable[[Shared, Rows], Result]:
        """Wraps `function(shared, rows)` to run on each device inside a step. By default, all must return the same."""
        # Without `check_vma`, the gradient of a shared input stays on its device, and is summed only when asked.
        return jax.shard_map(function, mesh=self.mesh, in_specs=(_WHOLE, _BY_ROW), out_specs=out, check_vma=False)

    def compile_step[State, Shared, Rows, Metrics](
        self, step: Callable[[State, Shared, Rows], tuple[State, Metrics]]
    ) -> Callable[[State, Shared, Rows], tuple[State, Metrics]]:
        """Compiles `step(state, shared, rows)`, which returns the next state and its metrics.

        The next state takes over the memory of the last.
        """

        def keep_sharding(array: jax.Array) -> jax.Array:
            return jax.lax.with_sharding_constraint(array, self.sharding(array.shape))

        def placed(state: State, shared: Shared, rows: Rows) -> tuple[State, Metrics]:
            state, metrics = step(state, shared, rows)
            return jax.tree.map(keep_sharding, state), metrics

        return jax.jit(placed, donate_argnums=0)

    def compile_sum[Shared, Rows, Result](
        self, function: Callable[[Shared, Rows], Result]
    ) -> Callable[[Shared, Rows], Result]:
        """Compiles `function(shared, rows)`, which returns the same on all devices, such as a sum over them."""
        return jax.jit(self.shard_map(function))

    def compile_rows[Shared, Rows, Result](
        self, function: Callable[[Shared, Rows], Result]
    ) -> Callable[[Shared, Rows], Result]:
        """Compiles `function(shared, rows)`, which returns a row for each row. No device waits for another's loops."""
        return jax.jit(self.shard_map(function, _BY_ROW))

    def map_rows[Shared, Rows, Result](
        self, compiled: Callable[[Shared, Rows], Result], shared: Shared, batch: Rows, sizes: Sequence[int]
    ) -> Result:
        """Runs a compiled row-wise function on any number of rows, in chunks of a few fixed sizes.

        Args:
            compiled: A function that `compile_rows` returned.
            shared: Its first argument, which is the same for all rows.
            batch: Arrays that have the same number of rows.
            sizes: The numbers of rows that a device may get at once, in ascending order.

        Returns:
            NumPy arrays with a row for each row of `batch`.
        """
        rows = len(jax.tree.leaves(batch)[0])
        chunk_sizes = [size * self.count for size in sizes]
        results = []
        start = 0
        while start < rows:
            size = _chunk_size(rows - start, chunk_sizes)
            # The last row fills the chunk, since unlike zeros it is always valid input.
            places = np.minimum(start + np.arange(size), rows - 1)
            results.append(compiled(shared, self.shard(_take_rows(batch, places))))
            start += size

        def join(*parts: jax.Array) -> np.ndarray:
            if len(parts) == 1:  # Joining would only copy it, and a batch's maps are a megabyte a story.
                return self._rows_on_host(parts[0])[:rows]
            return np.concatenate([self._rows_on_host(part) for part in parts])[:rows]

        return jax.tree.map(join, *results)

    def _rows_on_host(self, result: jax.Array) -> np.ndarray:
        return np.asarray(result)


def _chunk_size(rows_left: int, sizes: Sequence[int]) -> int:
    """Chooses how many rows to run next, padding included."""
    size = bucket(rows_left, sizes)
    is_mostly_padding = size > 2 * rows_left
    if is_mostly_padding and jax.default_backend() == "cpu":  # There, padding costs as much as real rows do.
        return max((smaller for smaller in sizes if smaller < size), default=size)
    return size


def _take_rows[Rows](batch: Rows, places: np.ndarray) -> Rows:
    return jax.tree.map(lambda array: array[places], batch)


class PmapDevices(Devices):
    """A set of devices that share a batch's rows between them under pmap.

    A host's arrays lie on its own devices, and rows have an axis for the device.
    """

    def __init__(self, devices: Sequence[jax.Device]) -> None:
        self._devices = list(mesh(devices).devices)
        host_devices = [device for device in devices if device.process_index == jax.process_index()]
        super().__init__(mesh(host_devices))
        self.count = len(devices)

    @override
    def shard[Rows](self, rows: Rows) -> Rows:
        by_device = jax.tree.map(lambda x: x.reshape(self.mesh.size, -1, *x.shape[1:]), rows)
        return super().shard(by_device)

    @override
    def shard_map[Shared, Rows, Result](
        self, function: Callable[[Shared, Rows], Result], out: PartitionSpec = _WHOLE
    ) -> Callable[[Shared, Rows], Result]:
        return function  # Under pmap, the whole step runs on each device already.

    def _pmap[**Arguments, Result](
        self, function: Callable[Arguments, Result], **axes: Any
    ) -> Callable[Arguments, Result]:
        return jax.pmap(function, AXIS, devices=self._devices, **axes)

    @override
    def compile_step[State, Shared, Rows, Metrics](
        self, step: Callable[[State, Shared, Rows], tuple[State, Metrics]]
    ) -> Callable[[State, Shared, Rows], tuple[State, Metrics]]:
        return self._pmap(step, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)

    @override
    def compile_sum[Shared, Rows, Result](
        self, function: Callable[[Shared, Rows], Result]
    ) -> Callable[[Shared, Rows], Result]:
        return self._pmap(function, in_axes=(None, 0), out_axes=None)

    @override
    def compile_rows[Shared, Rows, Result](
        self, function: Callable[[Shared, Rows], Result]
    ) -> Callable[[Shared, Rows], Result]:
        return self._pmap(function, in_axes=(None, 0))

    @override
    def _rows_on_host(self, result: jax.Array) -> np.ndarray:
        return np.concatenate(np.asarray(result))


def _in_mode(devices: Sequence[jax.Device], mode: str, shard_state: bool = False) -> Devices:
    return PmapDevices(devices) if mode == "pmap" else Devices(mesh(devices), shard_state)


def all_devices(mode: str, shard_state: bool = False) -> Devices:
    """Returns the devices of every host, to train on."""
    return _in_mode(jax.devices(), mode, shard_state)


def local_devices(mode: str) -> Devices:
    """Returns this host's devices, for work on which hosts need not agree."""
    return _in_mode(jax.local_devices(), mode)


def one_device() -> Devices:
    """Returns this host's first device."""
    return _in_mode(jax.local_devices()[:1], "jit")


def _place(array: AnyArray, sharding: NamedSharding) -> jax.Array:
    if sharding.is_fully_addressable:
        return jax.device_put(array, sharding)
    # `device_put` would first send every host's copy to every other, to compare them.
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def fetch[Tree](tree: Tree) -> Tree:
    """Copies each array into this host's memory. If the state is sharded, every host must call this."""

    def whole(array: jax.Array) -> np.ndarray:
        if array.is_fully_addressable or array.is_fully_replicated:
            return np.array(array)
        return np.array(multihost_utils.process_allgather(array, tiled=True))

    return jax.tree.map(whole, tree)


def cache_compilations() -> None:
    """Keeps compiled programs on disk, unless the user has chosen a place for them already."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def for_backend[Sizes](on_cpu: Sizes, on_accelerator: Sizes) -> Sizes:
    """Chooses batch sizes: large ones fall out of a CPU's cache, and small ones leave an accelerator idle."""
    return on_cpu if jax.default_backend() == "cpu" else on_accelerator
