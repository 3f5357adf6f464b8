"""The part of `fit` that serves control: feedback, unstable plants, dead time, and a model's doubt."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rigloop.models import experiment
from rigloop.models.data import Data
from rigloop.models.families import FAMILIES
from rigloop.models.scores import by_output, error_scores, interval_widths
from rigloop.system import System
from rigloop.system.records import Validation
from rigloop_codegen.errors import UserError

if TYPE_CHECKING:
    from rigloop.models.armax.validation import Validated

ARMAX = "armax"
LINEAR = [name for name, family in FAMILIES.items() if family.is_linear]
MOST_CHANNELS = 3  # of inputs, and of outputs
LONG_DELAY = 20  # samples, beyond what the other families search
AS_GOOD = 1.5  # times the best error, plus
NEGLIGIBLE = 1e-3  # of the outputs' variance
FEEDBACK_NOTE = (
    "The log looks as if it was taken under feedback, which misleads a free-run fit. `design` uses a fit of "
    "one-step predictions with a noise model, which is consistent there."
)


def refuse_undetermined(data: Data, model: str) -> None:
    if model not in ("auto", ARMAX, *LINEAR) or not _suits(data):
        return
    if experiment.is_single_sine(data):
        raise UserError(
            "The input is a single sine, which shows the plant at one frequency only. Record with steps or a "
            "sweep, such as `rigloop run --excite prbs`."
        )
    if model in ("auto", ARMAX) and experiment.is_only_feedback(data):
        raise UserError(
            "The inputs follow exactly from the outputs, as under a controller at a constant set-point, so a "
            "fit would be that controller's inverse. Record again with steps in the set-point, or added to "
            "the command. If the outputs really are computed from the inputs, use --model arx."
        )


class LocalRival:
    """An ARMAX model beside the tournament's winner. It is fitted only where it may matter."""

    def __init__(self, data: Data, model: str, is_plain: bool) -> None:
        """`is_plain` is false where the result gets filters, or must fit a board."""
        self._data = data
        self._model = model
        is_wanted = is_plain and _suits(data) and model in ("auto", ARMAX, *LINEAR)
        if model == ARMAX and not is_wanted:
            raise UserError(
                f"armax takes a log with a time, {experiment.FEWEST_ROWS} rows or more, and up to "
                f"{MOST_CHANNELS} inputs and outputs, without --band, --decimate or --board. Use --model ss."
            )
        self._has_feedback = is_wanted and experiment.is_under_feedback(data)
        is_fitted = self._has_feedback or (is_wanted and model not in LINEAR)
        self._fit: Validated | None = None
        if is_fitted:
            from rigloop.models.armax.validation import validated  # scipy is slow to import

            self._fit = validated(data)

    @property
    def is_only_answer(self) -> bool:
        """No free run can rank an unstable plant."""
        return self._model == ARMAX or bool(self._fit and self._has_feedback and self._fit.is_unstable)

    def beats(self, error: float) -> bool:
        fit = self._fit
        is_delayed = fit and self._model == "auto" and fit.model.delay > LONG_DELAY
        return bool(fit and is_delayed and AS_GOOD * _error(fit) < error)

    def beside(self, system: System, error: float) -> System:
        """The winner, with the local model for `design` if that is as good, or the only consistent one."""
        fit = self._fit
        if fit and self._has_feedback:
            info = {**system.info, "warnings": [*system.info["warnings"], FEEDBACK_NOTE]}
            return replace(system, local=fit.model, info=info)
        if fit and not fit.is_unstable and _error(fit) < AS_GOOD * error + NEGLIGIBLE:
            return replace(system, local=fit.model)
        return system

    def system(self) -> System:
        from rigloop.models.armax.system import as_system

        fit = self._fit
        assert fit
        system = as_system(fit.model)
        recipe = f"armax, order {len(fit.model.change)}"
        warnings = []
        if fit.is_unstable:
            warnings.append("The plant is unstable, so a free run leaves any log. `design` can hold it.")
        if not _error(fit) < 0.9:
            warnings.append(
                "The model predicts held-out rows hardly better than their mean. Check the inputs."
            )
        warmup_rows = self._data.warmup_rows + math.ceil(fit.model.delay)
        scores = error_scores(fit.measured, fit.measured + fit.errors)
        ranking = {"model": recipe, "error": _error(fit), "parameters": fit.model.matrices[0].size}
        intervals = interval_widths(fit.errors)
        info = {
            **system.info,
            "recipe": recipe,
            "bounded": not fit.is_unstable,
            "under_feedback": self._has_feedback,
            "warmup_rows": warmup_rows,
            "scores": {
                "mode": f"up to {fit.horizon} steps ahead" if fit.horizon else "free run",
                "rows": "the held-out end of the log",
                "outputs": by_output(system.output_names, scores),
            },
            "intervals": intervals,
            "ranking": [ranking | {"bounded": not fit.is_unstable, "chosen": True}],
            "warnings": warnings,
        }
        held_out = {
            "held_out_measured": fit.measured,
            "held_out_errors": fit.errors,
            "held_out_starts": np.arange(0, len(fit.errors), fit.horizon or len(fit.errors))[1:],
        }
        widths = {float(level): tuple(each) for level, each in intervals.items()}
        return replace(system, info=info, arrays=held_out, validation=Validation(warmup_rows, widths))


def _suits(data: Data) -> bool:
    is_small = max(len(data.inputs), len(data.outputs)) <= MOST_CHANNELS
    is_long = max(len(piece.inputs) for piece in data.pieces) >= experiment.FEWEST_ROWS
    return bool(data.dt_s and is_small and is_long and data.input_scale.deviation.all())


def _error(fit: "Validated") -> float:
    """MSE / variance, as the tournament scores."""
    return float(np.mean(1 - error_scores(fit.measured, fit.measured + fit.errors)["r2"]))
