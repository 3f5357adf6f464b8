"""Any kind of plant, stepped so that its outputs are those at the end of the step."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from rigloop.plants._mujoco import MujocoPlant
from rigloop.rig import Rig
from rigloop.system import System
from rigloop.system.plant import Plant
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph, rewrite
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.delays import expand_delays

AnyPlant = Plant | MujocoPlant | System
NEGLIGIBLE = 1e-60  # a state that decays stops here, before the denormal numbers that a CPU is slow with


def _substeps(plant: Plant, dt_s: float) -> int:
    """A long step that suits a planner is unstable at the speeds that a bad controller reaches."""
    return max(plant.substeps(dt_s), math.ceil(dt_s / Plant.max_step_s - 1e-9))


def _moving_and_still(graph: Graph) -> tuple[Graph, Graph]:
    """One that steps and gives the outputs after that, and one that gives them and keeps its state."""
    updates = {old: ops.select(abs(new) < NEGLIGIBLE, 0, new) for old, new in graph.updates.items()}
    after = dict(zip(graph.outputs, rewrite(list(graph.outputs.values()), updates), strict=True))
    kept = {state: state for state in graph.states}
    return (
        Graph(graph.inputs, after, updates, graph.parameters),
        Graph(graph.inputs, graph.outputs, kept, graph.parameters),
    )


class Motion:
    """`advance(inputs)` takes a step and gives the outputs. `state` may be written to."""

    advance: Callable[[Array], Array]

    def __init__(self, plant: AnyPlant, dt_s: float) -> None:
        self.plant = plant
        self.state_names = [] if isinstance(plant, System) else plant.state_names
        self._steppers: list[Stepper] = []
        if isinstance(plant, MujocoPlant):
            self._mujoco = plant.stepper(dt_s)
            self.state, self.advance = self._mujoco.state, self._advance_mujoco
        else:
            # Substeps are looped over, since a graph of them all would take longer to build than to run.
            self._substeps = _substeps(plant, dt_s) if isinstance(plant, Plant) else 1
            system = plant.system(dt_s / self._substeps) if isinstance(plant, Plant) else plant
            self._steppers = [Stepper(graph) for graph in _moving_and_still(expand_delays(system.graph))]
            self.state = self._steppers[0].state
            self.advance = self._advance_by_parts if self._substeps > 1 else self._steppers[0].step
        self._initial = self.state.copy()

    def _advance_by_parts(self, inputs: Array) -> Array:
        step: Callable[[Array], Array] = self._steppers[0].step
        for _ in range(self._substeps - 1):
            step(inputs)
        return step(inputs)

    def _advance_mujoco(self, inputs: Array) -> Array:
        self._mujoco.step(inputs)
        return self.state

    def outputs_now(self) -> Array:
        """With no input."""
        if not self._steppers:
            return self.state.copy()
        self._steppers[1].state[:] = self.state
        return np.array(self._steppers[1].step(np.zeros(len(self.plant.input_names))))

    def index(self, name: str) -> int:
        if name not in self.state_names:
            advice = (
                suggest(name, self.state_names) if self.state_names else "A fitted model has no named states."
            )
            raise UserError(f"The simulated plant has no state {name!r}. {advice}")
        return self.state_names.index(name)

    def believed_start(self, rig: Rig) -> dict[str, float]:
        """The rig's `[start]`, as far as it names states."""
        named = {rig.simulation.wiring.get(name, name): value for name, value in rig.start.items()}
        return {name: value for name, value in named.items() if name in self.state_names}

    def restart(self, values: Mapping[str, float]) -> None:
        self.state[:] = self._initial
        for name, value in values.items():
            self.state[self.index(name)] = value

    def set_parameters(self, values: Mapping[str, float]) -> None:
        if not isinstance(self.plant, Plant):
            raise UserError("Only a plant made of equations has parameters to change.")
        self.plant = self.plant.with_parameters(values)
        known = self.plant.parameters
        for stepper in self._steppers:
            stepper.tape.set_parameters([known[node.name] for node in stepper.tape.graph.parameters])
