"""What a fit, a discovery and a design know of the system that they made."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rigloop.system.equations import Equations
from rigloop.system.local import LocalModel
from rigloop.system.motion import DynamicModel
from rigloop.system.recurrence import Recurrence
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Validation:
    """How a model did on held-out rows."""

    warmup_rows: int  # that set its state
    half_widths: Mapping[float, tuple[float, ...]] = field(default_factory=dict)  # by level, for each output
    noise: tuple[float, ...] = ()  # the deviation of each output's readings


@dataclass(frozen=True)
class FixedPoint:
    max_error: float  # on the calibration rows, as a share of an output's range
    integer_share: float  # of the weights


@dataclass(frozen=True)
class Response:
    """How a sensor must answer the actuators, by the model. `system/guard.py` says what is done with it."""

    sensor: str
    shares: tuple[float, ...]  # of each actuator in moving it, with their signs; the largest has size 1
    holding: tuple[float, ...]  # the commands at the goal
    band: float  # a smaller change is no answer
    patience_s: float  # at full drive
    tolerance: float  # about the set-point
    rest: float | None = None  # where it settles with no drive, if it settles at all
    least_rise: float = 0.0  # from there, that shows an answer to full drive


@dataclass(frozen=True, eq=False)
class Weights:
    """Of an LQR, from which its gain at any other operating point follows."""

    states: Array
    inputs: Array
    integrated: Array  # [integral, output]
    goal: Array  # the set-points, and the gain, as designed; the tunables may have changed since
    gain: Array


@dataclass(frozen=True, eq=False)
class Design:
    """What a controller was designed from: one of the three forms of model, and how it was tried on that."""

    equations: Equations | None
    recurrence: Recurrence | None
    names: Mapping[str, str]  # the rig's, by the model's
    start: Array  # the model's state, in the rig's units
    delay_s: float
    uncertainty: float  # each parameter's relative error
    seconds: float  # that it is given to reach the goal
    manoeuvre_s: float = 0.0
    responses: tuple[Response, ...] | None = None  # None: not worked out yet
    local: LocalModel | None = None
    weights: Weights | None = None

    @property
    def model(self) -> DynamicModel:
        model = self.equations or self.local or self.recurrence
        assert model
        return model
