"""A model of something that moves, and that model in motion."""

from collections.abc import Callable, Mapping

import numpy as np

from rigloop.system.dynamics import Dynamics, HasChannels, Origin
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Stepper
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.errors import UserError, suggest
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.simplify import simplify

NEGLIGIBLE = 1e-60  # a state that decays stops here, before the denormal numbers that a CPU is slow with


class DynamicModel(HasChannels):
    """What every kind of plant and model offers. Nothing above this tells the kinds apart."""

    @property
    def own_step_s(self) -> float | None:
        """The sample time, for a model that cannot take another."""
        return None

    @property
    def principal_outputs(self) -> list[str]:
        """Those that a rig's sensors are expected to measure."""
        return self.output_names

    def dynamics(self, dt_s: float, *, smooth: bool = False) -> Dynamics:
        """Sampled every `dt_s`. A `smooth` one is for design: it is cheap, and has no dry friction."""
        raise NotImplementedError

    def simulation_substeps(self, dt_s: float) -> int:
        return 1

    def substep(self, dt_s: float) -> Dynamics:
        """For one of `simulation_substeps`, which need not be divided again."""
        return self.dynamics(dt_s)

    def motion(self, dt_s: float) -> "Motion":
        # Substeps are looped over, since a graph of them all would take longer to build than to run.
        substeps = self.simulation_substeps(dt_s)
        return GraphMotion(self.substep(dt_s / substeps), substeps)


class Motion(HasChannels):
    """`advance(inputs)` takes a step and gives the outputs at its end. `state` may be written to."""

    advance: Callable[[Array], Array]
    state: Array
    states: tuple[Channel, ...]  # empty where they mean nothing
    origin = Origin.KNOWN
    delay_s = 0.0
    _initial: Array

    @property
    def state_names(self) -> list[str]:
        return names_of(self.states)

    def outputs_now(self) -> Array:
        """With no input."""
        raise NotImplementedError

    def set_parameters(self, values: Mapping[str, float]) -> None:
        raise UserError("Only a plant made of equations has parameters to change.")

    def draw_parameters(self, values: Array) -> None:
        """All of them, in the order of the model's `Parameters`."""
        raise NotImplementedError

    def index(self, name: str) -> int:
        if name not in self.state_names:
            advice = suggest(name, self.state_names) if self.states else "A fitted model has no named states."
            raise UserError(f"The simulated plant has no state {name!r}. {advice}")
        return self.state_names.index(name)

    def restart(self, values: Mapping[str, float]) -> None:
        self.state[:] = self._initial
        for name, value in values.items():
            self.state[self.index(name)] = value


class GraphMotion(Motion):
    def __init__(self, dynamics: Dynamics, substeps: int) -> None:
        self.inputs = dynamics.inputs
        self.outputs = dynamics.outputs
        self.states = () if dynamics.origin is Origin.FITTED else dynamics.states
        self.origin = dynamics.origin
        self.delay_s = dynamics.delay_s
        self._parameters = dynamics.parameters
        self._values = {node.name: node.data for node in dynamics.parameters.nodes}
        self._substeps = substeps

        x = ops.state("simulated state", dynamics.default_state)
        leaves = [ops.input("simulated inputs", dynamics.input_size)] if self.inputs else []
        u = leaves[0] if leaves else ops.constant(0)
        following = dynamics.step(x, u)
        following = ops.select(abs(following) < NEGLIGIBLE, 0, following)
        self._moving, self._still = (
            Stepper(simplify(Graph(leaves, {"outputs": dynamics.measure(after, u)}, {x: after})))
            for after in (following, x)
        )
        self.state = self._moving.state
        self._initial = self.state.copy()
        self.advance = self._advance_by_parts if substeps > 1 else self._moving.step

    def _advance_by_parts(self, inputs: Array) -> Array:
        step: Callable[[Array], Array] = self._moving.step
        for _ in range(self._substeps - 1):
            step(inputs)
        return step(inputs)

    def outputs_now(self) -> Array:
        self._still.state[:] = self.state
        return np.array(self._still.step(np.zeros(len(self.inputs))))

    def set_parameters(self, values: Mapping[str, float]) -> None:
        if not self._values:
            super().set_parameters(values)
        self._parameters.check(values, "the simulated plant")
        self._set({name: np.array([value]) for name, value in values.items()})

    def draw_parameters(self, values: Array) -> None:
        self._set({name: values[span] for name, span in spans(self._parameters.nodes).items()})

    def _set(self, values: Mapping[str, Array]) -> None:
        self._values |= values
        for stepper in (self._moving, self._still):
            stepper.tape.set_parameters(
                [x for n in stepper.tape.graph.parameters for x in self._values[n.name]]
            )
