"""Whether a filter's innovations on a log are as large as it expects, and white."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rigloop.estimation.extended import Step
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.simplify import simplify

MOST_RATIO = 2.0  # of the innovations' RMS to the expected, or the other way round
MOST_CORRELATION = 0.5  # of neighbouring innovations
LEAST_HARM = 0.02  # share of the innovations' variance
SETTLING_ROWS = 20  # at the start of a piece, that do not count


@dataclass(frozen=True)
class Consistency:
    """For each sensor, on the rows that were held out."""

    ratios: Array  # the innovations' RMS, each over its expected deviation
    correlations: Array
    fault: str  # why the filter is of no use
    normalised: list[Array]  # [row, sensor] for all of each piece

    def as_dict(self, names: Sequence[str]) -> dict[str, dict[str, float]]:
        rows = zip(names, self.ratios.tolist(), self.correlations.tolist(), strict=True)
        return {name: {"ratio": ratio, "correlation": correlation} for name, ratio, correlation in rows}

    def lines(self, names: Sequence[str]) -> list[str]:
        ratios = ", ".join(f"{name} {ratio:.2f}" for name, ratio in zip(names, self.ratios, strict=True))
        lines = [f"On held-out rows, the innovations' RMS over what the filter expects: {ratios}."]
        for name, ratio, correlation in zip(names, self.ratios, self.correlations, strict=True):
            if not 1 / MOST_RATIO < ratio < MOST_RATIO:
                lines.append(
                    f"Warning: that is far from 1 for {name}, so the deviations are not to be trusted."
                )
            elif correlation > MOST_CORRELATION:
                lines.append(
                    f"Warning: the innovations of {name} are not white (correlation {correlation:.2f}), "
                    "so the model misses something. Fit it better, or add --load or --follow."
                )
        return lines


@np.errstate(all="ignore")
def consistency(step: Step, pieces: Sequence[Array], held_out: float) -> Consistency:
    """A piece has the filter's inputs, and its last share `held_out` is judged."""
    outputs = {"innovations": step.innovations / step.innovation_variances**0.5}
    tape = Tape(simplify(Graph(step.inputs, outputs, step.updates)), lanes=1)
    sensors = step.innovations.size

    def judged(runs: Sequence[Array]) -> Array:
        return np.vstack([run[-round(held_out * len(run)) :] for run in runs])

    normalised = [tape.run(piece[None]).outputs[0] for piece in pieces]
    errors = judged(normalised)
    squares = np.mean(errors**2, axis=0)
    correlations = np.mean(errors[1:] * errors[:-1], axis=0) / np.maximum(squares, 1e-300)

    # With each command replaced by its mean, a filter whose model is right must do worse.
    blind = [np.hstack([p[:, :sensors], 0 * p[:, sensors:] + p[:, sensors:].mean(axis=0)]) for p in pieces]
    unaided = np.vstack([tape.run(piece[None]).outputs[0][SETTLING_ROWS:] for piece in blind])
    aided = np.vstack([run[SETTLING_ROWS:] for run in normalised])
    fault = ""
    if not np.isfinite(aided).all():
        fault = "The filter diverges on this log. Check the model, and the log's units."
    elif np.mean(unaided**2) < (1 - LEAST_HARM) * np.mean(aided**2):
        fault = (
            "The filter predicts this log better without the commands, so the model does not describe this "
            "rig. Check the signs with `rigloop check`, and the model's parameters."
        )
    return Consistency(np.sqrt(squares), correlations, fault, normalised)
