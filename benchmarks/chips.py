"""Networks on the emulated Uno, Cortex-M4F and M0+: Rigloop's float and fixed C beside emx-onnx-cgen's.

    pip install emx-onnx-cgen     # anywhere on PATH
    python benchmarks/chips.py [--held-out]

The peer gets the better of two sets of flags. It keeps its weights in RAM, so its AVR is the Mega, which
has the Uno's core. It has no streaming, so its GRU is one step with the state as an input.
`--held-out` runs shapes that nothing was tuned on.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from tabulate import tabulate
from torch import nn

from rigloop.tasks.codegen import prepare
from rigloop.tasks.verify import BudgetError, measure_c, verify
from rigloop_codegen.evaluate import relative_error

sys.path.insert(0, str(Path(__file__).parents[1] / "codegen" / "tests"))
from networks import Rbf, Recurrent, export, mlp

NETWORKS = {
    "MLP 3-32-32-1 relu": lambda: (mlp([3, 32, 32, 1], nn.ReLU), 3),
    "MLP 4-16-16-1 tanh": lambda: (mlp([4, 16, 16, 1], nn.Tanh), 4),
    "GRU 8 in, 16 units": lambda: (Recurrent(nn.GRU, 8, 16), 8),
    "RBF 4 in, 20 centres": lambda: (Rbf(4, 20), 4),
}
HELD_OUT = {
    "MLP 7-19-11-2 relu": lambda: (mlp([7, 19, 11, 2], nn.ReLU), 7),
    "MLP 5-45-3 sigmoid": lambda: (mlp([5, 45, 3], nn.Sigmoid), 5),
    "GRU 3 in, 9 units": lambda: (Recurrent(nn.GRU, 3, 9), 3),
    "RBF 6 in, 13 centres": lambda: (Rbf(6, 13), 6),
}
PEER_FLAGS = ("-O2", "-O3 -funroll-loops")
HEADER = """#include <stdint.h>
#define MODEL_INPUTS {inputs}
#define MODEL_OUTPUTS {outputs}
typedef struct {{ uint8_t unused; }} model_state;
void model_reset(model_state *s);
uint8_t model_step(model_state *s, const float *in, float *out);
"""
WRAPPER = """
#include "model.h"
void model_reset(model_state *s) {{ (void)s; }}
uint8_t model_step(model_state *s, const float *in, float *out) {{ (void)s; peer({arguments}); return 0; }}
"""


class OneStep(nn.Module):
    def __init__(self, core):
        super().__init__()
        self.core = core

    def forward(self, x, h):
        return self.core(x, h)[1]


def peer(module, inputs, folder, board):
    """The peer's least cost of a step, or why there is none."""
    if isinstance(module, Recurrent):
        example = torch.zeros(1, 1, inputs), torch.zeros(1, 1, module.core.hidden_size)
        path = export(OneStep(module.core), example, folder / "peer.onnx")
    else:
        path = export(module, torch.zeros(1, inputs), folder / "peer.onnx")
    options = [
        "--model-name",
        "peer",
        "--large-temp-threshold",
        "0",
        "--fp32-accumulation-strategy",
        "simple",
    ]
    subprocess.run(
        ["emx-onnx-cgen", "compile", path, folder / "peer.c", *options], check=True, capture_output=True
    )
    system = prepare(path)
    offsets = [0, inputs][: len(onnx.load(path).graph.input)]
    arguments = ", ".join([*(f"(const void *)(in + {offset})" for offset in offsets), "(void *)out"])
    files = {
        "model.h": HEADER.format(inputs=len(system.inputs), outputs=len(system.outputs)),
        "model.c": (folder / "peer.c").read_text() + WRAPPER.format(arguments=arguments),
    }
    rows, costs = np.random.default_rng(1).normal(size=(20, len(system.inputs))), []
    for flags in PEER_FLAGS:
        try:
            outputs, cost = measure_c(files, board, rows, len(system.outputs), flags=[*flags.split(), "-w"])
        except BudgetError:
            continue
        assert relative_error(outputs, system.simulate(rows)) < 1e-4
        costs.append(cost.cycles or cost.instructions)
    return min(costs, default="does not fit")


def main():
    table = []
    for name, make in (HELD_OUT if "--held-out" in sys.argv else NETWORKS).items():
        torch.manual_seed(0)
        module, inputs = make()
        stream = isinstance(module, Recurrent)
        calibration, fresh = np.split(np.random.default_rng(0).normal(size=(1100, inputs)), [1000])
        with tempfile.TemporaryDirectory() as scratch:
            path = export(
                module, torch.zeros((1, 3, inputs) if stream else (1, inputs)), Path(scratch, "net.onnx")
            )
            for board in ("uno", "m4", "m0"):
                exact = verify(path, board, log=fresh[:20], stream=stream)
                fixed = verify(
                    path, board, log=fresh, stream=stream, precision="fixed", calibration=calibration
                )
                costs = [each.cycles or each.instructions for each in (exact, fixed)]
                others = peer(module, inputs, Path(scratch), board.replace("uno", "mega"))
                table.append(
                    [
                        name,
                        board,
                        others,
                        *costs,
                        f"{fixed.max_error:.3%}",
                        fixed.ram_bytes,
                        fixed.flash_bytes,
                    ]
                )
    print(
        "Cycles on the uno, and instructions on the m4 and m0. Error, RAM and flash are those of fixed point."
    )
    print(
        tabulate(
            table,
            ["network", "board", "peer", "float", "fixed", "error", "RAM", "flash"],
            "github",
            intfmt=",",
        )
    )


if __name__ == "__main__":
    main()
