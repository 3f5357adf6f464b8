"""A local model of a log, and its errors on rows that it has not seen."""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.models.armax.regression import Record
from rigloop.models.armax.search import Hints, identify
from rigloop.models.data import Data
from rigloop.system.local import LocalModel
from rigloop_codegen.operations import Array

HELD_OUT_SHARE = 0.3
MOST_ROWS = 6000  # of each recording
SPARE_DELAY = 8  # rows by which a first estimate of the dead time may be too long
HORIZON_GROWTH = 2.0  # an unstable plant is predicted for as long as an error grows by e to this power
SURE_GROWTH = 5.0  # the same over the whole log, beyond which no open loop can have given it
USEFUL = 0.8  # of the squared error of a guess
DRIFT = 0.25  # of the variance, beyond which a free run of an integrating plant has lost the log


@dataclass(frozen=True)
class Validated:
    model: LocalModel  # of all the rows
    measured: Array
    errors: Array
    horizon: int | None  # None is a free run
    is_unstable: bool = False

    @property
    def is_useful(self) -> bool:
        """Whether it beats the outputs' mean, or over a horizon their value at its start."""
        guess = self.measured.mean(axis=0)
        if self.horizon:
            guess = np.repeat(self.measured[:: self.horizon], self.horizon, axis=0)
        return bool(
            (np.square(self.errors).sum(axis=0) < USEFUL * np.square(self.measured - guess).sum(axis=0)).any()
        )


def validated(data: Data) -> Validated:
    """The last part of the longest recording is held out from a first fit."""
    pieces = sorted(((u[:MOST_ROWS], y[:MOST_ROWS]) for u, y in data.pieces), key=lambda p: -len(p[0]))[:5]
    u, y = pieces[0]
    first = round((1 - HELD_OUT_SHARE) * len(u))
    trained = _fitted(data, [(u[:first], y[:first]), *pieces[1:]])
    model = _fitted(data, pieces)
    growths = np.log(np.abs(1 + np.linalg.eigvals(model.matrices[..., : len(model.change)])).max(axis=1))
    is_unstable = bool(np.quantile(growths, 0.1) * len(u) > SURE_GROWTH)
    if is_unstable:
        reach = HORIZON_GROWTH / growths[0]
    else:
        errors = _errors(trained, u, y, np.array([first]), first, len(u) - first)
        integrates = growths[0] * len(u) > -SURE_GROWTH
        if not integrates or (np.mean(errors**2, axis=0) < DRIFT * y.var(axis=0)).all():
            return Validated(model, y[first:], errors, None)
        reach = _time_scale(data.output_scale.apply(y)) / 2
    horizon = int(np.clip(reach, 2 * len(model.change), len(u) - first))
    errors = _errors(trained, u, y, np.arange(first, len(u) - horizon + 1, horizon), horizon, horizon)
    return Validated(model, y[first : first + len(errors)], errors, horizon, is_unstable)


def _fitted(data: Data, pieces: list[tuple[Array, Array]]) -> LocalModel:
    """Nothing is known of the inputs before a log, so a refit leaves out the outputs that answer them."""
    model = _identified(data, pieces)
    if (shift := int(model.delay) - SPARE_DELAY) <= 0:
        return model
    model = _identified(data, [(u[:-shift], y[shift:]) for u, y in pieces if len(u) > shift + SPARE_DELAY])
    return replace(model, delay=model.delay + shift)


def _identified(data: Data, pieces: list[tuple[Array, Array]]) -> LocalModel:
    sizes = np.abs(np.vstack([u for u, _ in pieces])).max(axis=0) + 1e-300
    scale = data.output_scale
    record = Record.of([(u / sizes, scale.apply(y)) for u, y in pieces])
    steps = _time_scale(scale.apply(pieces[0][1]))
    hints = Hints(np.zeros(len(data.outputs)), steps, len(pieces[0][0]) / 4)
    return identify(record, hints).model(
        data.inputs, data.outputs, data.dt_s or 1.0, sizes, scale.mean, scale.deviation, min(1, 2 / steps)
    )


def _time_scale(outputs: Array) -> float:
    """The lag, in rows, at which the outputs have typically moved by their deviation."""
    lags = np.unique(np.geomspace(2, len(outputs) / 4, 40).astype(int))
    moves = np.array([np.std(outputs[lag:] - outputs[:-lag], axis=0).max() for lag in lags])
    return float(lags[np.argmax(moves >= min(1, moves.max()))])


@np.errstate(all="ignore")
def _errors(model: LocalModel, u: Array, y: Array, firsts: Array, lead: int, horizon: int) -> Array:
    """Of predictions from each first row on. The `lead` rows before it set the state."""
    rows = np.arange(len(u))
    drives = model.curve(u / model.sizes) - model.holding
    drives = np.column_stack([np.interp(rows - model.delay, rows, each) for each in drives.T])
    windows = firsts + np.arange(-lead, horizon)[:, None]
    n = len(model.change)
    states = np.hstack([np.eye(n), np.zeros((n, len(firsts)))])  # free responses, then forced ones
    responses = []
    for window in windows:
        responses.append(model.output_matrix @ states)
        states = states + model.change @ states
        states[:, n:] += model.drive @ drives[window].T
    free, forced = np.split(np.nan_to_num(responses).clip(-1e100, 1e100), [n], axis=2)
    missing = (y[windows] - model.origin).transpose(0, 2, 1) - forced
    starts = np.linalg.lstsq(free[:lead].reshape(-1, n), missing[:lead].reshape(-1, len(firsts)))[0]
    return np.asarray((free @ starts - missing)[lead:].transpose(2, 0, 1).reshape(-1, y.shape[1]))
