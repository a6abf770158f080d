"""Which kind of penalized fit a model takes."""

from gamlab.design.design import Design
from gamlab.families.base import Family
from gamlab.fitting.mixed_responses import MixedResponsesFit, has_mixed_responses
from gamlab.fitting.penalized import PenalizedFit
from gamlab.fitting.serial import SerialFit


def fitter_class(design: Design, family: Family, *, is_serial: bool) -> type[PenalizedFit]:
    if has_mixed_responses(design, family):
        return MixedResponsesFit
    return SerialFit if is_serial else PenalizedFit
