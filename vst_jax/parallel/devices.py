"""Running one function on many devices, under jit or pmap, in a few fixed shapes and with no compiling twice.

A function is written for one device's share of the rows, and may sum over `AXIS`. `Devices` does the rest.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from vst_jax.parallel.padding import bucket
from vst_jax.storage.files import cache_dir
from vst_jax.types.trees import PyTree

Batch = dict[str, Any]  # Arrays, or lists, with one row a story.
AXIS = "stories"
_WHOLE, _BY_ROW = PartitionSpec(), PartitionSpec(AXIS)


def mesh(devices: Sequence[Any]) -> Mesh:
    """In the order of the hosts, so that each host's rows are consecutive."""
    ordered = sorted(devices, key=lambda device: device.process_index)
    return Mesh(np.array(ordered), (AXIS,), axis_types=(AxisType.Auto,))


class Devices:
    """Data parallelism under jit. With `shard_state`, each device keeps only a slice of the training state."""

    def __init__(self, grid: Any, shard_state: bool = False) -> None:
        self.mesh, self.count, self._shard_state = grid, grid.size, shard_state

    def sharding(self, shape: tuple[int, ...] = ()) -> NamedSharding:
        """Of an array of the training state: split along its longest axis that divides, if it is split at all."""
        axes = [axis for axis, size in enumerate(shape) if size % self.count == 0]
        if not (self._shard_state and axes and len(shape) > 1):
            return NamedSharding(self.mesh, _WHOLE)
        return NamedSharding(self.mesh, PartitionSpec(*[None] * max(axes, key=shape.__getitem__), AXIS))

    def replicate(self, tree: PyTree) -> PyTree:
        """A copy on each device. Every host gives the same values."""
        return jax.tree.map(lambda x: _place(x, self.sharding()), tree)

    def place_state(self, tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: _place(x, self.sharding(x.shape)), tree)

    def shard(self, rows: PyTree) -> PyTree:
        """This host's rows, over its devices."""
        return jax.make_array_from_process_local_data(NamedSharding(self.mesh, _BY_ROW), rows)

    def across(
        self, function: Callable[[PyTree, PyTree], PyTree], out: PartitionSpec = _WHOLE
    ) -> Callable[..., PyTree]:
        """Inside a step: runs `function(shared, rows)` on each device. Its result must be the same on all."""
        return jax.shard_map(function, mesh=self.mesh, in_specs=(_WHOLE, _BY_ROW), out_specs=out, check_vma=False)

    def compile_step(self, step: Callable[[PyTree, PyTree, PyTree], tuple[PyTree, PyTree]]) -> Any:
        """`step(state, shared, rows)` returns the next state, in the memory of the last, and figures."""

        def placed(state: PyTree, shared: PyTree, rows: PyTree) -> tuple[PyTree, PyTree]:
            state, figures = step(state, shared, rows)
            return jax.tree.map(lambda x: jax.lax.with_sharding_constraint(x, self.sharding(x.shape)), state), figures

        return jax.jit(placed, donate_argnums=0)

    def compile_sum(self, function: Callable[[PyTree, PyTree], PyTree]) -> Any:
        """`function(shared, rows)` returns what is the same on all devices, such as a sum over them."""
        return jax.jit(self.across(function))

    def compile_rows(self, function: Callable[[PyTree, PyTree], PyTree]) -> Any:
        """`function(shared, rows)` returns a row for each row. Devices do not wait for each other's loops."""
        return jax.jit(self.across(function, _BY_ROW))

    def map_rows(self, compiled: Callable[..., PyTree], shared: PyTree, batch: PyTree, sizes: Sequence[int]) -> PyTree:
        """Runs what `compile_rows` gave on any number of rows, with only the given numbers of rows a device."""
        rows, sizes = len(jax.tree.leaves(batch)[0]), [size * self.count for size in sizes]
        results, start = [], 0
        while start < rows:
            size = bucket(rows - start, sizes)
            if size > 2 * (rows - start) and jax.default_backend() == "cpu":  # There, padding costs as much as rows.
                size = max((less for less in sizes if less < size), default=size)
            # The last row fills the batch, since unlike zeros it is always valid input.
            taken, start = np.minimum(start + np.arange(size), rows - 1), start + size
            results.append(compiled(shared, self.shard(jax.tree.map(lambda x, taken=taken: x[taken], batch))))
        if len(results) == 1:  # Joining would only copy it, and a batch's maps are a megabyte a story.
            return jax.tree.map(lambda part: self._rows(part)[:rows], results[0])
        return jax.tree.map(lambda *parts: np.concatenate([self._rows(part) for part in parts])[:rows], *results)

    def _rows(self, result: jax.Array) -> np.ndarray:
        return np.asarray(result)


