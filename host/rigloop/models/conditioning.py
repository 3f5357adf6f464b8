"""Causal filters and decimation in front of a model. They are part of its graph, and so of its C."""

from dataclasses import dataclass, replace

import numpy as np

from rigloop.models.data import FEWEST_ROWS, Data
from rigloop.models.training import Piece
from rigloop.models.training.structure import substituted
from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.delays import expand_delays

BAND_ORDER, ANTI_ALIAS_ORDER = 4, 8
ANTI_ALIAS_RIPPLE_DB, ANTI_ALIAS_EDGE = 0.05, 0.8  # the edge is a share of the new Nyquist frequency


@dataclass(frozen=True)
class Conditioning:
    """Inputs and outputs pass the same filter, which leaves a linear relation between them as it is."""

    sections: Array  # second-order sections [count, 6]
    decimate: int

    @staticmethod
    def design(band_hz: tuple[float, float] | None, decimate: int, raw: Data) -> "Conditioning":
        from scipy import signal

        dt_s = raw.dt_s
        longest = max(len(piece.inputs) for piece in raw.pieces)
        if not 1 <= decimate <= longest // FEWEST_ROWS:
            raise UserError(
                f"--decimate takes 1 to {longest // FEWEST_ROWS} here, not {decimate}: a fit needs "
                f"{FEWEST_ROWS} of the {longest:,} rows."
            )
        sections = [np.empty((0, 6))]
        if band_hz:
            if dt_s is None:
                raise UserError("--band needs the log's time step. Name the time with --time, or pass --dt.")
            (low, high), nyquist_hz = band_hz, 0.5 / dt_s
            if not 0 <= low < min(high, nyquist_hz):
                raise UserError(f"--band takes LOW,HIGH in Hz, with LOW under HIGH and under {nyquist_hz:g}.")
            for edge, kind in ((low, "highpass"), (high, "lowpass")):
                if 0 < edge < nyquist_hz:
                    sections.append(signal.butter(BAND_ORDER, edge / nyquist_hz, kind, output="sos"))
        if decimate > 1:
            edge = ANTI_ALIAS_EDGE / decimate
            sections.append(signal.cheby1(ANTI_ALIAS_ORDER, ANTI_ALIAS_RIPPLE_DB, edge, output="sos"))
            sections[-1][0, :3] *= 10 ** (ANTI_ALIAS_RIPPLE_DB / 20)  # a gain of 1 at rest
        return Conditioning(np.concatenate(sections), decimate)

    def filter(self, size: int) -> Graph:
        """It starts at rest on the first sample."""
        raw, started, held = (
            ops.input("raw", size),
            ops.state("started", 0),
            ops.state("first", np.zeros(size)),
        )
        first = ops.select(started, held, raw)
        x, updates = raw - first, {started: ops.constant(1), held: first}
        for i, (b0, b1, b2, _, a1, a2) in enumerate(self.sections):
            near, far = (ops.state(f"section{i}.{name}", np.zeros(size)) for name in ("near", "far"))
            y = b0 * x + near
            updates |= {near: b1 * x - a1 * y + far, far: b2 * x - a2 * y}
            x = y
        rest_gain = round(np.prod(self.sections[:, :3].sum(axis=1) / self.sections[:, 3:].sum(axis=1)))
        return Graph([raw], {"filtered": x + first if rest_gain else x}, updates)

    def apply(self, data: Data) -> Data:
        """What the model behind the filter sees."""
        tapes = [Tape(self.filter(len(channels)), lanes=1) for channels in (data.inputs, data.outputs)]
        pieces = [
            Piece(
                *(
                    tape.run(x[None]).outputs[0, :: self.decimate]
                    for tape, x in zip(tapes, piece, strict=True)
                )
            )
            for piece in data.pieces
        ]
        return replace(data, pieces=pieces, dt_s=data.dt_s and data.dt_s * self.decimate)

    def around(self, system: System, raw: Data) -> System:
        """The model for raw samples."""
        misfit = system.misfit and self._behind(system.misfit, len(raw.inputs))
        if self.decimate > 1:  # a log's rows no longer line up with the steps of its states
            system = replace(system, feedback={}, estimated=())
            misfit = None
        summary = f"filter: {len(self.sections)} second-order sections"
        summary += f"; the model steps every {self.decimate} rows" * (self.decimate > 1)
        return replace(
            system,
            graph=self._behind(system.graph, len(raw.inputs)),
            dt_s=raw.dt_s,
            misfit=misfit,
            equations=None,
            output_filter=self.filter(len(raw.outputs)),
            info={**system.info, "summary": f"{summary}\n{system.info['summary']}"},
        )

    def _behind(self, graph: Graph, size: int) -> Graph:
        raw = ops.input("raw inputs", size)
        filtered, updates = self.filter(size).inline(raw, "filter.")
        inner = _gated(graph, self.decimate) if self.decimate > 1 else graph
        inputs = [raw, *inner.inputs[1:]]
        return substituted(
            inner, inputs, {**inner.updates, **updates}, {inner.inputs[0]: filtered["filtered"]}
        )


def _gated(graph: Graph, every: int) -> Graph:
    """Steps on one row in `every`, and holds its outputs in between."""
    graph, phase = expand_delays(graph), ops.state("decimation.phase", 0)
    updates: dict[Node, Node] = {state: ops.select(phase, state, new) for state, new in graph.updates.items()}
    outputs = {}
    for name, node in graph.outputs.items():
        held = ops.state(f"decimation.{name}", np.zeros(node.size))
        outputs[name] = updates[held] = ops.select(phase, held, node)
    updates[phase] = ops.select(phase < every - 1, phase + 1, 0)
    return Graph(graph.inputs, outputs, updates, graph.parameters)
