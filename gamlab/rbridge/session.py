"""Fitting a model in R. Its variables go there evaluated, as bytes under names that are made up here."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from gamlab.arrays import Array
from gamlab.data.frame import Frame
from gamlab.errors import GamlabError
from gamlab.families.quantiles import SPREAD
from gamlab.families.survival.cox import survival_of
from gamlab.fitting.fitted import FittedModel
from gamlab.rbridge.calls import calibrated_calls, fitting_call, package_for, penalty_arguments
from gamlab.rbridge.series import starts

_INSTALL = (
    "Install R with the packages mgcv and gam: `apt install r-cran-mgcv r-cran-gam`, or "
    "`conda install -c conda-forge r-mgcv r-gam`, or see https://www.r-project.org. "
    "If Rscript is not on the PATH, set the environment variable RSCRIPT to it."
)
#: With R's own tolerances, most of a difference would be R's convergence error.
_CONTROLS = {
    "mgcv": "mgcv::gam.control(epsilon = 1e-8, mgcv.tol = 1e-10, newton = list(conv.tol = 1e-8))",
    "gam": "gam::gam.control(epsilon = 1e-10, bf.epsilon = 1e-10, maxit = 200, bf.maxit = 200)",
}
_NO_PACKAGE = 3


class RFit(NamedTuple):
    """What ``fit.R`` found, with matrices flattened by column, and what R warned of."""

    package: str
    version: str
    results: dict[str, Array]
    warnings: list[str]


class _Column(NamedTuple):
    values: Array
    levels: int = 0
    ordered: bool = False


def fit_in_r(model: FittedModel, frame: Frame, timeout: float | None) -> RFit:
    """Fit the model afresh to these rows."""
    package = package_for(model)
    wanted = os.environ.get("RSCRIPT") or "Rscript"
    if not (rscript := shutil.which(wanted)):
        raise GamlabError(f"compare_mgcv() needs R, and {wanted!r} was not found. {_INSTALL}")
    columns, code = _problem(model, frame, _CONTROLS["gam" if package == "gam" else "mgcv"])
    with TemporaryDirectory(prefix="gamlab-") as name:
        folder = Path(name)
        _write_columns(folder, columns)
        (folder / "call.R").write_text(code + "\n")
        messages = _run(os.path.abspath(rscript), package, folder, timeout)
        version, *lines = (folder / "results.txt").read_text().replace("NA", "nan").splitlines()
    results = {name: np.array(numbers, dtype=float) for name, *numbers in map(str.split, lines)}
    warnings = [
        line.removeprefix("Warning: ") for line in messages.splitlines() if line.startswith("Warning: ")
    ]
    return RFit(package, version, results, list(dict.fromkeys(warnings)))


def _problem(model: FittedModel, frame: Frame, control: str) -> tuple[dict[str, _Column], str]:
    """The columns to send, and the call that fits them."""
    family, response = model.fit.family, frame.values[model.spec.response]
    weights = frame.weights
    if follow_up := model.spec.follow_up:
        spells = survival_of(family).spells(frame)
        strata, weights = np.unique(spells.strata, return_inverse=True)[1] + 1, spells.events
        response = np.column_stack([response, strata]) if follow_up.strata else response
    elif response.ndim == 1:
        response = family.observe(frame, model.response).y + family.in_r.first_code
    columns, names = {"y": _Column(response)}, {model.spec.response: "y"}
    for name in dict.fromkeys(name for term in model.design.smooth for name in term.variables):
        names[name], variable = f"x{len(names)}", model.variables[name]
        columns[names[name]] = _Column(frame.values[name], len(variable.levels or ()), variable.ordered)
    intercepts = (term for term in model.design.parametric if not term.variables)
    with_intercept = {term.side for term in intercepts if not model.fit.aliased[term.start]}
    parts = [["0"] * (side not in with_intercept) for side in range(len(model.spec.right_sides))]
    for position, term in enumerate(model.design.parametric):
        estimable = ~model.fit.aliased[term.columns]
        if term.variables and estimable.any():
            columns[f"term{position}"] = _Column(term.rows(frame)[:, estimable])
            parts[term.side].append(f"term{position}")
    for position, offsets in enumerate(model.variables.offsets):
        if offsets and frame.offset is not None:
            columns[f"offset{position}"] = _Column(frame.offset[position])
            parts[position].append(f"offset(offset{position})")
    arguments = {"data": "data", "control": control}
    arguments |= penalty_arguments({f"term{j}": term for j, term in enumerate(model.design.parametric)})
    if weights is not None:
        columns["w"], arguments["weights"] = _Column(weights), "w"
    if model.fit.serial:
        columns["start"], arguments["AR.start"] = _Column(starts(frame)), "start == 1"
        if not family.is_least_squares:
            del arguments["control"]  # bam's discrete method cannot meet a tighter one
    if family.fits_quantiles:
        columns["spread"] = _Column(frame.values.get(SPREAD, np.ones(len(frame))))
    write = calibrated_calls if family.fits_quantiles else fitting_call
    return columns, write(_with_coded_regions(model), names, parts, **arguments)


def _with_coded_regions(model: FittedModel) -> FittedModel:
    """Factors reach R as their codes, so regions must be named by those."""
    terms = (term.with_regions(one.coded() for one in term.regions.values()) for term in model.design.smooth)
    return replace(model, design=model.design.with_smooths(terms))


def _write_columns(folder: Path, columns: dict[str, _Column]) -> None:
    lines = ["name rows width levels ordered"]
    with (folder / "columns.bin").open("wb") as file:
        for name, (values, levels, ordered) in columns.items():
            lines.append(f"{name} {len(values)} {sum(values.shape[1:])} {levels} {ordered:d}")
            values.T.astype("<f8").tofile(file)
    (folder / "columns.txt").write_text("\n".join(lines) + "\n")


def _run(rscript: str, package: str, folder: Path, timeout: float | None) -> str:
    """Run the script in the folder, and return R's messages."""
    command = [rscript, "--no-init-file", str(Path(__file__).with_name("fit.R")), package]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise GamlabError(f"R had not fitted the model after {timeout:g} seconds. Raise timeout=.") from None
    if done.returncode == _NO_PACKAGE:
        raise GamlabError(f'{rscript} lacks the package {package}. In R, run install.packages("{package}").')
    if done.returncode or not (folder / "results.txt").exists():
        raise GamlabError(f"R could not fit the model. It said:\n{done.stderr.strip()[-2000:]}")
    return done.stderr
