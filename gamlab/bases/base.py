"""What a model asks of a basis."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from gamlab.arrays import Array
from gamlab.bases.domains import Domain
from gamlab.data.sample import Sample
from gamlab.saved import Saved


class Basis(Saved, ABC):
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

    @property
    def line_origin(self) -> float | None:
        """The c for which its last two functions are 1 and ``x - c``. Large data need not tabulate those."""
        return None

    @property
    def is_indicators(self) -> bool:
        """Whether its functions mark the codes of a factor, so that large data need hold only those."""
        return False

    @property
    def domain(self) -> Domain | None:
        """Where it has values, if that is not everywhere."""
        return None

    @property
    def has_curvature(self) -> bool:
        """Whether its second derivatives mean anything. Those of values interpolated on a grid do not."""
        return True

    @property
    def r_caveat(self) -> str | None:
        """What goes wrong with it in mgcv, if anything does."""
        return None

    def r_extras(self, names: tuple[str, ...]) -> dict[str, Any]:
        """The entries of ``xt`` that R needs in another form, given R's names for the covariates."""
        return {}

    def taylor(self) -> Array:
        """If it has `breaks`, those cubics about the start of each piece, of shape (pieces, 4, size)."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class BasisOptions:
    """What a term asks of a basis, apart from its dimension.

    Attributes
    ----------
    covariates : int
        The number of covariates.
    m : tuple of int or None
        The orders given as ``m``. None stands for ``NA``.
    knots : ndarray or None
        The user's knots, of shape (n,) for one covariate or (n, d).
    xt : dict
        The entries of ``xt``.
    parameters : tuple of float
        The entries of ``m``, for a basis that does not take them as orders.
    names : tuple of str
        The names of the covariates.
    sizes : tuple of int
        The entries of ``k``, if it gives a dimension for each part of the basis.
    """

    covariates: int = 1
    m: tuple[int | None, ...] = ()
    knots: Array | None = None
    xt: dict[str, Any] = field(default_factory=dict)
    parameters: tuple[float, ...] = ()
    names: tuple[str, ...] = ("x", "y")
    sizes: tuple[int, ...] = ()

    def order(self, position: int, default: int) -> int:
        """An entry of `m`, or the default where there is none."""
        given = self.m[position] if position < len(self.m) else None
        return default if given is None else given


class PenalizedBasis(Basis):
    """A basis that a formula can name as ``bs``. Subclass it and call `register_basis` to add one.

    The term centres the basis and rescales its penalties, so a basis does neither.

    Attributes
    ----------
    multivariate : bool
        Whether it takes several covariates.
    orders : int
        The most entries of ``m`` that it reads.
    whole_orders : bool
        Whether those are whole numbers from zero up. If not, it gets them as `BasisOptions.parameters`.
    extras : tuple of str
        The entries of ``xt`` that it reads.
    cardinal : bool
        Whether its coefficients are function values, so that a tensor product leaves them alone.
    cyclic : bool
        Whether it wraps around. Two knots then give the ends of its period.
    has_domain : bool
        Whether it has a `domain`, within which the range of each covariate says nothing.
    """

    multivariate: ClassVar[bool] = False
    orders: ClassVar[int] = 0
    whole_orders: ClassVar[bool] = True
    extras: ClassVar[tuple[str, ...]] = ()
    cardinal: ClassVar[bool] = False
    cyclic: ClassVar[bool] = False
    has_domain: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def learn(cls, sample: Sample, k: int, options: BasisOptions) -> Self:
        """Build the basis of dimension `k` for the training values."""

    @abstractmethod
    def penalties(self) -> tuple[Array, ...]:
        """Positive semi-definite matrices of shape (size, size), one for each smoothing parameter."""

    @property
    @abstractmethod
    def null_dimension(self) -> int:
        """The number of directions that no penalty touches. If there are any, they include the constant."""

    @classmethod
    def default_k(cls, options: BasisOptions) -> int:
        """The dimension where the formula gives none."""
        return max(10, cls.least_k(options))

    @classmethod
    def least_k(cls, options: BasisOptions) -> int:
        """The smallest dimension that can be built."""
        return 3

    @property
    def period(self) -> tuple[float, float] | None:
        """The two values that a cyclic basis joins."""
        return None

    @property
    def is_centred(self) -> bool:
        """Whether `calibrate` leaves columns that need no constraint."""
        return False

    def calibrate(self, moments: Callable[[], tuple[Array, Array]]) -> tuple[Array | None, tuple[Array, ...]]:
        """Adapt the columns to the training rows.

        Parameters
        ----------
        moments : callable
            Returns the mean and the mean square of each column, at the cost of a pass over the rows.

        Returns
        -------
        transform : ndarray or None
            The matrix that multiplies the rows. None is the identity.
        penalties : tuple of ndarray
            The penalties on the transformed columns.
        """
        return None, self.penalties()
