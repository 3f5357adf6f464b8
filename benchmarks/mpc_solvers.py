"""For mpc.py: a solver's C in closed loop on the host, its cost on an emulator, and DAQP as such a solver."""

import ctypes
import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from mpc_problems import STARTS, Case

from rigloop.tasks.verify import measure_c
from rigloop_codegen.backends.c.text import initialiser

BUSIEST = 6  # runs that are counted on the emulators, chosen by the basic blocks of their worst step
PEER_SOURCES = ("daqp.c", "auxiliary.c", "factorization.c")
PEER_FLAGS = ["-DDAQP_SINGLE_PRECISION", "-DDAQP_NO_SOFT_WEIGHTS", "-w"]
PEER_HORIZONS = (1, 2, 3, 4, 5, 7, 10, 14, 20, 30, 40, 50)
PEER_STRIDES = (1, 2, 4, 8)  # between the steps at which the states are limited
PEER_CAPS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 40)  # on its iterations

# The closed loop on the host. The compiler calls the first function at each basic block of a solver.
DRIVER = """#include "model.h"
static int blocks;
void __sanitizer_cov_trace_pc(void) { blocks++; }
void run(int steps, const double *ab, double *points, int *most) {
    enum { N = MODEL_INPUTS, M = MODEL_OUTPUTS };
    static model_state s;
    float in[N], out[M];
    model_reset(&s);
    for (double *x = points; steps--; x += N + M) {
        for (int i = 0; i < N; i++) in[i] = x[i];
        blocks = 0;
        model_step(&s, in, out);
        if (blocks > *most) *most = blocks;
        for (int i = 0; i < M; i++) x[N + i] = out[i];
        for (int i = 0; i < N; i++)
            for (int j = 0; j < N + M; j++) x[N + M + i] += ab[i * (N + M) + j] * x[j];
    }
}
"""
PEER_HEADER = """#include <stdint.h>
#define MODEL_INPUTS {n}
#define MODEL_OUTPUTS {m}
typedef struct {{ uint8_t unused; }} model_state;
void model_reset(model_state *s);
uint8_t model_step(model_state *s, const float *in, float *out);
"""
# A static least-distance workspace, with the commands' bounds as DAQP's cheaper simple bounds.
PEER = """#include "model.h"
#include "daqp.h"
enum {{ V = {moves}, R = {rows}, K = R + 1 }};
{tables}
int cap = {cap};
static float upper[R], lower[R], u[V], lam[K], star[K], L[K * (K + 1) / 2], D[K], xldl[K], zldl[K];
static int sense[R], set[K];
static DAQPSettings settings = {{.primal_tol = 1e-3f, .dual_tol = 1e-12f, .zero_tol = 1e-11f,
    .pivot_tol = 1e-8f, .progress_tol = 1e-14f, .fval_bound = 1e30f, .rho_soft = 1e-6f,
    .cycle_tol = 10, .sing_tol = 3.7e-11f, .refactor_tol = 1e-9f}};
static DAQPWorkspace work = {{.n = V, .m = R, .ms = V, .M = (float *)M, .Rinv = (float *)Rinv,
    .dupper = upper, .dlower = lower, .sense = sense, .scaling = (float *)scaling, .x = u, .u = u,
    .lam = lam, .lam_star = star, .L = L, .D = D, .xldl = xldl, .zldl = zldl, .WS = set,
    .settings = &settings}};
void model_reset(model_state *s) {{
    for (int i = 0; i < R; i++) sense[i] = i < V ? 0 : DAQP_SOFT;
    settings.iter_limit = cap + 1;
    reset_daqp_workspace(&work);
}}
uint8_t model_step(model_state *s, const float *in, float *out) {{
    for (int i = 0; i < R; i++) {{
        float shift = 0;
        for (int j = 0; j < MODEL_INPUTS; j++) shift += F[i * MODEL_INPUTS + j] * in[j];
        upper[i] = scaling[i] - shift;
        lower[i] = -scaling[i] - shift;
    }}
    work.reuse_ind = 0;
    daqp_ldp(&work);
    for (int i = 0; i < MODEL_OUTPUTS; i++) {{
        float sum = scaling[i] - upper[i];
        for (int j = i; j < V; j++) sum += Rinv[DAQP_R_OFFSET(i, V) + j] * u[j];
        sum /= scaling[i];
        out[i] = sum > 1 ? 1 : sum < -1 ? -1 : sum;
    }}
    return 0;
}}
"""


