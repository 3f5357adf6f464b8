"""What `fit` says of its winner: scores that a fresh log should bear out, and how wrong it may be."""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.models.families import LINEAR
from rigloop.models.families.statespace import integrates
from rigloop.models.noise import noise_of
from rigloop.models.scores import by_output, error_scores, interval_widths
from rigloop.models.search import Candidate, Tournament
from rigloop.system import System
from rigloop.system.error_bound import ErrorBound
from rigloop.system.records import Validation
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array

PLOTTED_ROWS = 4000
OPTIMISM = 1.5  # times the held-out error, beyond which the error over the whole log is the score
USELESS = 0.98  # of the outputs' variance
POOR = 0.9


@dataclass(frozen=True)
class Scored:
    """Errors over some rows, which are runs end to end."""

    mode: str
    rows: str
    measured: Array
    errors: Array
    starts: Array  # of the runs after the first

    @property
    def shares(self) -> Array:
        """Each output's MSE over its variance."""
        return np.asarray(np.nan_to_num(1 - self._scores["r2"], nan=np.inf))

    @property
    def error(self) -> float:
        return float(self.shares.mean())

    @property
    def is_useless(self) -> bool:
        return bool(self.shares.min() > USELESS)

    @property
    def _scores(self) -> dict[str, Array]:
        return error_scores(self.measured, self.measured + self.errors)

    def onto(self, system: System, warmup_rows: int, stride: int = 1) -> System:
        """`stride` is the log's rows in each of the model's steps."""
        intervals = interval_widths(self.errors)
        poor = [
            f"The model predicts {name} hardly better than its mean. Check the inputs."
            for name in np.compress(self.shares > POOR, system.output_names)
        ]
        scores = by_output(system.output_names, self._scores)
        info = {
            **system.info,
            "warmup_rows": warmup_rows,
            "scores": {"mode": self.mode, "rows": self.rows, "outputs": scores},
            "intervals": intervals,
            "warnings": [*system.info["warnings"], *poor],
        }
        arrays = {
            **system.arrays,
            "held_out_measured": self.measured[:PLOTTED_ROWS],
            "held_out_errors": self.errors[:PLOTTED_ROWS],
            "held_out_starts": self.starts[self.starts < PLOTTED_ROWS],
        }
        widths = {float(level): tuple(each) for level, each in intervals.items()}
        noise = (
            np.minimum(noise_of(self.errors), noise_of(self.measured))
            if len(self.errors) > 8
            else np.empty(0)
        )
        validation = Validation(warmup_rows * stride, widths, tuple(noise.tolist()))
        return replace(system, info=info, arrays=arrays, validation=validation)


def held_out(tournament: Tournament, candidate: Candidate) -> Scored:
    rows = "5-fold blocked cross-validation" if tournament.is_short else "held-out blocks"
    return Scored("free run", rows, tournament.measured, candidate.errors, tournament.block_starts)


@np.errstate(all="ignore")
def assessed(system: System, tournament: Tournament, best: Candidate) -> tuple[System, Scored]:
    """A fresh log will not go better than the one that the model was fitted to, if that goes worse."""
    data = tournament.data
    scored = held_out(tournament, best)
    measured, errors = data.whole_runs(system)
    ratio = data.output_scale.mean_square(errors) / (data.output_scale.mean_square(best.errors) + 1e-12)
    if OPTIMISM < ratio < np.inf:
        rows = "the log itself, which goes worse than its held-out blocks"
        scored = Scored("free run", rows, measured, errors, np.empty(0, int))
    if data.dt_s and np.isfinite(ratio) and not system.is_static:
        widened = errors / np.sqrt(np.clip(ratio, 1e-6, 1))
        system = replace(system, error_bound=ErrorBound.of(measured + errors, widened, data.dt_s))
    if not (system.kind in LINEAR or integrates(system) or system.equations):
        outputs = np.concatenate([y for _, y in data.pieces])
        ranges = zip(outputs.min(axis=0).tolist(), outputs.max(axis=0).tolist(), strict=True)
        system = replace(system, unexcited=dict(zip(system.output_names, ranges, strict=True)))
    ranking = [
        {
            "model": str(each.recipe),
            "error": each.score,
            "parameters": each.size,
            "bounded": each.is_bounded,
            "chosen": each is best,
        }
        for each in tournament.ranking()
    ]
    facts = {"recipe": str(best.recipe), "bounded": best.is_bounded, "ranking": ranking}
    return replace(system, info={**system.info, **facts, "warnings": _warnings(tournament, best)}), scored


def _warnings(tournament: Tournament, best: Candidate) -> list[str]:
    data = tournament.data
    constant = np.compress(data.input_scale.deviation == 0, [each.name for each in data.inputs]).tolist()
    warnings = [f"The input {name!r} is constant in the logs, so the model ignores it." for name in constant]
    if not best.is_bounded:
        warnings.append("The model is UNSTABLE: it does not stay bounded on perturbed inputs.")
    rival = min(tournament.ranking(), key=lambda candidate: candidate.score)
    if not rival.is_bounded and rival.score < 0.1 * best.score:
        warnings.append(f"{rival.recipe} predicts far better, but is unstable. The plant itself may be.")
    return warnings


def require_use(system: System, scored: Scored) -> None:
    if scored.is_useless:
        raise CheckError(
            f"{system.info['recipe']} predicts {', '.join(system.output_names)} no better than the mean: its "
            f"error is {scored.shares.min():.3g} times the variance ({scored.mode}, {scored.rows}). Check "
            "that the inputs drive the outputs and move enough, or try another --model.",
            {"scores": system.info["scores"], "ranking": system.info["ranking"]},
        )
