"""A sensor's noise, from its readings alone."""

import numpy as np

from rigloop_codegen.operations import Array


def noise_of(readings: Array) -> Array:
    """From fourth differences, whose variance is 70 times that of white noise."""
    differences = np.abs(np.diff(readings, 4, axis=0))
    typical = np.minimum(differences, 4 * np.quantile(differences, 0.7, axis=0))
    return np.asarray(np.sqrt(np.mean(typical**2, axis=0) / 70))
