"""Systems from python-control, in a form that survives float32."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import matrix_balance, schur

from rigloop.extras import import_extra
from rigloop.system import Channel, System
from rigloop.system.linear import Linear
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.rounding import PROBE_ROWS, float32_error, probe_rows

if TYPE_CHECKING:
    from control import LTI

HARMLESS_ERROR = 1e-5  # of an output's range


def from_control(model: "LTI", dt_s: float | None = None) -> System:
    """A python-control system, with its signals' names. A continuous one is held over `dt_s`.

    It keeps its own states, unless float32 would spoil them, as it does a slow filter's companion form.
    """
    sampled = import_extra("control", "control").ss(model)
    if sampled.isctime(strict=True) and dt_s:
        sampled = sampled.sample(dt_s)
    if isinstance(sampled.dt, bool) or not sampled.dt or (dt_s and sampled.dt != dt_s) or not sampled.nstates:
        raise UserError(f"The system needs a state and one sample time, not {sampled.dt} and dt_s={dt_s}.")
    linear = Linear(sampled.A, sampled.B, sampled.C, sampled.D, float(sampled.dt))
    x = ops.state("state", np.zeros(len(linear.a)))
    u = ops.input("input", sampled.ninputs)
    graph = Graph([u], {"outputs": linear.c @ x + linear.d @ u}, {x: linear.a @ x + linear.b @ u})
    if (error := float32_error(graph, probe_rows(u.size))) > HARMLESS_ERROR:
        linear = _triangular(linear)
        # Poles near 1 lose their digits in a, and keep them in a - I.
        change = (linear.a - np.eye(x.size)) @ x + linear.b @ u
        other = Graph([u], {"outputs": linear.c @ x + linear.d @ u}, {x: x + change})
        graph = other if float32_error(other, probe_rows(u.size)) < error else graph
    inputs, outputs = (tuple(map(Channel, names)) for names in (model.input_labels, model.output_labels))
    return System(graph, inputs, outputs, linear.dt_s, "linear", estimated=("state",))


def _triangular(linear: Linear) -> Linear:
    """The real Schur form, whose poles stand on the diagonal, where rounding hardly moves them.

    Each state is scaled to the size of its largest response to an impulse.
    """
    balanced, (scales, _) = matrix_balance(linear.a, permute=False, separate=True)
    a, basis = schur(balanced)
    b = basis.T @ (linear.b / scales[:, None])
    c = (linear.c * scales) @ basis
    response = b
    sizes = np.zeros(len(a))
    for _ in range(PROBE_ROWS):
        sizes = np.maximum(sizes, np.abs(response).max(axis=1))
        response = a @ response / max(np.abs(np.diag(a)).max(), 1)
    sizes[~((sizes > 0) & np.isfinite(sizes))] = 1
    return Linear(a * sizes / sizes[:, None], b / sizes[:, None], c * sizes, linear.d, linear.dt_s)
