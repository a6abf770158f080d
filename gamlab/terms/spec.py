"""What the formulas ask for, before they have met any rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

from gamlab.data.follow_up import FollowUp
from gamlab.errors import FormulaError
from gamlab.saved import Saved
from gamlab.terms.smooth_term import SmoothTerm


@dataclass(frozen=True)
class PredictorSpec(Saved, tag="right side"):
    """The right side of one formula.

    Attributes
    ----------
    intercept : bool
    terms : tuple of tuple of str
        The parametric terms in R's order, each the names of the variables that it multiplies.
    smooths : tuple of SmoothTerm
        One for each call, not yet built.
    offsets : tuple of str
        The names of the variables inside ``offset()``.
    drops_intercept : bool
        Whether factors are coded as beside an `intercept`, though there is none.
    sharing : tuple of int
        If it is no predictor's own, the predictors that share its terms.
    """

    intercept: bool
    terms: tuple[tuple[str, ...], ...]
    smooths: tuple[SmoothTerm, ...]
    offsets: tuple[str, ...]
    drops_intercept: bool = False
    sharing: tuple[int, ...] = ()


@dataclass(frozen=True)
class ModelSpec(Saved, tag="formulas"):
    """A whole model.

    Attributes
    ----------
    formulas : tuple of str
        The text of each formula.
    response : str
        The name of the variable on the left side.
    predictors : tuple of PredictorSpec
    follow_up : FollowUp or None
        For a survival model, whose response is the time.
    shared_sides : tuple of PredictorSpec
        The right sides that predictors share.
    spread : PredictorSpec or None
        The second formula of quantile regression, which guides the fit but is no predictor.
    """

    formulas: tuple[str, ...]
    response: str
    predictors: tuple[PredictorSpec, ...]
    follow_up: FollowUp | None = None
    shared_sides: tuple[PredictorSpec, ...] = ()
    spread: PredictorSpec | None = None

    @property
    def response_variables(self) -> Sequence[str]:
        """The response, or all that describes the follow-up of a survival model."""
        return self.follow_up.variables if self.follow_up else (self.response,)

    @property
    def right_sides(self) -> tuple[PredictorSpec, ...]:
        return self.predictors + self.shared_sides

    @property
    def smooths(self) -> list[SmoothTerm]:
        """The smooths of all predictors."""
        return [smooth for predictor in self.right_sides for smooth in predictor.smooths]

    def beside(self, index: int) -> list[PredictorSpec]:
        """The right sides that have a predictor in common with the one at this place, itself included."""
        served = [{*side.sharing} or {place} for place, side in enumerate(self.right_sides)]
        return [side for side, own in zip(self.right_sides, served, strict=True) if own & served[index]]

    def with_smooths(self, change: Callable[[SmoothTerm], SmoothTerm]) -> "ModelSpec":
        """The model with each smooth changed."""
        sides = tuple(replace(one, smooths=tuple(map(change, one.smooths))) for one in self.right_sides)
        count = len(self.predictors)
        return replace(self, predictors=sides[:count], shared_sides=sides[count:])

    def without_intercepts(self, dropped: Sequence[bool]) -> "ModelSpec":
        """The model with no constant at all in the predictors that are marked."""
        if any(
            is_dropped and not (one.terms or one.smooths)
            for one, is_dropped in zip(self.predictors, cycle(dropped))
        ):
            raise FormulaError("Without its intercept the formula has no terms, so there is nothing to fit.")
        predictors = (
            replace(one, intercept=False, drops_intercept=True) if is_dropped else one
            for one, is_dropped in zip(self.predictors, cycle(dropped))
        )
        return replace(self, predictors=tuple(predictors))