class Solver:
    """C with the interface of generated code, built for the host."""

    def __init__(self, case: Case, files: dict[str, str], folder: Path, objects=()) -> None:
        self.case = case
        self.files = files
        own = Path(tempfile.mkdtemp(dir=folder))
        for name, text in (files | {"driver.c": DRIVER}).items():
            (own / name).write_text(text)
        build = ["gcc", "-O1", "-fPIC", f"-I{folder}", *PEER_FLAGS]
        subprocess.run([*build, "-c", "-fsanitize-coverage=trace-pc", "model.c"], cwd=own, check=True)
        subprocess.run(
            [*build, "-shared", "driver.c", "model.o", *objects, "-lm", "-o", "a.so"], cwd=own, check=True
        )
        self.library = ctypes.CDLL(str(own / "a.so"))

    def run(self, which: str) -> bool:
        """Whether it meets the bar on these starts."""
        case = self.case
        self.points = np.zeros((STARTS, case.given["steps"] + 1, case.n + case.m))
        self.points[:, 0, : case.n] = case.given[f"{which}_starts"]
        self.blocks = np.zeros((STARTS, 1), np.intc)
        step = np.hstack([case.a, case.b])
        for points, blocks in zip(self.points, self.blocks, strict=True):
            self.library.run(case.given["steps"], step.ctypes, points.ctypes, blocks.ctypes)
        with np.errstate(all="ignore"):
            costs, violations = case.quality(self.points)
        self.excess = costs / case.given[f"{which}_exact_costs"] - 1
        self.violation = violations.max()
        return self.excess.mean() <= 0.01 and self.excess.max() <= 0.05 and self.violation <= 0.01

    def measure(self, board: str, flags=()):
        """A run ends with no row active, so the next starts as after a reset."""
        points = np.vstack(self.points[np.argsort(-self.blocks[:, 0])[:BUSIEST], :-1])
        states, commands = np.hsplit(points, [self.case.n])
        outputs, measurement = measure_c(self.files, board, states, self.case.m, flags=flags)
        assert np.quantile(np.abs(outputs - commands), 0.99) < 0.01
        return measurement


def peer_files(case: Case, horizon: int, stride: int, cap: int) -> dict[str, str]:
    hessian, linear, limits, offsets = case.condensed(horizon, stride)
    moves = len(hessian)
    limits = np.vstack([np.eye(moves), limits])
    rows = limits @ np.linalg.inv(np.linalg.cholesky(hessian).T)
    free = np.pad(offsets, [(moves, 0), (0, 0)]) - limits @ np.linalg.solve(hessian, linear)
    scaling = 1 / np.linalg.norm(rows, axis=1, keepdims=True)
    rows *= scaling
    arrays = {
        "Rinv": rows[np.triu_indices(moves)],
        "M": rows[moves:],
        "F": free * scaling,
        "scaling": scaling,
    }
    tables = [f"static const float {k}[] = {{{initialiser(v.ravel(), 'float')}}};" for k, v in arrays.items()]
    return {
        "model.h": PEER_HEADER.format(n=case.n, m=case.m),
        "model.c": PEER.format(moves=moves, rows=len(rows), tables="\n".join(tables), cap=cap),
    }


def tuned_peer(case: Case, folder: Path, sources: dict[str, str]) -> tuple[Solver, str]:
    """With the horizon, the state rows and the cap that meet the bar in the fewest basic blocks."""
    objects = sorted(folder.glob("*.o"))
    passed = []
    for horizon in PEER_HORIZONS:
        if horizon > case.given["N"] or len({each[1] for each in passed}) > 1:
            break
        for stride in [each for each in PEER_STRIDES if each == 1 or each < 2 * horizon]:
            solver = Solver(case, peer_files(case, horizon, stride, PEER_CAPS[-1]), folder, objects)
            for cap in PEER_CAPS if solver.run("test") else ():
                ctypes.c_int.in_dll(solver.library, "cap").value = cap
                if solver.run("tuning") and solver.run("test"):
                    passed.append((solver.blocks.max(), horizon, stride, cap, solver))
                    break
    _, horizon, stride, cap, solver = min(passed)
    solver.files = sources | peer_files(case, horizon, stride, cap)
    return solver, f"N = {horizon}, stride {stride}, cap {cap}"


def unpack_peer(archive: str, folder: Path) -> dict[str, str]:
    with tarfile.open(archive) as tar:
        paths = {Path(name).name: name for name in tar.getnames() if "/csrc/" in name}
        wanted = [name for name in paths if name.endswith(".h") or name in PEER_SOURCES]
        sources = {name: tar.extractfile(paths[name]).read().decode() for name in wanted}
    for name, text in sources.items():
        (folder / name).write_text(text)
    flags = ["-O1", "-fPIC", "-fsanitize-coverage=trace-pc", *PEER_FLAGS]
    subprocess.run(["gcc", "-c", *flags, *PEER_SOURCES], cwd=folder, check=True)
    return sources
