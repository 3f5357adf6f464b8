"""Readings that are no measurement, such as a bus error's 32767."""

import numpy as np
from scipy.ndimage import median_filter

from rigloop_codegen.operations import Array

WIDTH = 5  # rows of the running median, which outvotes two glitches in a row
USUAL_SHARE = 0.9
OUTSTANDING = 12.0  # times the usual departure from that median, or the usual step


def without_glitches(values: Array) -> Array:
    """values[rows, channels], with the running median in the place of each lone, outstanding departure."""
    if len(values) < 4 * WIDTH:
        return values
    medians = median_filter(values, (WIDTH, 1), mode="mirror")
    departures = np.abs(values - medians)
    steps = np.abs(np.diff(medians, axis=0))
    usual = np.quantile(departures, USUAL_SHARE, axis=0) + np.quantile(steps, 0.99, axis=0) / 3
    return np.where((departures > OUTSTANDING * usual) & (usual > 0), medians, values)
