"""A base for long lists whose items are made when they are asked for."""

from collections.abc import Sequence
from typing import overload


class LazySequence[Item](Sequence[Item]):
    """A sequence that takes negative indices and slices. A subclass defines `__len__` and `item`."""

    def item(self, index: int) -> Item:
        """Returns the item at an index from zero up to the length."""
        raise NotImplementedError

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        places = range(len(self))
        if isinstance(index, slice):
            return [self.item(place) for place in places[index]]
        return self.item(places[index])
