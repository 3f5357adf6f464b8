"""Windows of past samples, and their products without ever storing the windows."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rigloop_codegen import work
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array

CHUNK_VALUES = 2**16
MAX_COLUMNS = 8192


def windows(values: Array, taps: int) -> Array:
    """[rows, taps * channels] as `ops.delay` gives them: newest first, and filled with the first row."""
    padded = np.concatenate([np.repeat(values[:1], taps - 1, axis=0), values])
    return sliding_window_view(padded, taps, axis=0)[:, :, ::-1].transpose(0, 2, 1).reshape(len(values), -1)


def lagged_products(arrays: Sequence[Array], taps: int) -> tuple[Array, Array, int]:
    """The covariance and the mean of the windows that lie wholly inside an array, and their number.

    A block of the products differs from its upper left neighbour only by one row at each end. So the work
    is rows * taps, where multiplying the windows out would take rows * taps^2.
    """
    channels = arrays[0].shape[1]
    arrays = [array for array in arrays if len(array) >= taps]
    if not arrays:
        raise UserError(f"The model needs {taps} rows of history, and no recording is that long. Shorten it.")
    if taps * channels > MAX_COLUMNS:
        raise UserError(f"{taps} rows of {channels} channels pass the limit of {MAX_COLUMNS}. Shorten it.")
    products, sums = np.zeros((taps, channels, taps, channels)), np.zeros((taps, channels))
    work.spend(work.PRICES.value * sum(map(len, arrays)) * taps * channels)
    step = max(CHUNK_VALUES // channels, taps)
    for array in arrays:
        for first in range(taps - 1, len(array), step):
            now = array[first : first + step]
            for lag in range(taps):
                products[0, :, lag] += now.T @ array[first - lag : first - lag + len(now)]
            sums[0] += np.ones(len(now)) @ now
    entering = np.array([array[: taps - 1][::-1] for array in arrays])
    leaving = np.array([array[::-1][: taps - 1] for array in arrays])
    change = np.tensordot(entering, entering, (0, 0)) - np.tensordot(leaving, leaving, (0, 0))
    products[:, :, 0] = products[0].transpose(1, 2, 0).copy()
    for lag in range(1, taps):
        products[lag, :, 1:] = products[lag - 1, :, :-1] + change[lag - 1]
    sums[1:] = sums[0] + np.cumsum((entering - leaving).sum(axis=0), axis=0)
    count = sum(len(array) - taps + 1 for array in arrays)
    mean = sums.ravel() / count
    return products.reshape(len(mean), -1) / count - np.outer(mean, mean), mean, count


def columns(lags: Sequence[int] | range, channels: range, width: int) -> Array:
    """Where these lags of these channels lie in a window of rows `width` wide."""
    return np.ravel(np.array(lags, dtype=int)[:, None] * width + np.array(channels, dtype=int))


def regress(covariance: Array, features: Array, targets: Array, ridge: float | Array = 0.0) -> Array:
    """The least-squares coefficients[targets, features]."""
    work.spend(2 * work.PRICES.product * len(features) ** 3)
    matrix = covariance[np.ix_(features, features)]
    matrix[np.diag_indices(len(matrix))] += ridge + 1e-13
    return np.linalg.solve(matrix, covariance[np.ix_(features, targets)]).T


def whitening(tables: Sequence[Array], floor: float = 1e-3) -> Array:
    """The matrix to uncorrelated components, strongest first. `floor` keeps weak ones from being blown up."""
    values, vectors = np.linalg.eigh(sum(rows.T @ rows for rows in tables) / sum(map(len, tables)))
    return np.asarray((vectors / np.sqrt(np.maximum(values, 0) + floor * values[-1] + 1e-30)).T[::-1])
