"""`rigloop verify`: agreement with the host, exact costs, and budgets."""

import numpy as np
import pytest

from rigloop.system import System
from rigloop.tasks.verify import measure_c, verify
from rigloop_codegen import ops
from rigloop_codegen.errors import CheckError
from rigloop_codegen.graph import Graph

HEADER = """
#include <stdint.h>
typedef struct { float sums[%d]; } model_state;
void model_reset(model_state *s);
uint8_t model_step(model_state *s, const float *in, float *out);
"""
PRELUDE = '#include "model.h"\nvoid model_reset(model_state *s) {}\n'
NAKED = (
    "__attribute__((naked)) uint8_t model_step(model_state *s, const float *in, float *out) { __asm__(%s); }"
)
SUMS = """uint8_t model_step(model_state *s, const float *in, float *out)
{
    volatile uint8_t scratch[%d];
    for (unsigned i = 0; i < sizeof scratch; i++) scratch[i] = 1;
    for (unsigned i = 0; i < sizeof s->sums / 4; i++) *out = s->sums[i] += *in;
    return 0;
}"""


def network(width, seed=0):
    rng, x = np.random.default_rng(seed), ops.input("x", 3)
    hidden = x
    for layer, (rows, columns) in enumerate([(width, 3), (width, width), (1, width)]):
        hidden = ops.parameter(f"w{layer}", rng.normal(0, columns**-0.5, (rows, columns))) @ ops.relu(
            hidden + 0.3
        )
    return System.from_graph(Graph([x], {"y": hidden}))


@pytest.mark.parametrize("board", ["native", "uno", "m4", "pico"])
def test_a_model_with_state_agrees_with_the_host_on_a_log(cli, tmp_path, board):
    u, state = ops.input("u", 12), ops.state("s", np.zeros(12))
    update = 0.9 * state + ops.tanh(u)
    model = System.from_graph(Graph([u], {"y": update}, {state: update}))
    model.save(tmp_path / "m.rlm")
    rows = np.random.default_rng(0).normal(size=(30, 12))
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header=",".join(model.input_names), comments="")
    result = cli("verify", tmp_path / "m.rlm", "--board", board, "--log", tmp_path / "log.csv")
    assert result["rows"] == 30 and result["max_error"] < 1e-5
    assert ("cycles" in result, "instructions" in result) == (board == "uno", board in ("m4", "pico"))


@pytest.mark.parametrize(
    ("board", "code", "field", "count"),
    [
        # 2 + 40 * (2 + 200 * 3 - 1 + 1 + 2) - 1, and 4 to return. Timer interrupts come meanwhile.
        (
            "uno",
            r'"ldi r24,0\n ldi r19,40\n 2: ldi r18,200\n nop\n"'
            r'"1: dec r18\n brne 1b\n dec r19\n brne 2b\n ret"',
            "cycles",
            24_165,
        ),
        ("m4", r'"movw r0,#1000\n 1: subs r0,#1\n bne 1b\n bx lr"', "instructions", 2002),
    ],
)
def test_the_step_alone_is_counted_exactly(board, code, field, count):
    files = {"model.h": HEADER % 1, "model.c": PRELUDE + NAKED % code}
    assert getattr(measure_c(files, board, np.zeros((5, 1)), 1)[1], field) == count


def test_ram_counts_the_state_and_the_measured_stack_and_must_fit():
    def measure(floats, stack_bytes):
        files = {"model.h": HEADER % floats, "model.c": PRELUDE + SUMS % stack_bytes}
        return measure_c(files, "uno", np.ones((3, 1)), 1)

    outputs, result = measure(100, 300)
    assert outputs[:, 0].tolist() == [1, 2, 3] and 700 <= result.ram_bytes < 730
    for floats, stack_bytes in ((488, 300), (350, 400)):  # 1,950 bytes of data; and data that fits alone
        with pytest.raises(CheckError, match=r"bytes of RAM .* the uno has 2,048"):
            measure(floats, stack_bytes)


def test_weights_stay_in_flash_and_a_missed_rate_names_fixed_point():
    with pytest.raises(CheckError, match=r"100 Hz leaves 10 ms.*precision=.fixed. it would meet") as failure:
        verify(network(32), "uno", rate_hz=100, max_rows=20)
    figures = failure.value.details
    assert figures["flash_bytes"] > 4 * 32 * 36 and figures["ram_bytes"] < 4 * 32 * 3


def test_a_model_too_large_for_flash_fails_with_the_numbers():
    with pytest.raises(CheckError, match=r"bytes.*32,256.*smaller model or a larger board"):
        verify(network(200), "uno", max_rows=20)


def test_a_mismatch_fails():
    x = ops.input("x")
    with pytest.raises(CheckError, match="differs from the host"):
        verify(System.from_graph(Graph([x], {"y": ops.sin(x + 1e6)})))
