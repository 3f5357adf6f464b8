"""Systems from python-control, in a form that survives float32."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import block_diag, companion, matrix_balance, schur

from rigloop.extras import import_extra
from rigloop.system import Channel, System
from rigloop.system.linear import Linear
from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array
from rigloop_codegen.rounding import PROBE_ROWS, float32_error, probe_rows

if TYPE_CHECKING:
    from control import LTI

HARMLESS_ERROR = 1e-5  # of an output's range


def from_control(model: "LTI", dt_s: float | None = None) -> System:
    """A python-control system, with its signals' names. A continuous one is held over `dt_s`.

    It keeps its own states, unless float32 would spoil them, as it does a slow filter's companion form.
    """
    control = import_extra("control", "control")
    is_matrix = isinstance(model, control.TransferFunction) and not model.issiso()
    sampled = control.ss(*_realised(model), model.dt) if is_matrix else control.ss(model)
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


def _realised(matrix: "LTI") -> tuple[Array, Array, Array, Array]:
    """A transfer matrix in state space, for which python-control needs Slycot.

    Entries of a row that have one denominator share its states, in observer form. Two integrators that feed
    one output would otherwise grow without bound while their sum stays small.
    """
    blocks: dict[tuple[int, tuple[float, ...]], Array] = {}  # b, by output and denominator
    d = np.zeros((matrix.noutputs, matrix.ninputs))
    for i, j in np.ndindex(d.shape):
        top, bottom = (np.asarray(each[i][j]) / matrix.den[i][j][0] for each in (matrix.num, matrix.den))
        if len(top) > len(bottom):
            raise UserError(f"Entry [{i}, {j}] has more zeros than poles. Give its derivative a filter.")
        top = np.pad(top, (len(bottom) - len(top), 0))
        d[i, j] = top[0]
        if (rest := top[1:] - top[0] * bottom[1:]).any():
            blocks.setdefault((i, tuple(bottom)), np.zeros((len(rest), matrix.ninputs)))[:, j] = rest
    if not blocks:
        raise UserError("The system needs a state, and this one is a constant gain.")
    a = block_diag(*(companion(bottom).T for _, bottom in blocks))
    c = np.hstack([np.outer(np.eye(matrix.noutputs)[i], np.eye(len(b))[0]) for (i, _), b in blocks.items()])
    return a, np.vstack(list(blocks.values())), c, d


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
