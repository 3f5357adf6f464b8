"""Finds the conversion that keeps the most arithmetic in integers within an error target."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import CheckError, UserError
from rigloop_codegen.evaluate import FIXED_TOLERANCE, relative_error
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array, Op
from rigloop_codegen.passes.quantize.arithmetic import HEADROOM
from rigloop_codegen.passes.quantize.convert import Conversion, has_weights
from rigloop_codegen.passes.simplify import simplify, without_unused_states
from rigloop_codegen.passes.solvers import refuse_solvers

TARGET_ERROR = 0.002  # of each output's range; layers go back to float until this is met
LEAST_INTEGER_SHARE = 0.5
SMALLEST_LAYER = 8  # multiplications; below it, converting costs more than it saves
ONE_RUN_HEADROOM = 3.0
SAMPLED_VALUES = 10_000_000


@dataclass(frozen=True)
class Quantized:
    graph: Graph
    error: float  # the largest on the calibration rows, as a share of that output's range
    integer_share: float  # of the multiplications by constant matrices


def quantize(
    graph: Graph, calibration: Array, tolerance: float = FIXED_TOLERANCE, *, is_one_run: bool = False
) -> Quantized:
    """`calibration[rows, input_size]` is a run of typical inputs, which sets every value's range.

    With `is_one_run` it is one closed-loop run of many that differ, so the ranges get more room.
    """
    refuse_solvers(graph, "fixed point")
    headroom = ONE_RUN_HEADROOM if is_one_run else HEADROOM
    graph = simplify(without_unused_states(graph.frozen()))
    layers = [node for node in graph.nodes if has_weights(node) and prod(node.dims) >= SMALLEST_LAYER]
    if not layers:
        raise UserError(
            "Fixed point speeds up products with constant matrices, and this model has none. Use float."
        )
    samples = _sample(graph, calibration)
    expected = _run(graph, calibration)
    if not np.isfinite(expected).all():
        raise UserError("The model's outputs are not finite on the calibration rows. Check them for gaps.")
    total = sum(prod(layer.dims) for layer in layers)

    def attempt(chosen: Collection[Node], bold: bool) -> Quantized:
        share = sum(prod(layer.dims) for layer in chosen) / total
        try:
            converted = simplify(Conversion(graph, samples, chosen, bold, headroom).graph)
        except ArithmeticError:
            return Quantized(graph, np.inf, share)
        return Quantized(converted, relative_error(_run(converted, calibration), expected), share)

    target, best = min(TARGET_ERROR, tolerance), attempt(layers, bold=True)
    if best.error > target:
        alone = {layer: attempt([layer], bold=False).error for layer in layers}
        remaining = sorted(layers, key=lambda layer: alone[layer] ** 2 / prod(layer.dims))
        while best.error > target and sum(prod(n.dims) for n in remaining) >= LEAST_INTEGER_SHARE * total:
            # A slower conversion has to earn its place.
            if (candidate := attempt(remaining, bold=False)).error < max(target, 0.7 * best.error):
                best = candidate
            remaining.pop()
    if best.error > tolerance:
        raise CheckError(
            f"Fixed point is off by {best.error:.2%} of the output range, and {tolerance:.2%} is allowed. "
            "Use --precision float, calibrate on a log with a narrower range, or raise --tolerance.",
            {"max_error": best.error},
        )
    return best


def _run(graph: Graph, inputs: Array) -> Array:
    return Tape(graph, lanes=1).run(inputs[None]).outputs[0, :]


def _sample(graph: Graph, inputs: Array) -> Mapping[Node, Array]:
    """Every node's values. Of a long run, evenly spaced rows are kept, and those with extreme inputs."""
    watched = {str(i): node for i, node in enumerate(graph.nodes) if node.op is not Op.CONSTANT}
    tape = Tape(Graph(graph.inputs, watched, graph.updates), lanes=1)
    block = max(SAMPLED_VALUES // tape.graph.output_size, 100)
    keep = np.zeros(len(inputs), dtype=bool)
    keep[:: -(-len(inputs) // block)] = keep[inputs.argmin(axis=0)] = keep[inputs.argmax(axis=0)] = True
    kept, state = [], None
    for start in range(0, len(inputs), block):
        run = tape.run(inputs[None, start : start + block], state)
        kept.append(run.outputs[0, keep[start : start + block]])
        state = run.state
    values = np.concatenate(kept)
    return {watched[name]: values[:, span] for name, span in spans(watched).items()}
