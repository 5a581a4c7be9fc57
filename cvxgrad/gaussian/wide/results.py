"""The `params` and `multipliers` of a wide fit, whose dense matrices are made when asked for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cvxgrad.gaussian.linalg import inverse, scaled
from cvxgrad.gaussian.wide.sample import Correlations
from cvxgrad.util.aliases import Array
from cvxgrad.util.frozen import field_values, freeze, freeze_fields


@dataclass(frozen=True, eq=False, repr=False)
class _OneMatrix(Mapping[str, Array]):
    """A mapping from `key` to the matrix that a subclass makes."""

    key: str

    def __post_init__(self) -> None:
        freeze_fields(self)

    def _make(self) -> Array:
        raise NotImplementedError

    @cached_property
    def _matrix(self) -> Array:
        return freeze(self._make())

    def __getitem__(self, key: str) -> Array:
        if key != self.key:
            raise KeyError(key)
        return self._matrix

    def __contains__(self, key: object) -> bool:
        return key == self.key

    def __iter__(self) -> Iterator[str]:
        return iter([self.key])

    def __len__(self) -> int:
        return 1

    def __repr__(self) -> str:
        return f"{{{self.key!r}: <a matrix, made when asked for>}}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(field_values(self).values())


@dataclass(frozen=True, eq=False, repr=False)
class Expanded(_OneMatrix):
    """A CSR array, as a dense one."""

    sparse: Any

    def _make(self) -> Array:
        return self.sparse.toarray()


@dataclass(frozen=True, eq=False, repr=False)
class Excess(_OneMatrix):
    """W − S in the units of `deviations`, from K on the correlation scale.

    `sample` and `is_root` are S, as in `Correlations`. A root must be one that S alone determines,
    such as its principal components, so that it tells nothing of the rows.
    """

    precision: Any
    sample: Array
    is_root: bool
    deviations: Array

    def _make(self) -> Array:
        excess = inverse(self.precision.toarray())
        assert excess is not None
        excess -= Correlations(self.sample, self.is_root).dense()
        return scaled(excess, self.deviations)
