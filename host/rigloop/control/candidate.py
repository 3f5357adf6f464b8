"""What a control method proposes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rigloop.system.linear import Linear
from rigloop.system.records import Weights
from rigloop_codegen.graph import Graph


@dataclass(frozen=True)
class LinearLoop:
    """The loop at the goal, from which poles and margins follow."""

    plant: Linear
    controller: Linear  # from the sensors to the commands
    idle_poles: int = 0  # at 1, of estimates that cancel each other and never show


@dataclass(frozen=True)
class Candidate:
    """`graph` takes `sensors` and gives the model's inputs. Its tunable "setpoint" is over the goal."""

    graph: Graph
    sensors: list[str]
    title: str  # what it is, in a few words
    loop: LinearLoop | None = None
    manoeuvre_s: float = 0.0
    facts: Mapping[str, object] = field(default_factory=dict)  # for people and JSON
    travel_s: float = 0.0  # that constraints may add to the way to the goal
    dt_s: float | None = None  # where it steps less often than the model
    settling_s: float | None = None  # where the method has measured it
    weights: Weights | None = None
