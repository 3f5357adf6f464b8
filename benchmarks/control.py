"""Trajectory optimisation beside IPOPT, and the speed of Monte Carlo. Needs `pip install --no-deps casadi`.

Both optimisers get the same cart-pole, steps, cost, bounds and guesses. IPOPT's set-up is not timed.
"""

import time

import casadi
import numpy as np

from rigloop.control.ilqr import Optimiser
from rigloop.control.manoeuvre import period_s, swing_cost
from rigloop.control.settings import Settings
from rigloop.control.setup import Setup
from rigloop.plants import builtin_plant
from rigloop.rig import example_folder, load_rig
from rigloop.tasks.design import design, monte_carlo

RIG = load_rig(example_folder("cartpole"))
GUESSES = 8


def timed(call):
    began = time.process_time()
    result = call()
    return time.process_time() - began, result


def ipopt(plant, cost, steps):
    """Multiple shooting with the midpoint rule, as the design uses at this rate."""
    p = plant.parameters
    pole, length = p["pole_mass_kg"], p["length_m"]

    def rates(x, u):
        coupling = pole * length * casadi.cos(x[1])
        mass = casadi.blockcat([[p["cart_mass_kg"] + pole, coupling], [coupling, pole * length**2]])
        cart = u - p["cart_viscous_friction"] * x[2] + pole * length * casadi.sin(x[1]) * x[3] ** 2
        swing = -p["pole_viscous_friction"] * x[3] - pole * length * p["gravity_m_s2"] * casadi.sin(x[1])
        return casadi.vertcat(x[2:], casadi.solve(mass, casadi.vertcat(cart, swing)))

    x, u, dt_s = casadi.SX.sym("x", 4, steps), casadi.SX.sym("u", steps), RIG.dt_s
    before, gaps = casadi.DM.zeros(4), []
    for k in range(steps):
        gaps.append(before + dt_s * rates(before + dt_s / 2 * rates(before, u[k]), u[k]) - x[:, k])
        before = x[:, k]
    fenced = casadi.mtimes(cost.constraints, x)
    excess = casadi.fmax(fenced - cost.high[0], 0) + casadi.fmin(fenced - cost.low[0], 0)
    total = (casadi.sumsqr(u / cost.highest[0]) + casadi.sumsqr(excess)) / steps
    total += casadi.sumsqr(casadi.mtimes(cost.final, before - cost.goal))
    problem = {"x": casadi.vertcat(u, casadi.vec(x)), "f": total, "g": casadi.vertcat(*gaps)}
    solver = casadi.nlpsol(
        "swing", "ipopt", problem, {"print_time": 0, "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-4}}
    )
    bound = np.append(np.full(steps, cost.highest[0]), np.full(4 * steps, np.inf))
    line = np.linspace(np.zeros(4), cost.goal, steps).ravel()
    return lambda guess: float(solver(x0=np.append(guess, line), lbx=-bound, ubx=bound, lbg=0, ubg=0)["f"])


def main():
    plant = builtin_plant("cartpole")
    settings = Settings.of(RIG)
    setup = Setup.of(plant, settings.task(RIG), settings)
    period = period_s(setup)
    cost, steps = swing_cost(setup, 0.7, period, turn=0), round(2 * period / RIG.dt_s)
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, GUESSES)
    guesses = [
        2 * np.sin(2 * np.pi * np.arange(steps)[:, None] * RIG.dt_s / period + phase) for phase in phases
    ]
    optimiser, solve = Optimiser(setup.delay_free.step, 4, 1), ipopt(plant, cost, steps)
    ours = np.array([timed(lambda g=guess: optimiser.optimise(cost, np.zeros(4), g)[2]) for guess in guesses])
    theirs = np.array([timed(lambda g=guess: solve(g)) for guess in guesses])
    for name, runs in (("iLQR", ours), ("IPOPT", theirs)):
        print(
            f"{name}: median {np.median(runs[:, 0]) * 1e3:.1f} ms; cost: least {runs[:, 1].min():.4f}, "
            f"median {np.median(runs[:, 1]):.4f}"
        )
    print(
        f"{steps} steps: {np.median(ours[:, 0]) / np.median(theirs[:, 0]):.2f} of IPOPT's time (at "
        "most 0.5),",
        end=" ",
    )
    print(f"least cost {ours[:, 1].min() / theirs[:, 1].min() - 1:+.1%} (within 5 %)")

    design_s, controller = timed(lambda: design(plant, RIG))
    runs_s, found = timed(lambda: monte_carlo(controller, RIG, 1000, seconds=10, jobs=1))
    print(
        f"design: {design_s:.2f} s. 1,000 runs of 10 s on one core: {runs_s:.2f} s (at most 2), "
        f"success {found.rate:.1%}"
    )


if __name__ == "__main__":
    main()
