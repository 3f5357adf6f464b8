"""What single precision does to a graph, told apart from what any small change does to it."""

import numpy as np

from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.evaluate import relative_error
from rigloop_codegen.graph import Graph
from rigloop_codegen.operations import Array

NUDGE = 1e-7  # of an input's range: about what float32 resolves of a signal that has no large offset
SENSITIVE = 1e-4  # of an output's range; a run that a nudge moves this far is chaotic, or unstable
TIPPED_SHARE = 0.01  # of the rows, in which the last bit may tip a comparison
PROBE_ROWS = 4000


def probe_rows(inputs: int) -> Array:
    """For a graph whose typical inputs are not known: a long step, and then noise."""
    noise = np.random.default_rng(0).standard_normal((PROBE_ROWS // 2, inputs))
    return np.vstack([np.ones_like(noise), noise])


@np.errstate(all="ignore")
def float32_error(graph: Graph, rows: Array) -> float:
    """The error of a run on rows[steps, inputs] in float32, as a share of its output's range.

    It counts only as far as the run can be reproduced at all: a chaotic model parts from itself.
    """
    tape = Tape(graph, lanes=1)
    exact = tape.run(rows[None]).outputs[0]
    jitter = NUDGE * np.ptp(rows, axis=0) * np.random.default_rng(0).choice([-1, 1], rows.shape)
    nudged = tape.run((rows + jitter)[None], tape.graph.initial_state * (1 + NUDGE)).outputs[0]
    so_far = np.maximum.accumulate(exact) - np.minimum.accumulate(exact)
    is_lost = ~(np.abs(nudged - exact) <= SENSITIVE * so_far + 10 * NUDGE * np.abs(exact)).all(axis=1)
    is_lost |= ~(np.abs(exact) < np.finfo(np.float32).max).all(axis=1)
    is_lost[0] = False  # no range has been spanned yet
    kept = slice(int(is_lost.argmax()) if is_lost.any() and graph.states else None)
    single = Tape(graph, dtype=np.float32, lanes=1).run(rows[None, kept]).outputs[0]
    exact = exact[kept]
    has_value = np.isfinite(exact).all(axis=1)
    return relative_error(single[has_value], exact[has_value], 1 - TIPPED_SHARE) if has_value.any() else 0.0