class PmapDevices(Devices):
    """The same under pmap, where a host's arrays lie on its own devices and rows have an axis for the device."""

    def __init__(self, devices: Sequence[Any]) -> None:
        self._devices = list(mesh(devices).devices)
        super().__init__(mesh([device for device in devices if device.process_index == jax.process_index()]))
        self.count = len(devices)

    def shard(self, rows: PyTree) -> PyTree:
        return super().shard(jax.tree.map(lambda x: x.reshape(self.mesh.size, -1, *x.shape[1:]), rows))

    def across(
        self, function: Callable[[PyTree, PyTree], PyTree], out: PartitionSpec = _WHOLE
    ) -> Callable[..., PyTree]:
        return function

    def _pmap(self, function: Callable[..., PyTree], **axes: Any) -> Any:
        return jax.pmap(function, AXIS, devices=self._devices, **axes)

    def compile_step(self, step: Callable[[PyTree, PyTree, PyTree], tuple[PyTree, PyTree]]) -> Any:
        return self._pmap(step, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)

    def compile_sum(self, function: Callable[[PyTree, PyTree], PyTree]) -> Any:
        return self._pmap(function, in_axes=(None, 0), out_axes=None)

    def compile_rows(self, function: Callable[[PyTree, PyTree], PyTree]) -> Any:
        return self._pmap(function, in_axes=(None, 0))

    def _rows(self, result: jax.Array) -> np.ndarray:
        return np.concatenate(np.asarray(result))


def _devices(devices: Sequence[Any], mode: str, shard_state: bool = False) -> Devices:
    return PmapDevices(devices) if mode == "pmap" else Devices(mesh(devices), shard_state)


def all_devices(mode: str, shard_state: bool = False) -> Devices:
    """Those of every host, to train on."""
    return _devices(jax.devices(), mode, shard_state)


def local_devices(mode: str) -> Devices:
    """This host's, for work on which hosts need not agree."""
    return _devices(jax.local_devices(), mode)


def one_device() -> Devices:
    return _devices(jax.local_devices()[:1], "jit")


def _place(array: Any, sharding: NamedSharding) -> jax.Array:
    if sharding.is_fully_addressable:
        return jax.device_put(array, sharding)
    # `device_put` would first send every host's copy to every other, to compare them.
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def fetch(tree: PyTree) -> PyTree:
    """A copy of each array in this host's memory. If the state is sharded, every host must call this."""

    def whole(array: jax.Array) -> np.ndarray:
        here = array.is_fully_addressable or array.is_fully_replicated
        return np.array(array if here else multihost_utils.process_allgather(array, tiled=True))

    return jax.tree.map(whole, tree)


def cache_compilations() -> None:
    """Keeps compiled programs on disk, unless the user has chosen a place for them already."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def for_backend(on_cpu: Sequence[Any], on_accelerator: Sequence[Any]) -> Sequence[Any]:
    """Batch sizes for this machine: large ones fall out of a CPU's cache, and small ones leave an accelerator idle."""
    return on_cpu if jax.default_backend() == "cpu" else on_accelerator
