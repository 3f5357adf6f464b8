"""Welch's estimate of spectra. SciPy's takes longer to import than most commands take to run."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rigloop_codegen.operations import Array

FRAMES_AT_ONCE = 256
LONGEST_FRAME = 1024  # rows, of a power spectrum


def cross_spectra(tables: Sequence[Array], size: int) -> Array:
    """[frequencies, channels, channels] of x conj(x), whose mean is the covariance."""
    taper = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    total, count = np.zeros((size // 2 + 1, tables[0].shape[1], tables[0].shape[1]), dtype=complex), 0
    for table in (table for table in tables if len(table) >= size):
        frames = sliding_window_view(table, size, axis=0)[:: max(size // 4, 1)]
        for first in range(0, len(frames), FRAMES_AT_ONCE):
            spectrum = np.fft.rfft(frames[first : first + FRAMES_AT_ONCE] * taper).transpose(2, 1, 0).copy()
            total += spectrum @ spectrum.conj().transpose(0, 2, 1)
        count += len(frames)
    return np.asarray(total / (count * (taper @ taper)))


def power_spectra(values: Array, dt_s: float) -> tuple[Array, Array]:
    """Frequencies in Hz above 0, and the one-sided power density of each of values[rows, channels]."""
    size = min(max(len(values) // 4, 2), LONGEST_FRAME)
    density = np.einsum("fcc->fc", cross_spectra([values - values.mean(axis=0)], size)).real
    return np.fft.rfftfreq(size, dt_s)[1:], 2 * dt_s * density[1:]
