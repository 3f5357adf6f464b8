"""How well a model follows measured outputs. Arrays are [rows, channels], and scores one an output."""

from collections.abc import Sequence

import numpy as np

from rigloop.models.spectra import power_spectra
from rigloop.system import System
from rigloop_codegen.operations import Array

INTERVAL_LEVELS = (0.5, 0.68, 0.8, 0.9, 0.95, 0.99)
CORRELATION_LAGS = 50
SECTIONS = {  # of a comparison, with their titles
    "free_run": "free run",
    "one_step": "one step ahead",
    "sensitivity": "sensitivity to each input, in a free run",
    "coverage": "share of the free run inside the interval of each level",
}


def error_scores(measured: Array, predicted: Array) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        errors = predicted - measured
        mse = np.mean(errors**2, axis=0)
        share = mse / measured.var(axis=0)
        return {
            "mse": mse,
            "mae": np.mean(np.abs(errors), axis=0),
            "rmse": np.sqrt(mse),
            "r2": 1 - share,
            "fit_percent": 100 * (1 - np.sqrt(share)),
        }


def by_output(names: Sequence[str], scores: dict[str, Array]) -> dict[str, dict[str, float]]:
    return {
        name: {score: float(values[i]) for score, values in scores.items()} for i, name in enumerate(names)
    }


def interval_widths(errors: Array) -> dict[str, list[float]]:
    """For each level, the half-width that held this share of held-out errors (split conformal)."""
    sizes = np.sort(np.abs(errors), axis=0)
    return {
        str(level): sizes[min(int(level * (len(sizes) + 1)), len(sizes) - 1)].tolist()
        for level in INTERVAL_LEVELS
    }


def spectral_error(measured: Array, predicted: Array, dt_s: float, band_hz: tuple[float, float]) -> Array:
    """The area between the two power spectra in the band, as a share of the measured power there."""
    (frequency_hz, truth), (_, model) = power_spectra(measured, dt_s), power_spectra(predicted, dt_s)
    inside = (frequency_hz >= band_hz[0]) & (frequency_hz <= band_hz[1])
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(model - truth)[inside].sum(axis=0) / truth[inside].sum(axis=0))


def correlations(errors: Array, others: Array) -> Array:
    """[lags, errors, others]: each error's correlation with the others, that many rows earlier."""
    with np.errstate(all="ignore"):
        a, b = (np.nan_to_num((x - x.mean(axis=0)) / x.std(axis=0)) for x in (errors, others))
    lags = range(min(CORRELATION_LAGS, len(a) - 1) + 1)
    return np.array([a[lag:].T @ b[: len(b) - lag] / len(a) for lag in lags])


def sensitivities(system: System, inputs: Array) -> Array:
    """[inputs, outputs]: how much of an output's movement in a free run follows each input's movement."""
    nudge, movement, base = 1e-3, inputs - inputs.mean(axis=0), system.simulate(inputs)
    runs = (system.simulate(inputs + nudge * movement * chosen) for chosen in np.eye(inputs.shape[1]))
    with np.errstate(all="ignore"):
        changes = np.reshape(
            [np.sqrt(np.mean((run - base) ** 2, axis=0)) for run in runs], (-1, base.shape[1])
        )
        return np.asarray(changes / nudge / base.std(axis=0))
