"""Adaptive Runge-Kutta beside SciPy, CyRK and heyoka, on a forced double pendulum for 10 s.

Each solver gets the loosest tolerance, in steps of a quarter decade, at which its median error is under 1e-8.
Set-up and compilation are not timed. A peer that is not installed is left out:

    pip install --no-deps CyRK        and a C++ compiler
    conda install -c conda-forge heyoka.py    in the environment that has Rigloop
"""

import importlib.util
import subprocess
import sys
import sysconfig
import tempfile
import time
import timeit
from functools import cache, partial
from pathlib import Path

import numpy as np
import sympy
from scipy.integrate import solve_ivp

from rigloop.plants import plant_from_equations
from rigloop.system.ode import Solver

SECONDS, TARGET_ERROR = 10.0, 1e-8
STATES = a, b, da, db, t = sympy.symbols("a b da db t")
TIMES = np.array([0, SECONDS])
ALONE = 25  # trajectories that are solved one at a time: the error of a single one is a matter of luck

CYRK_MODULE = """
# distutils: language = c++
from libc.math cimport sin, cos, pow
from libcpp.vector cimport vector
from CyRK.cy.common cimport PreEvalFunc
from CyRK.cy.cysolver_api cimport cysolve_ivp, CySolveOutput, ODEMethod

cdef void rates(double* out, double t, double* y, char* args, PreEvalFunc before) noexcept nogil:
    cdef double a = y[0], b = y[1], da = y[2], db = y[3]
{body}

def solve(double[:, ::1] starts, double[:, ::1] ends, double seconds, double tolerance, bint high_order):
    cdef vector[double] start = vector[double](4)
    cdef CySolveOutput result
    for k in range(starts.shape[0]):
        for i in range(4):
            start[i] = starts[k, i]
        result = cysolve_ivp(rates, 0, seconds, start, ODEMethod.DOP853 if high_order else ODEMethod.RK45,
                             tolerance, tolerance / 100)
        for i in range(4):
            ends[k, i] = result.get().solution[4 * (result.get().size - 1) + i]
"""


def equations():
    """Two point masses of 0.8 kg on links of 1 m, in absolute angles."""
    sine, cosine = sympy.sin(a - b), sympy.cos(a - b)
    first = (4 * sympy.sin(2 * t) - 2.6 * da + 1.2 * db) * 1.25 - sine * db**2 - 19.62 * sympy.sin(a)
    second = 1.5 * (da - db) + sine * da**2 - 9.81 * sympy.sin(b)
    determinant = 2 - cosine**2
    return [da, db, (first - cosine * second) / determinant, (2 * second - cosine * first) / determinant]


def build_cyrk(folder):
    shared, results = sympy.cse(equations())
    lines = [f"    cdef double {name} = {sympy.ccode(value)}" for name, value in shared]
    lines += [f"    out[{i}] = {sympy.ccode(value)}" for i, value in enumerate(results)]
    (folder / "peer.pyx").write_text(CYRK_MODULE.format(body="\n".join(lines)))
    package = Path(importlib.util.find_spec("CyRK").origin).parent
    # CyRK's own __init__ imports numba, which its compiled solver does not use.
    sys.modules["CyRK"] = importlib.util.module_from_spec(importlib.util.find_spec("CyRK"))
    includes = [*(package / part for part in ("cy", "array", "optimize")), np.get_include()]
    flags = [f"-I{path}" for path in [*includes, sysconfig.get_paths()["include"]]]
    cython = [sys.executable, "-m", "cython", "-3", "--cplus", "-X", "cdivision=True,boundscheck=False"]
    subprocess.run([*cython, "peer.pyx"], cwd=folder, check=True)
    compiler = ["g++", "-std=c++20", "-O3", "-mavx2", "-mfma", "-shared", "-fPIC", "-w", *flags]
    subprocess.run([*compiler, "peer.cpp", "-o", "peer.so"], cwd=folder, check=True)
    sys.path.insert(0, str(folder))
    return importlib.import_module("peer")


def rigloop_solver(method):
    plant = plant_from_equations(dict(zip(STATES, [*equations(), 1], strict=True)))
    solver = Solver(plant, method)
    return lambda x, tol: solver.solve(x, TIMES, rtol=tol, atol=tol / 100)[:, -1, :4]


