"""The one type that holds a model, a plant, an estimator or a controller."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rigloop.extras import import_extra
from rigloop.files import PathLike
from rigloop.system.warmup import warm_up, with_forcing
from rigloop_codegen.backends.tape import Stepper, Tape
from rigloop_codegen.channels import Channel, channels_of
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array, Op

if TYPE_CHECKING:
    from rigloop_codegen.backends.torch import GraphModule

INDEPENDENT_OF_WEIGHTS = ("calibration", "measured", "unmeasured", "not_exportable")
MOST_LISTED_VALUES = 12  # of a parameter, where a system is shown
CALIBRATION_ROWS = 2000


class HasChannels:
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]

    @property
    def input_names(self) -> list[str]:
        return [channel.name for channel in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [channel.name for channel in self.outputs]

    @property
    def _signature(self) -> str:
        return f"{', '.join(self.input_names)} -> {', '.join(self.output_names)}"


@dataclass(frozen=True, eq=False, repr=False)
class System(HasChannels):
    """A step function in the units of its channels. A step's outputs belong to the same row as its inputs.

    Two fields say how a log's leading rows set the state. A state in `feedback` holds the previous value
    of some outputs, so it is overwritten with the measured ones. The states in `estimated` are hidden, and
    start at the values that best explain those rows. A companion "misfit" may say what best means: it takes
    the inputs and then the measured outputs, shares the hidden states, and gives the residuals.
    """

    graph: Graph
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    dt_s: float | None = None
    kind: str = "graph"
    feedback: Mapping[str, list[str]] = field(default_factory=dict)  # state -> output channels
    estimated: tuple[str, ...] = ()
    companions: Mapping[str, Graph] = field(default_factory=dict)  # e.g. continuous or inverse dynamics
    arrays: Mapping[str, Array] = field(default_factory=dict)  # e.g. "calibration": rows of typical inputs
    info: Mapping[str, Any] = field(default_factory=dict)  # JSON: equations, scores, provenance

    def __post_init__(self) -> None:
        if (len(self.inputs), len(self.outputs)) != (self.graph.input_size, self.graph.output_size):
            raise ValueError("a system needs one channel for each element of its graph's inputs and outputs")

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
        return warm_up(self._tape, inputs, measured, self._fed_columns, self.estimated, self._misfit)

    def one_step(self, inputs: Array, measured: Array) -> Array:
        """The outputs when those of the row before are the measured ones."""
        return warm_up(self._tape, inputs, measured, self._fed_columns, ())[0]

    def to_torch(self) -> "GraphModule":
        """A trainable `torch.nn.Module`. `with_weights_of(module)` brings its weights back."""
        import_extra("torch", "torch")
        from rigloop_codegen.backends.torch import GraphModule

        return GraphModule(self.graph)

    def with_weights_of(self, module: "GraphModule") -> "System":
        return self.retrained(module.trained_graph())

    def retrained(self, graph: Graph) -> "System":
        """With other weights. Scores, uncertainties and companions described the old ones, so they go."""

        def lasting(entries: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in entries.items() if name in INDEPENDENT_OF_WEIGHTS}

        companions, arrays, info = map(lasting, (self.companions, self.arrays, self.info))
        return replace(self, graph=graph, companions=companions, arrays=arrays, info=info)

    def save(self, path: PathLike) -> None:
        from rigloop.system.model_file import save

        save(self, path)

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
    def _misfit(self) -> Tape | None:
        return Tape(self.companions["misfit"], lanes=8) if "misfit" in self.companions else None

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _repr_html_(self) -> str:
        from rigloop.system.notebook import as_html

        sides = " → ".join(", ".join(map(str, channels)) for channels in (self.inputs, self.outputs))
        return as_html(f"{self.kind}: {sides}" + (f", every {self.dt_s:g} s" if self.dt_s else ""), self.info)

    def __repr__(self) -> str:
        return f"<{self.kind}: {self._signature}>"
