"""What the numbers in a mask mean."""

from dataclasses import dataclass, field

import numpy as np

IGNORED = 255  # the class number of voxels that were not labelled


@dataclass(frozen=True)
class Labels:
    """The one owner of ids, names, structures, the background and the ignore label.

    Masks hold *ids*. The network works with *class numbers*: 0 for the background, then 1, 2, …
    in the order of `names`.

    Attributes:
        names: Foreground id to name.
        structures: Where structures overlap or nest, each one's name and the ids that make it up.
            Empty if every id is a structure by itself.
        background: The id of the background in the data's masks.
        ignore: The id of voxels that were not labelled.
    """

    names: dict[int, str]
    structures: dict[str, tuple[int, ...]] = field(default_factory=dict)
    background: int = 0
    ignore: int | None = None

    @property
    def regions(self) -> dict[str, tuple[int, ...]]:
        """What scores and volumes speak of: each structure, or else each class, with its ids."""
        return self.structures or {name: (class_id,) for class_id, name in self.names.items()}

    def encode(self, ids: np.ndarray) -> np.ndarray:
        """Ids to uint8 class numbers. An id that is not a class is background."""
        highest = max(int(ids.max()), *self.names, self.ignore or 0)
        numbers = np.zeros(highest + 1, np.uint8)
        numbers[list(self.names)] = range(1, len(self.names) + 1)
        if self.ignore is not None:
            numbers[self.ignore] = IGNORED
        return _look_up(numbers, ids)

    def decode(self, numbers: np.ndarray) -> np.ndarray:
        """Class numbers to ids, in the smallest type that holds them."""
        ids = [self.background, *self.names]
        if ids == list(range(len(ids))):
            return numbers
        return _look_up(np.array(ids, np.min_scalar_type(max(ids))), numbers)


def _look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table[indices]`, a slice at a time, since NumPy first widens the indices to 64 bits."""
    if indices.ndim < 3:
        return table.take(indices)
    result = np.empty(indices.shape, table.dtype)
    for position, plane in enumerate(indices):
        result[position] = table.take(plane)
    return result
