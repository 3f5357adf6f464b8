"""The Python face of the tape: batches through time, or one step at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from rigloop_codegen import work
from rigloop_codegen.backends.tape.assemble import ALIGNMENT, Assembly
from rigloop_codegen.graph import Graph, flat_values, spans
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.delays import expand_delays
from rigloop_codegen.passes.integers import expand_fixed_point
from rigloop_codegen.passes.solvers import expand_solvers
from rigloop_kernels import tape32, tape64

CACHE_LINE_BYTES = 64
STEP_PROGRAM = 3  # its place among the programs


@dataclass(frozen=True)
class Run:
    outputs: Array  # [batch, steps, size of the outputs that are not summed]
    state: Array  # [batch, state_size], after the last step
    totals: dict[str, Array]  # the summed outputs
    columns: dict[str, slice]

    def __getitem__(self, name: str) -> Array:
        return self.totals[name] if name in self.totals else self.outputs[..., self.columns[name]]


class Tape:
    """A graph, compiled. One thread uses a tape at a time; the GIL is released while it runs.

    `lanes` members of a batch run at once: 1, or a multiple of 8. Outputs named in `summed` are added up
    over the batch and the steps. Parameters named in `per_lane` may differ across the batch.
    `self.graph` has its delay lines and QPs expanded, and defines the layout of the state.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        dtype: DTypeLike = np.float64,
        lanes: int = 32,
        summed: Collection[str] = (),
        per_lane: Collection[str] = (),
    ) -> None:
        if lanes < 1 or (lanes != 1 and lanes % ALIGNMENT):
            raise ValueError(f"lanes must be 1 or a multiple of {ALIGNMENT}, not {lanes}")
        self.graph = graph = expand_solvers(expand_fixed_point(expand_delays(graph)))
        self.dtype, self.lanes = np.dtype(dtype), lanes
        self.assembly = assembly = Assembly(graph, lanes, summed, per_lane)
        memory = np.zeros(assembly.size + CACHE_LINE_BYTES, self.dtype)
        self.workspace = memory[-memory.ctypes.data % CACHE_LINE_BYTES // memory.itemsize :]
        for offset, data in assembly.constants:
            self.workspace[offset : offset + data.size] = data
        self._input_size = graph.input_size
        self._totals = {name: assembly.outputs[name] for name in summed}
        self._columns = spans({name: node for name, node in graph.outputs.items() if name not in summed})
        self._output_size = sum(graph.outputs[name].size for name in self._columns)
        self._initial_state = graph.initial_state.astype(self.dtype)
        self._lane_defaults = flat_values(assembly.lane_parameters).astype(self.dtype)
        self._parameters = self._view(assembly.parameter_offset, flat_values(assembly.parameters).size)
        programs = assembly.programs()
        self._step_ns = self._price_of_a_step(len(programs[STEP_PROGRAM]))
        work.spend(work.PRICES.node * len(graph.nodes))
        self.machine = {"float32": tape32, "float64": tape64}[self.dtype.name].Machine(
            self.workspace,
            np.array(assembly.indices, dtype=np.int32),
            programs,
            lanes,
            assembly.input_offset,
            graph.input_size,
            np.array([assembly.outputs[name] for name in self._columns], dtype=np.int32).reshape(-1, 2),
        )
        self.set_parameters(flat_values(assembly.parameters))

    def set_parameters(self, values: ArrayLike) -> None:
        """All parameters that are not per lane, flat and ordered by name."""
        self._parameters[:] = values
        self.machine.prepare()

    def run(
        self,
        inputs: Array | Sequence[Array],
        state: ArrayLike | None = None,
        per_lane: ArrayLike | None = None,
    ) -> Run:
        """Runs inputs[batch, steps, input_size] from state[batch, state_size], or from the initial state.

        `inputs` may be several arrays, laid end to end along their last axis. `per_lane` is [batch, size].
        A batch or step axis of length 1 is broadcast. Arrays of the tape's dtype are never copied, and are
        read fastest when their batch axis is the contiguous one.
        """
        assembly = self.assembly
        parts = [inputs] if isinstance(inputs, np.ndarray) else inputs
        feeds, width = [], 0
        for part in parts:
            feeds.append((assembly.input_offset + width * self.lanes, np.require(part, self.dtype, "A")))
            width += part.shape[2]
        if width != self._input_size:
            raise ValueError(f"the graph takes {self._input_size} inputs, not {width}")
        starts = [
            (assembly.state_offset, self._for_each_lane(state, self._initial_state)),
            (assembly.lane_parameter_offset, self._for_each_lane(per_lane, self._lane_defaults)),
        ]
        batch = next((len(array) for _, array in feeds + starts if len(array) != 1), 1)
        steps = next((part.shape[1] for part in parts if part.shape[1] != 1), 1)
        outputs = self._empty(batch, steps, self._output_size)
        final = self._empty(batch, 1, self._initial_state.size)
        sinks = [(assembly.outputs[name][0], outputs[..., span]) for name, span in self._columns.items()]
        self.machine.run(batch, steps, starts, feeds, sinks, [(assembly.state_offset, final)])
        work.spend(work.PRICES.call + -(-batch // self.lanes) * steps * self._step_ns)
        totals = {name: self._view(*place).copy() for name, place in self._totals.items()}
        return Run(outputs, final[:, 0], totals, self._columns)

    def map(self, rows: ArrayLike) -> Array:
        """outputs[rows, output_size] of one step from the initial state on each of rows[rows, input_size]."""
        return self.run(np.asarray(rows)[:, None]).outputs[:, 0]

    def _price_of_a_step(self, instructions: int) -> float:
        prices = work.PRICES
        elements = sum(node.size for node in self.graph.nodes if node.args)
        each = prices.element if self.lanes == 1 else prices.lane_byte * self.lanes * self.dtype.itemsize
        moved = self.lanes * (self._input_size + self._output_size)
        return prices.instruction * instructions + each * elements + prices.value * moved

    def _view(self, offset: int, size: int) -> Array:
        return self.workspace[offset : offset + size]

    def _for_each_lane(self, values: ArrayLike | None, default: Array) -> Array:
        array = default if values is None else np.require(values, self.dtype, "A")
        if array.shape[-1] != default.size:
            raise ValueError(f"expected {default.size} values for each lane, not {array.shape[-1]}")
        return array[None, None] if array.ndim == 1 else array[:, None]

    def _empty(self, batch: int, steps: int, size: int) -> Array:
        if self.lanes == 1:
            return np.empty((batch, steps, size), self.dtype)
        return np.empty((steps, size, batch), self.dtype).transpose(2, 0, 1)


class Stepper:
    """Runs a graph a step at a time: `step(inputs)` gives the outputs, and `state` may be written to."""

    def __init__(self, graph: Graph, dtype: DTypeLike = np.float64) -> None:
        self.tape = tape = Tape(graph, dtype=dtype, lanes=1)
        self.step = tape.machine.step
        self.state = tape.workspace[tape.assembly.state_offset :][: tape.graph.initial_state.size]
        self.reset()

    def reset(self) -> None:
        self.state[:] = self.tape.graph.initial_state
