"""What a model with AR(1) errors adds."""

from __future__ import annotations

import pandas as pd

from gamlab.data.series import WHITENED
from gamlab.errors import GamlabError
from gamlab.inference.statistics import rho_interval
from gamlab.results.base import BaseResults
from gamlab.results.labels import labelled


class SerialResults(BaseResults):
    """The correlation of the errors, and the residuals without it."""

    @property
    def rho(self) -> float:
        """The correlation of AR(1) errors one step apart. It is zero for independent rows."""
        return serial.rho if (serial := self.fitted.fit.serial) else 0.0

    def rho_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The limits of an estimated `rho` at confidence ``1 - alpha``, from the profile of the criterion."""
        if not (limits := rho_interval(self.fitted, alpha)):
            raise GamlabError('rho was not estimated, so it has no interval. Fit with rho="estimate".')
        return limits

    @property
    def resid_whitened(self) -> pd.Series:
        """The deviance residuals with their AR(1) correlation taken out: bam's ``std.rsd``."""
        if not self.fitted.fit.serial:
            return self.resid_deviance.rename("resid_whitened")
        return self.fitted.rows("resid_whitened").by_row(
            lambda frame, _: labelled(frame.values[WHITENED][None], frame.index, "resid_whitened")
        )
