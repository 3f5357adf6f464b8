"""The extended Kalman filter of a cart-pole that also follows its pole's mass.

    python benchmarks/estimation.py

Its consistency over 1,000 runs, a doubled mass, ten hours in float32, and its step on the emulated Cortex-M4F
beside dense_filter.c, which gets the best of three sets of flags.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import chi2

import rigloop
from rigloop.tasks.verify import measure_c
from rigloop_codegen.backends.tape import Tape

sys.path.insert(0, str(Path(__file__).parents[1] / "host" / "tests"))
from filters import MASS, covariance_of, estimation_errors, noisy_cart, process_covariance

PEER_FLAGS = ("-O2", "-O3", "-O3 -funroll-loops")
HEADER = """#include <stdint.h>
#define MODEL_INPUTS 3
#define MODEL_OUTPUTS 5
typedef struct { float x[5], p[25]; } model_state;
void model_reset(model_state *s);
uint8_t model_step(model_state *s, const float *in, float *out);
"""


def consistency():
    runs = 1000
    estimator = rigloop.observe("cartpole", noisy_cart(), follow=[MASS], parameters={"cart_dry_friction": 0})
    errors, covariances = estimation_errors(estimator, runs, 1000, seed=1)
    squares = np.einsum("rki,rki->rk", errors, np.linalg.solve(covariances, errors[..., None])[..., 0])
    low, high = chi2.ppf([0.025, 0.975], 5 * runs) / runs
    means = squares[:, 100:].mean(axis=0)
    print(
        f"Mean of e' P^-1 e over {runs} runs of 10 s, after the first second: {means.mean():.3f}, "
        f"for 5 states. {np.mean((low < means) & (means < high)):.1%} of the steps are in the 95 % interval, "
        f"{low:.2f} to {high:.2f}."
    )


def doubled_mass(rig):
    """On a simulated device, with counts and dry friction. The mass doubles after 10 s of 30."""
    worst = []
    for seed in range(200, 210):
        with rigloop.connect(rig, "sim:native", seed=seed) as device:
            device.start(30, excite=rigloop.Excitation("multisine", seed=seed))
            device.wait(10)
            device.port.set_parameters(**{MASS: 0.4})
            device.wait()
            log = device.stop().check().log
        errors = np.abs(log[f"{MASS}_estimate"] / 0.4 - 1)
        worst.append((log.time_s[errors > 0.05][-1] - 10, errors[log.time_s > 20].max()))
    settled_s, error = np.max(worst, axis=0)
    print(f"A doubled mass, the worst of 10: within 5 % after {settled_s:.1f} s, {error:.1%} after 10 s.")
    return log


def ten_hours(estimator, rows):
    """The log over and over, each time with its jump back to the start, and then as long at rest."""
    tapes = [Tape(estimator.graph, dtype=dtype, lanes=1) for dtype in (np.float32, np.float64)]
    states = [None, None]
    least = np.inf
    gap = 0
    for block in [rows] * 600 + [0 * rows] * 600:
        runs = [tape.run(block[None], state) for tape, state in zip(tapes, states, strict=True)]
        states = [run.state for run in runs]
        covariance = covariance_of(tapes[0].graph, states[0].astype(float))[0]
        deviations = np.sqrt(np.diag(covariance))
        least = min(least, np.linalg.eigvalsh(covariance / np.outer(deviations, deviations)).min())
        gap = max(
            gap,
            np.max(np.abs(runs[0].outputs[0, -1] - runs[1].outputs[0, -1]) / deviations / [1, 1, 1, 1, 0.2]),
        )
    print(
        f"Ten hours in float32: the correlation matrix's least eigenvalue is {least:.2g}, and the "
        f"estimates are within {gap:.2g} deviations of float64's."
    )


def instructions(rig, rows):
    estimator = rigloop.observe("cartpole", rig, follow=[MASS])
    ours = rigloop.verify(estimator, "m4", log=rows)
    sizes = np.array([1, 1, 1, 1, 0.2])
    scaling = np.outer(sizes, sizes)
    graph = Tape(estimator.graph).graph
    plant = rigloop.builtin_plant("cartpole").parameters
    values = {
        "CART_KG": plant["cart_mass_kg"],
        "LENGTH_M": plant["length_m"],
        "GRAVITY": plant["gravity_m_s2"],
        "CART_FRICTION": plant["cart_viscous_friction"],
        "POLE_FRICTION": plant["pole_viscous_friction"],
        "DRY_FRICTION": plant["cart_dry_friction"],
        "DT_S": estimator.dt_s,
        "START": [0, 0, 0, 0, plant[MASS]],
        "START_COVARIANCE": covariance_of(graph, graph.initial_state[None])[0] * scaling,
        "PROCESS": process_covariance(estimator) * scaling,
        "SENSORS": np.diag(list(estimator.info["filter"]["sensor_noise"].values())) ** 2,
    }
    texts = {name: ", ".join(f"{x:.8e}f" for x in np.ravel(value)) for name, value in values.items()}
    defines = "".join(
        f"#define {n} {{{t}}}\n" if "," in t else f"#define {n} {t}\n" for n, t in texts.items()
    )
    print(f"Instructions of the longest step on the Cortex-M4F: {ours.instructions:,}.")
    for joseph, title in ((1, "Joseph's form"), (0, "the short form, made symmetric")):
        source = Path(__file__).with_name("dense_filter.c").read_text()
        files = {"model.h": f"{HEADER}{defines}#define JOSEPH {joseph}\n", "model.c": source}
        tried = [measure_c(files, "m4", rows, 5, flags=flags.split()) for flags in PEER_FLAGS]
        outputs, best = min(tried, key=lambda each: each[1].instructions)
        assert abs(outputs[-1, 4] / estimator.simulate(rows)[-1, 4] - 1) < 0.05
        print(
            f"  By hand, in {title}: {best.instructions:,}, or {best.instructions / ours.instructions:.2f} x."
        )


def main():
    consistency()
    with tempfile.TemporaryDirectory() as folder:
        rigloop.init(folder, example="cartpole")
        log = rigloop.run(folder, "sim:native", excite="multisine", seconds=20, seed=100).log
        plain = rigloop.load_rig(folder)
        estimator = rigloop.observe(
            "cartpole", folder, follow=[MASS], log=log, output=Path(folder, "filter.rlm")
        )
        with Path(folder, "rig.toml").open("a") as file:
            file.write('\n[estimator]\nmodel = "filter.rlm"\n')
        log = doubled_mass(folder)
        rows = np.column_stack([log["x"], log["theta"], np.append(0, log["force"][:-1])])
        ten_hours(estimator, rows)
        instructions(plain, rows[:300])


if __name__ == "__main__":
    main()
