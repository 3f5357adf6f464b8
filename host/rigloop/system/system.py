"""The one type that holds a model, a plant, an estimator or a controller."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rigloop.extras import import_extra
from rigloop.files import PathLike
from rigloop.system import model_file
from rigloop.system.equations import Equations
from rigloop.system.local import LocalModel
from rigloop.system.records import Design, FixedPoint, Validation
from rigloop.system.recurrence import Recurrence
from rigloop.system.warmup import WarmUp, with_forcing
from rigloop_codegen.backends.tape import Stepper, Tape
from rigloop_codegen.channels import Channel, channels_of
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array, Op

if TYPE_CHECKING:
    from rigloop_codegen.backends.torch import GraphModule

SETPOINT = "setpoint"  # the tunable of a controller that holds its `setpoints`
MOST_LISTED_VALUES = 12  # of a parameter, where a system is shown


@dataclass(frozen=True, eq=False, repr=False)
class System(Recurrence):
    """A step function, with what is known of it.

    Two fields say how a log's leading rows set the state. A state in `feedback` holds the previous value
    of some outputs, so it is overwritten with the measured ones. The states in `estimated` are hidden, and
    start at the values that best explain those rows. `misfit` may say what best means: it takes the inputs
    and then the measured outputs, shares the hidden states, and gives the residuals.

    `info` and `arrays` are a view for people and for JSON. No behaviour reads them.
    """

    kind: str = "graph"
    feedback: Mapping[str, list[str]] = field(default_factory=dict)  # state -> output channels
    estimated: tuple[str, ...] = ()
    _: KW_ONLY

    # These hold whatever the weights are.
    output_filter: Graph | None = None  # that measured outputs pass before they are compared
    calibration: Array | None = None  # rows of typical inputs
    sources: tuple[Channel, ...] = ()  # the logged channels that its channels' formulas read
    unmeasured: tuple[str, ...] = ()  # outputs that a log need not hold
    lagged: tuple[
        str, ...
    ] = ()  # inputs that hold the value of the row before, as an estimator's commands do
    not_exportable: str = ""  # why a device cannot run it
    setpoints: tuple[str, ...] = ()  # the channels of a controller's tunable "setpoint"
    design: Design | None = None

    # These describe the present weights.
    misfit: Graph | None = None
    inverse: Graph | None = None  # of a discovered model: from a motion to its forces
    equations: Equations | None = None  # that it samples
    local: LocalModel | None = None  # what its logs say for control, and how surely
    unexcited: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # known in this range only
    validation: Validation | None = None
    fixed_point: FixedPoint | None = None
    arrays: Mapping[str, Array] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        states = {*self.feedback, *self.estimated}
        fed = {name for names in self.feedback.values() for name in names}
        if not (states <= self.graph.by_name.keys() and fed <= set(self.output_names)):
            raise ValueError("`feedback` and `estimated` name a state or an output that the system lacks")

    @staticmethod
    def from_graph(graph: Graph, dt_s: float | None = None, kind: str = "graph") -> "System":
        """With channels named after the graph's own inputs and outputs."""
        return System(graph, channels_of(graph.inputs), channels_of(graph.outputs), dt_s, kind)

    def stepper(self) -> Stepper:
        """An instance with its own state: `step(inputs)` gives one step's outputs, and `reset()` restarts."""
        return Stepper(self.graph)

    def simulate(self, inputs: ArrayLike, measured: ArrayLike | None = None) -> Array:
        """The free run outputs[rows, outputs] on inputs[rows, inputs].

        `measured` holds the outputs of the first few rows, which set the state.
        """
        rows = np.asarray(inputs, dtype=np.float64)
        if rows.ndim != 2 or rows.shape[1] != len(self.inputs):
            raise UserError(
                f"The inputs need one column each for {self.input_names}, not shape {rows.shape}."
            )
        if self.is_static:
            return self._tape.map(rows)
        leading = np.asarray([] if measured is None else measured, dtype=np.float64)[: len(rows)]
        head, state = np.empty((0, len(self.outputs))), None
        if leading.size:
            head, state = self.warm_up(rows[: len(leading)], leading)
        unforced = [np.zeros((1, 1, len(self.outputs) + 1))] if self.feedback else []
        rest = rows[None, len(head) :]
        return np.concatenate([head, self._tape.run([rest, *unforced], state).outputs[0]])

    def warm_up(self, inputs: Array, measured: Array) -> tuple[Array, Array]:
        """The outputs over a log's leading rows, and the state after them."""
        measured = measured.reshape(len(inputs), -1)
        return self._warm_up(inputs, measured)

    def one_step(self, inputs: Array, measured: Array) -> Array:
        """The outputs when those of the row before are the measured ones."""
        return self._warm_up(inputs, measured, estimate=False)[0]

    def to_torch(self) -> "GraphModule":
        """A trainable `torch.nn.Module`. `with_weights_of(module)` brings its weights back."""
        import_extra("torch", "torch")
        from rigloop_codegen.backends.torch import GraphModule

        return GraphModule(self.graph)

    def with_weights_of(self, module: "GraphModule") -> "System":
        return self.retrained(module.trained_graph())

    def retrained(self, graph: Graph) -> "System":
        """With other weights. Scores and the like described the old ones, so they go."""
        return replace(
            self,
            graph=graph,
            error_bound=None,
            misfit=None,
            inverse=None,
            equations=None,
            local=None,
            unexcited={},
            validation=None,
            fixed_point=None,
            arrays={},
            info={"setpoints": list(self.setpoints)} if self.setpoints else {},
        )

    def save(self, path: PathLike) -> None:
        model_file.write(self, self.info, path)

    @cached_property
    def is_static(self) -> bool:
        return not any(node.op in (Op.STATE, Op.DELAY) for node in self.graph.nodes)

    @cached_property
    def _fed_columns(self) -> dict[str, list[int]]:
        return {state: [self.output_names.index(n) for n in names] for state, names in self.feedback.items()}

    @cached_property
    def _tape(self) -> Tape:
        return Tape(with_forcing(self.graph, self._fed_columns), lanes=32 if self.is_static else 1)

    @cached_property
    def _warm_up(self) -> WarmUp:
        return WarmUp(self._tape, self._fed_columns, self.estimated, self.misfit)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _repr_html_(self) -> str:
        from rigloop.system.notebook import as_html

        sides = " → ".join(", ".join(map(str, channels)) for channels in (self.inputs, self.outputs))
        return as_html(f"{self.kind}: {sides}" + (f", every {self.dt_s:g} s" if self.dt_s else ""), self.info)

    def __repr__(self) -> str:
        return f"<{self.kind}: {self._signature}>"


def load(source: System | PathLike) -> System:
    """Reads a model or controller file. A `System` is returned as it is."""
    return source if isinstance(source, System) else model_file.read(source, System)
