"""What a model asks of a basis."""

from __future__ import annotations

from abc import ABC, abstractmethod

from gamlab.arrays import Array


class Basis(ABC):
    """Functions of one or several covariates, with penalties on their coefficients.

    A basis is a frozen dataclass of numbers and arrays, so that it can be saved and sent to workers.
    """

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of functions."""

    @abstractmethod
    def rows(self, x: Array) -> Array:
        """The functions at `x`, of shape (n,) for one covariate or (n, d). Returns shape (n, size)."""

    @property
    def breaks(self) -> Array | None:
        """Increasing points between which every function is a cubic, twice differentiable throughout.

        Large data is then evaluated from a table, for values from the first point to the last.
        """
        return None
