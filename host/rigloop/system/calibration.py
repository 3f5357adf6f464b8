"""The typical inputs that a system keeps, from which fixed point takes its ranges."""

from collections.abc import Sequence

import numpy as np

from rigloop_codegen.operations import Array

MOST_ROWS = 30_000
BLOCK_ROWS = 250


def calibration_rows(inputs: Sequence[Array], outputs: Sequence[Array] = ()) -> Array:
    """All of these runs' inputs. Of long runs, every extreme with what led up to it, and an even sample."""
    rows = np.concatenate(inputs)
    if len(rows) <= MOST_ROWS:
        return rows
    signals = [rows, np.diff(rows, axis=0), *([np.concatenate(outputs)] if outputs else [])]
    extremes = np.concatenate([find(each, axis=0) for each in signals for find in (np.argmin, np.argmax)])
    blocks = np.unique(extremes // BLOCK_ROWS + np.array([[-2], [-1], [0], [1]]))
    spare = max(MOST_ROWS // BLOCK_ROWS - len(blocks), 0)
    sample = np.linspace(0, len(rows) // BLOCK_ROWS, spare).astype(int)
    return rows[np.isin(np.arange(len(rows)) // BLOCK_ROWS, [*blocks, *sample])]