def scipy_solver(method):
    rates = sympy.lambdify([t, STATES[:4]], equations(), "math", cse=True)
    return lambda x, tol: solve_ivp(rates, TIMES, x[0, :4], method, rtol=tol, atol=tol / 100).y[:, -1:].T


def cyrk_solver(peer, high_order):
    def solve(x, tol):
        ends = np.empty((len(x), 4))
        peer.solve(np.ascontiguousarray(x[:, :4]), ends, SECONDS, tol, high_order)
        return ends

    return solve


def heyoka_solver(lanes, **options):
    """Taylor's method, compiled by LLVM for this very CPU, and anew for each tolerance."""
    import heyoka

    variables = heyoka.make_vars(*map(str, STATES[:4]))
    rates = [heyoka.from_sympy(rate, {t: heyoka.time}) for rate in equations()]
    system = list(zip(variables, rates, strict=True))

    @cache
    def compiled(tol):
        if lanes == 1:
            return heyoka.taylor_adaptive(system, np.zeros(4), tol=tol, fast_math=True, **options)
        return heyoka.taylor_adaptive_batch(system, np.zeros((4, lanes)), tol=tol, fast_math=True, **options)

    def solve_one(x, tol):
        integrator = compiled(tol)
        integrator.time = 0.0
        integrator.state[:] = x[0, :4]
        integrator.propagate_until(SECONDS)
        return integrator.state[None].copy()

    def solve_many(x, tol):
        integrator = compiled(tol)
        blocks = np.resize(x[:, :4], (-(-len(x) // lanes), lanes, 4))
        state = integrator.state.T
        for block in blocks:
            integrator.set_time(0.0)
            state[:] = block
            integrator.propagate_until(SECONDS)
            block[:] = state
        return blocks.reshape(-1, 4)[: len(x)]

    return solve_one if lanes == 1 else solve_many


def one_at_a_time(solve):
    return lambda x, tol: np.vstack([solve(x[k : k + 1], tol) for k in range(len(x))])


def seconds_at_equal_error(solvers, starts, truth, rounds):
    """The solvers take turns, so that a busy machine slows them alike."""
    calls = {}
    for name, solve in solvers.items():
        tolerances = 10 ** np.arange(-6, -13, -0.25)
        errors = (np.median(np.abs(solve(starts, tol) - truth).max(axis=1)) for tol in tolerances)
        loosest = next(tol for tol, error in zip(tolerances, errors, strict=True) if error < TARGET_ERROR)
        calls[name] = partial(solve, starts, loosest)
    timings = [
        [timeit.timeit(call, timer=time.process_time, number=1) for call in calls.values()]
        for _ in range(rounds)
    ]
    return dict(zip(calls, np.min(timings, axis=0), strict=True))


def report(title, seconds, unit_s):
    print(title)
    for name, each in seconds.items():
        print(f"  {name:44} {each / unit_s:8.1f}  {each / seconds['Rigloop DOP853']:6.2f} times Rigloop's")


def main():
    starts = np.random.default_rng(0).uniform(-1, 1, (1000, 5)) * [2, 2, 1, 1, 0]
    truth = one_at_a_time(scipy_solver("DOP853"))(starts, 1e-13)
    many = {f"Rigloop {method}": rigloop_solver(method) for method in ("DOP853", "RK45")}
    if importlib.util.find_spec("CyRK"):
        with tempfile.TemporaryDirectory() as folder:
            peer = build_cyrk(Path(folder))
        many |= {"CyRK DOP853": cyrk_solver(peer, True), "CyRK RK45": cyrk_solver(peer, False)}
    alone = many | {"SciPy RK45": scipy_solver("RK45")}
    if importlib.util.find_spec("heyoka"):
        alone |= {"heyoka": heyoka_solver(1), "heyoka, SLP": heyoka_solver(1, slp_vectorize=True)}
        for lanes in (4, 8, 16, 32):
            many[f"heyoka, {lanes} lanes"] = heyoka_solver(lanes, force_avx512=True)
    alone = {name: one_at_a_time(solve) for name, solve in alone.items()}
    seconds = seconds_at_equal_error(alone, starts[:ALONE], truth[:ALONE], 20)
    report("One trajectory, in us", seconds, 1e-6 * ALONE)
    report("1,000 trajectories, in ms", seconds_at_equal_error(many, starts, truth, 20), 1e-3)


if __name__ == "__main__":
    main()
