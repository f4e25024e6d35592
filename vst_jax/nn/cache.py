"""A Transformer decoder's cache of keys and values, which beam search reorders without moving them."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Int

from vst_jax.nn.layers import KeysValues


class Cache(struct.PyTreeNode):
    """The decoder's keys and values so far. A group of rows, such as a story's beams, keeps them in one pool.

    Each row sees only the entries of its own history, so a beam takes over another's by copying that row of `visible`,
    and the keys and values never move.
    """

    layers: list[KeysValues]  # A row's token is entry `prompt_length + position * group + row` of its group.
    visible: Bool[Array, "groups group entries"]
    prompt_length: int = struct.field(pytree_node=False, default=0)  # This many entries come before any row's own.

    @classmethod
    def after(cls, prompt: list[KeysValues], group: int) -> "Cache":
        """Returns a cache with no room yet, in which each group of rows sees its prompt's keys and values."""
        groups, _, _, length = prompt[0][0].shape
        return cls(prompt, jnp.ones((groups, group, length), bool), prompt_length=length)

    def grown(self, length: int) -> "Cache":
        """Returns the cache with room for `length` tokens in each row."""
        _, group, entries = self.visible.shape
        new_entries = self.prompt_length + length * group - entries

        def extended(array: Array, axis: int) -> Array:
            padding = [(0, 0)] * array.ndim
            padding[axis] = (0, new_entries)
            return jnp.pad(array, padding)

        layers = [(extended(keys, axis=3), extended(values, axis=2)) for keys, values in self.layers]
        return self.replace(layers=layers, visible=extended(self.visible, axis=2))

    def __getitem__(self, rows: Int[Array, " rows"]) -> "Cache":
        """Lets each row go on from the history of the named row, which must be in its group.

        If the cache holds several sets of as many rows, as it does under guidance, every set is reordered alike.
        """
        entries = self.visible.shape[-1]
        by_set = self.visible.reshape(-1, len(rows), entries)
        return self.replace(visible=by_set[:, rows].reshape(self.visible.shape))

    def first_entry(self, position: Array | int) -> Array | int:
        """Returns the entry that the first row of each group writes at `position`."""
        return self.prompt_length + position * self.visible.shape[1]

    def visible_at(self, position: Array | int) -> Bool[Array, "groups group entries"]:
        """Returns `visible` with each row's own entry at `position` added."""
        _, group, entries = self.visible.shape
        own_entries = self.first_entry(position) + jnp.arange(group)
        return self.visible | (jnp.arange(entries) == own_entries[:, None])


def written(cached: KeysValues, new: KeysValues, entry: Array | int) -> KeysValues:
    """Returns one layer's keys and values, with the new ones written in from `entry` on."""
    cached_keys, cached_values = cached
    keys, values = new
    return (
        jax.lax.dynamic_update_slice_in_dim(cached_keys, keys.astype(cached_keys.dtype), entry, axis=3),
        jax.lax.dynamic_update_slice_in_dim(cached_values, values.astype(cached_values.dtype), entry, axis=2),
    )
