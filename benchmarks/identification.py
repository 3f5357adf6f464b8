"""The free-run test error of `fit` with its defaults.

python benchmarks/identification.py [--budget SECONDS] [--jobs N] [--seed N] [CASE ...]
"""

import argparse
import time

import numpy as np
from identification_cases import PUBLIC, SIMULATED

from rigloop.tasks.fit import fit
from rigloop.tasks.predict import predict


def test_error(system, case, test=None):
    test = case.test if test is None else test
    predicted = predict(system, test, warmup=case.warmup)
    errors = np.column_stack([predicted[name] - test[name] for name in case.outputs])[case.warmup :]
    if case.metric == "rmse":
        return case.scale * np.sqrt(np.mean(errors**2))
    variance = np.nanvar(
        np.concatenate([np.column_stack([log[n] for n in case.outputs]) for log in case.train]), axis=0
    )
    return np.mean(errors**2 / variance)


def main():
    cases = PUBLIC | SIMULATED
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.cases:
        case, began, cpu_began = cases[name](), time.time(), time.process_time()
        options = {"budget": arguments.budget, "jobs": arguments.jobs, "seed": arguments.seed}
        system = fit(case.train, case.inputs, case.outputs, **options)
        floor = f" (at most {case.floor})" if case.floor else ""
        spent = f"{time.time() - began:.0f} s"
        spent += f" ({time.process_time() - cpu_began:.0f} s of CPU)" * (arguments.jobs == 1)
        error = f"{case.metric} {test_error(system, case):.4g}{floor}"
        for other, test in case.other_tests.items():
            error += f", {other} {test_error(system, case, test):.4g}"
        print(f"{name}: {error} in {spent}, {system.info['recipe']}", flush=True)


if __name__ == "__main__":
    main()
