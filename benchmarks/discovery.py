"""Discovery's accuracy and speed, each beside its floor: `python benchmarks/discovery.py [PART..]`.

The parts are chains (CHAINS=AB picks some), rigs, imperfect, real, speed and memory.
Development used seeds under 2000.
"""

import os
import resource
import sys
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import sympy

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "host" / "tests"))

import real_pendulums as real  # noqa: E402
from chains import CHAINS, precision, record  # noqa: E402
from imperfect_arms import imperfect_arm  # noqa: E402
from rigs import RIGS, drive, inverse_dynamics_error  # noqa: E402

from rigloop.models.lagrangian import diagnosis  # noqa: E402
from rigloop.models.lagrangian.catalogue import Monomial, _products, kernel_for  # noqa: E402
from rigloop.models.lagrangian.windows import Windows  # noqa: E402
from rigloop.tasks.discover import discover  # noqa: E402
from rigloop_codegen.errors import CheckError  # noqa: E402

SEEDS = range(2000, 2030)
CONDITIONS = {
    "3 s clean": ({"seconds": 3}, 1e-6),
    "4096 counts": ({"counts": 4096}, 3e-5),
    "noise 1e-3": ({"noise": 1e-3}, None),
    "noise 1e-2": ({"noise": 1e-2}, 2.4e-4),
    "noise 1e-1": ({"noise": 1e-1}, None),
}


def cpu_seconds(call, repeats):
    timings = []
    for _ in range(repeats):
        began = time.process_time()
        call()
        timings.append(time.process_time() - began)
    return np.median(timings)


def chains():
    print(
        "system, condition: exact terms (floor 95 %), median precision (floor), 95 % intervals' "
        "coverage (90-98 %)"
    )
    for name in os.environ.get("CHAINS", CHAINS):
        chain = CHAINS[name]
        true = chain.terms()
        for condition, (options, floor) in list(CONDITIONS.items())[: 4 if name == "T" else 5]:
            exact, errors, covered = [], [], []
            for seed in SEEDS[:20] if name == "T" else SEEDS:
                try:
                    result = discover(record(chain, seed, **options), chain.positions, chain.forces).result
                except CheckError:
                    exact.append(False)
                    continue
                rows = {row["term"]: row for row in result["terms"] + result["friction_terms"]}
                exact.append(rows.keys() == true.keys())
                errors.append(precision({term: row["coefficient"] for term, row in rows.items()}, true))
                covered += [
                    abs(rows[k]["coefficient"] - true[k]) < 1.96 * rows[k]["std"] for k in true if k in rows
                ]
            figures = f"{sum(exact)}/{len(exact)}, {np.median(errors):.2g} ({floor}), {np.mean(covered):.0%}"
            print(f"{name}, {condition}: {figures}", flush=True)


def rigs():
    for name in ("cartpole", "furuta", "mujoco arm"):
        make, options, settings = RIGS[name]
        results = [discover(drive(make(), *settings, seed)[0], **options).result for seed in SEEDS[:10]]
        worst = max(inverse_dynamics_error(name, result, 3000 + k) for k, result in enumerate(results))
        print(f"{name}: worst inverse dynamics error of 10 seeds {worst:.3%} (floor 1 %)")


def imperfect():
    """What becomes of the models that the other checks pass, by how far their inertias are off."""
    outcomes = []
    for seed in range(4000, 4200):
        log, positions, forces, true = imperfect_arm(seed, 1 + (seed % 4 > 0), [1, 1, 2, 3, 6][seed // 4 % 5])
        with suppress(CheckError), patch.object(diagnosis, "undetermined", return_value=[]):
            found = discover(log, positions, forces)
            inertias = np.diagonal(found.estimate.mass).mean(axis=0)
            outcomes.append((np.abs(np.log(np.abs(inertias) / true)).max(), found))
    for low, high in pairwise([1, 1.1, 1.5, np.inf]):
        group = [found for error, found in outcomes if np.log(low) <= error < np.log(high)]
        refused = sum(bool(diagnosis.undetermined(found.estimate, found.problem)) for found in group)
        print(f"inertias off by a factor of {low} to {high}: {refused} of {len(group)} refused")


def real_data():
    shared = Path(os.environ.get("RIGLOOP_SHARED", ROOT.parent / "shared"))
    found = real.dfki(shared)
    for name, value in real.dfki_parameters(found).items():
        print(f"DFKI {name}: {value:.4f}, {value / real.DFKI_LAB[name] - 1:+.1%} from the lab's (floor 10 %)")
    print(f"DFKI torque RMSE on run 03: {real.dfki_torque_rmse(shared, found):.4f} N m (floor 0.054)")
    for each in (real.schmidt_lipson, real.multiarm, real.camera_cartpole):
        print(f"{each.__name__}: {each(shared)}")


def speed():
    for name, floor_s in (("A", 0.2), ("B", 0.2), ("C", 0.2), ("T", 1.5)):
        chain = CHAINS[name]
        arguments = record(chain, SEEDS[0], noise=1e-3), chain.positions, chain.forces
        found_s = cpu_seconds(lambda given=arguments: discover(*given), 7)
        built_s = cpu_seconds(lambda given=arguments: discover(*given).model, 7)
        count = discover(*arguments).result["candidates"]
        print(
            f"{name}, {count} candidates: {found_s:.3f} s, or {built_s:.3f} s with its graphs (floor "
            f"{floor_s} s)"
        )

    q, dq, ddq = np.random.default_rng(0).normal(size=(3, 2, 10_000))
    monomials = [Monomial(g, f) for g in _products(range(2), 2) for f in _products(range(4), 2)][1:]

    def ours():
        windows = Windows([slice(0, 10_000)], 21, 7, 0, 0.005)
        kernel_for(monomials, [False] * 2).weak_form(q, dq, windows.starts, windows.weights, windows.rates)

    def with_sympy():
        sympy.core.cache.clear_cache()
        x, v, a = (sympy.symbols(f"{prefix}:2") for prefix in ("q", "dq", "ddq"))
        rows = []
        for term in (sympy.sympify(monomial.text([False] * 2)) for monomial in monomials):
            for i in range(2):
                p = term.diff(v[i])
                rows.append(
                    sum(p.diff(x[j]) * v[j] + p.diff(v[j]) * a[j] for j in range(2)) - term.diff(x[i])
                )
        sympy.lambdify([x, v, a], rows, cse=True)(q, dq, ddq)

    ours_s, theirs_s = cpu_seconds(ours, 21), cpu_seconds(with_sympy, 3)
    print(
        f"{len(monomials)} x 10,000: {ours_s * 1e3:.1f} ms, {theirs_s / ours_s:.0f} times SymPy's (floor 100)"
    )


def memory():
    chain = CHAINS["T"]
    logs = [record(chain, seed, noise=1e-3, seconds=100) for seed in SEEDS[:5]]
    began = time.process_time()
    result = discover(logs, chain.positions, chain.forces, degree=4).result
    exact = {row["term"] for row in result["terms"] + result["friction_terms"]} == chain.terms().keys()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{result['candidates']:,} candidates x 100,000 samples: {time.process_time() - began:.0f} s, ",
        end="",
    )
    print(f"peak {peak_mb:.0f} MB (floor 1 GB for 1,000), exact terms: {exact}")


if __name__ == "__main__":
    parts = {"real": real_data} | {part.__name__: part for part in (chains, rigs, imperfect, speed, memory)}
    for part in sys.argv[1:] or parts:
        parts[part]()
