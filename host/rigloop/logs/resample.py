"""A log at another rate, without aliasing."""

import sys
from dataclasses import replace
from fractions import Fraction

import numpy as np

from rigloop.logs.log import Log
from rigloop.logs.options import MAX_RESAMPLED_VALUES
from rigloop_codegen.errors import UserError
from rigloop_codegen.operations import Array


def resample(log: Log, rate_hz: float) -> list[Log]:
    """Even rows at this rate, one log for each stretch between gaps. The filter shifts no phase."""
    pieces = [piece for piece in log.cut(log.gaps()) if np.ptp(piece.time_s) >= 1 / rate_hz]
    if not pieces:
        raise UserError(f"{log.source} is too short for two rows at {rate_hz:g} Hz. Raise --resample.")
    return [_resampled(piece, log.dt_s, rate_hz) for piece in pieces]


def _resampled(log: Log, dt_s: float, rate_hz: float) -> Log:
    from scipy.signal import resample_poly

    # First onto an even grid whose rate is a simple multiple of the new one, then through a polyphase filter.
    ratio = Fraction(1 / dt_s / rate_hz).limit_denominator(16) or Fraction(1)
    start_s, duration_s = log.time_s[0], log.time_s[-1] - log.time_s[0]
    held = len(log) * (1 + len(log.channels))
    rows = int(min(float(duration_s) * rate_hz, sys.float_info.max / 1e9) + 1e-6) + 1
    if (values := max(rows, int(rows * ratio)) * (1 + len(log.channels))) > max(
        MAX_RESAMPLED_VALUES, 2 * held
    ):
        raise UserError(
            f"At {rate_hz:g} Hz, {log.source} would hold {values:.3g} values; the limit is "
            f"{MAX_RESAMPLED_VALUES:,}. Lower --resample, which is in Hz."
        )
    grid_s = start_s + np.arange(int(rows * ratio) + 1) / (rate_hz * float(ratio))

    def convert(values: Array) -> Array:
        even = np.interp(grid_s, log.time_s, values)
        level = np.mean(even[np.isfinite(even)]) if np.isfinite(even).any() else 0.0
        filtered = resample_poly(even - level, ratio.denominator, ratio.numerator, padtype="edge")
        return np.asarray(filtered[:rows] + level)

    channels = {name: convert(values) for name, values in log.channels.items()}
    return replace(log, channels=channels, stamps_s=start_s + np.arange(rows) / rate_hz, lines=None)
