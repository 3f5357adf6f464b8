"""The frequency response with its coherence, and the causal filter that follows it best."""

import numpy as np

from rigloop.models.data import Data
from rigloop.models.families.common import default
from rigloop.models.families.linear import linear_system
from rigloop.models.lagged import MAX_COLUMNS, columns, regress
from rigloop.models.settings import Settings
from rigloop.models.spectra import cross_spectra
from rigloop.models.training import Effort
from rigloop.system import System
from rigloop_codegen.errors import UserError


def fit_tf(data: Data, settings: Settings, effort: Effort) -> System:
    """The arrays `response`[frequencies, outputs, inputs] and `coherence` hold the H1 estimate."""
    tables = [np.hstack(piece) for piece in data.scaled()]
    longest, inputs, width = max(map(len, tables)), len(data.inputs), tables[0].shape[1]
    history = default(settings.history, int(np.clip(min(data.rows // (40 * inputs), longest // 8), 1, 127)))
    if 2 * (history + 1) > longest or (history + 1) * width > MAX_COLUMNS:
        raise UserError(f"--history {history} is too long for recordings of {longest} rows. Shorten it.")
    size = 2 * (max(2 * (history + 1), min(16 * (history + 1), data.rows // (4 * inputs), longest)) // 2)
    spectra = cross_spectra(tables, size)
    u, y = slice(inputs), slice(inputs, None)
    response = spectra[:, y, u] @ np.linalg.pinv(spectra[:, u, u], 1e-10, hermitian=True)
    explained = np.einsum("foi,fio->fo", response, spectra[:, u, y]).real
    arrays = {
        "frequency_hz": np.fft.rfftfreq(size, data.dt_s or 1.0),
        "response": response * data.input_scale.gain * data.output_scale.deviation[:, None],
        "coherence": explained / np.maximum(np.einsum("foo->fo", spectra[:, y, y]).real, 1e-300),
    }
    # Wiener-Hopf: the filter nearest to the response, where each frequency counts by its input power.
    lags = np.arange(history + 1)
    covariance = np.fft.irfft(spectra, size, axis=0)[lags - lags[:, None]].transpose(0, 2, 1, 3)
    weights = regress(
        covariance.reshape(len(lags) * width, -1),
        columns(range(history + 1), range(inputs), width),
        np.arange(inputs, width),
        default(settings.penalty, 1e-6),
    )
    return linear_system(data, "tf", weights, np.zeros(len(data.outputs)), history, 0, 0, arrays)
