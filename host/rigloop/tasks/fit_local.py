"""The part of `fit` that serves control: feedback, unstable plants, dead time, and a model's doubt."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rigloop.models import experiment
from rigloop.models.data import Data
from rigloop.models.families import LINEAR
from rigloop.models.families.statespace import integrates
from rigloop.models.search import Tournament
from rigloop.system import System
from rigloop.tasks.fit_scores import Scored
from rigloop_codegen.errors import CheckError, UserError

if TYPE_CHECKING:
    from rigloop.models.armax.validation import Validated

ARMAX = "armax"
MOST_CHANNELS = 3  # of inputs, and of outputs
LONG_DELAY = 20  # samples, beyond what the other families search
AS_GOOD = 1.5  # times the best error, plus
NEGLIGIBLE = 1e-3  # of the outputs' variance
ROUGH = 0.02  # of that variance
BIAS = 3e-3  # of the outputs' variance, between two models' free runs
FAR_BETTER = 10.0
UNSTABLE_NOTE = "The plant is unstable, so a free run leaves any log. `design` can hold it."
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
        self._is_possible = is_plain and _suits(data)
        self._fit: Validated | None = None
        if self._has_feedback or (is_wanted and model not in LINEAR):
            self._fit = self._validated()

    def _validated(self) -> "Validated":
        from rigloop.models.armax.validation import validated  # scipy is slow to import

        return validated(self._data)

    @property
    def is_only_answer(self) -> bool:
        """No free run can rank an unstable plant."""
        return self._model == ARMAX or bool(self._fit and self._has_feedback and self._fit.is_unstable)

    def beats(self, error: float) -> bool:
        fit = self._fit
        is_delayed = fit and self._model == "auto" and fit.model.delay > LONG_DELAY
        return bool(fit and is_delayed and AS_GOOD * _scored(fit).error < error)

    def corrects(self, system: System, scored: Scored) -> bool:
        """Whether feedback has misled a linear winner, or no free run stays with the log."""
        fit = self._fit
        if not fit or not fit.is_useful:
            return False
        if scored.is_useless:
            return True
        if not (self._has_feedback and system.kind in LINEAR):
            return False
        theirs, ours = (self._data.whole_runs(each)[1] for each in (system, self.result()[0]))
        return self._data.output_scale.mean_square(theirs - ours) > BIAS

    def beside(self, system: System, scored: Scored, tournament: Tournament) -> System:
        """The winner, with the local model for `design` if that is as good, or the only consistent one.

        Feedback flatters linear models as much as others, so it does not explain a far better nonlinear one.
        """
        is_rough = scored.error > ROUGH
        fit = self._fit or (self._validated() if is_rough and self._is_possible else None)
        if not fit:
            return system
        linear = min((c.score for c in tournament.ranking() if c.recipe.kind in LINEAR), default=np.inf)
        if self._has_feedback and not FAR_BETTER * scored.error < linear < np.inf:
            info = {**system.info, "warnings": [*system.info["warnings"], FEEDBACK_NOTE]}
            return replace(system, local=fit.model, info=info)
        is_as_good = _scored(fit).error < AS_GOOD * scored.error + NEGLIGIBLE
        # Of an integrating plant, a rough free run has learnt the drift more than the quick answer.
        drifts = is_rough and fit.is_useful and (fit.horizon or integrates(system))
        if not fit.is_unstable and (drifts or (is_as_good and not fit.horizon)):
            return replace(system, local=fit.model)
        return system

    def dead_rows(self, system: System) -> int:
        return math.ceil(self._fit.model.delay) if self._fit and system.kind == ARMAX else 0

    def result(self) -> tuple[System, Scored]:
        from rigloop.models.armax.system import as_system

        fit = self._fit
        assert fit
        data = self._data
        if fit.horizon and not fit.is_useful:
            raise CheckError(
                "No model predicts the outputs better than their last values do. Check that the inputs drive "
                "them, and record with larger steps."
            )
        first = np.mean([y[: data.warmup_rows // 5 + 1].mean(axis=0) for _, y in data.pieces], axis=0)
        start = dict(zip(fit.model.output_names, first, strict=True))
        system = as_system(fit.model, start if data.starts_at_rest else None)
        scored = _scored(fit)
        recipe = f"armax, order {len(fit.model.change)}"
        ranking = {"model": recipe, "error": scored.error, "parameters": fit.model.matrices[0].size}
        info = {
            **system.info,
            "recipe": recipe,
            "bounded": not fit.is_unstable,
            "under_feedback": self._has_feedback,
            "ranking": [ranking | {"bounded": not fit.is_unstable, "chosen": True}],
            "warnings": [UNSTABLE_NOTE] * fit.is_unstable,
        }
        return replace(system, info=info), scored


def _suits(data: Data) -> bool:
    is_small = max(len(data.inputs), len(data.outputs)) <= MOST_CHANNELS
    is_long = max(len(piece.inputs) for piece in data.pieces) >= experiment.FEWEST_ROWS
    return bool(data.dt_s and is_small and is_long and data.input_scale.deviation.all())


def _scored(fit: "Validated") -> Scored:
    mode = f"up to {fit.horizon} steps ahead" if fit.horizon else "free run"
    starts = np.arange(0, len(fit.errors), fit.horizon or len(fit.errors))[1:]
    return Scored(mode, "the held-out end of the log", fit.measured, fit.errors, starts)
