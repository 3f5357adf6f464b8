"""How long a solver may work, and what it gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rigloop_codegen import work
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Effort:
    iterations: int | None = None  # None: the solver's own default
    deadline: float = math.inf  # on the clock of work
    target_loss: float = 0.0  # good enough to stop at
    progress: Callable[[float], None] | None = None  # takes the share that is done

    @property
    def seconds_left(self) -> float:
        return self.deadline - work.spent_s()

    def share(self, fraction: float, iterations: int | None = None) -> "Effort":
        """For a first stage, which may use this fraction of the time that is left."""
        return replace(self, iterations=iterations, deadline=work.spent_s() + fraction * self.seconds_left)

    def goes_on(self, done: float, loss: float) -> bool:
        if self.progress:
            self.progress(done)
        return self.seconds_left > 0 and loss > self.target_loss


@dataclass(frozen=True)
class Solution:
    graph: Graph  # with the fitted values
    solver: str
    losses: list[float]  # the mean squared residual, as the fit went on
    starts: Array  # the estimated states at the start of each segment
    errors: dict[str, Array] = field(default_factory=dict)  # standard errors; infinite if undetermined
    information: Array | None = None  # J'J over the residuals' variance, where the solver forms it
