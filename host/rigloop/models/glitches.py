"""Readings that are no measurement, such as a bus error's 32767."""

import numpy as np
from scipy.ndimage import median_filter

from rigloop_codegen.operations import Array

WIDTH = 5  # rows of the running median, which outvotes two glitches in a row
USUAL_SHARE = 0.9
WILD = 1.0  # spans of a channel, for a log whose plant may answer a pulse within a row
OUTSTANDING = 12.0  # times the usual departure from that median, or the usual step


def without_glitches(values: Array, least_spans: float = 0.0) -> Array:
    """values[rows, channels], with the running median in the place of each lone, outstanding departure.

    A departure of less than `least_spans` of the medians' range is kept.
    """
    if len(values) < 4 * WIDTH:
        return values
    medians = median_filter(values, (WIDTH, 1), mode="mirror")
    departures = np.abs(values - medians)
    steps = np.abs(np.diff(medians, axis=0))
    usual = np.quantile(departures, USUAL_SHARE, axis=0) + np.quantile(steps, 0.99, axis=0) / 3
    least = np.maximum(OUTSTANDING * usual, least_spans * np.ptp(medians, axis=0))
    return np.where((departures > least) & (usual > 0), medians, values)
