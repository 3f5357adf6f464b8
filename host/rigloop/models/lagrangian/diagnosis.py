"""Whether an estimate can be used, and what the data left open."""

from typing import Any

import numpy as np

from rigloop.models.lagrangian.catalogue import Term
from rigloop.models.lagrangian.effects import Friction
from rigloop.models.lagrangian.estimate import Estimate
from rigloop.models.lagrangian.problem import Problem
from rigloop_codegen.errors import CheckError
from rigloop_codegen.operations import Array

LEAST_SWING_RAD = np.radians(10)  # either way; below it, sin^2 passes for cos
IN_STEP = 0.95  # correlation of two joints' speeds
CLEAR_MISMATCH = 0.5
WORST_MISFIT = 0.6
TOLD_APART = 6.0  # rise of the squared whitened residual
SAME_SPELLING = 1e-5
WIDEST_LEEWAY, WIDEST_RIGID_LEEWAY = 0.7, 1.7  # with the chosen terms, and with all that rigid bodies have
ROUGH_MISFIT = 0.1
REMEDY = (
    "Check the channels' units and --prismatic, record a larger motion, or add terms with --term or --degree."
)


def misfits(estimate: Estimate) -> Array:
    """Each free coordinate's RMS residual, as a share of its equation's largest term."""
    largest = np.sqrt(np.mean(estimate.shares**2, axis=1)).max(axis=0)
    return np.asarray(np.sqrt(np.mean(estimate.misfit**2, axis=0)) / largest)


def check(estimate: Estimate, problem: Problem) -> None:
    free, shares = problem.free, misfits(estimate)
    details: dict[str, object] = {"needs_excitation": list(needs_excitation(estimate, problem))}
    hint = "".join(f" {name} {why}." for name, why in needs_excitation(estimate, problem).items())
    if not shares.max() < WORST_MISFIT:
        name = problem.positions[free[int(shares.argmax())]]
        raise CheckError(
            f"No Lagrangian explains {name}: the best leaves {shares.max():.0%} of its equation.{hint} "
            f"{REMEDY}",
            details,
        )
    mass = estimate.mass[np.ix_(free, free)].transpose(2, 0, 1)
    scales = np.sqrt(np.abs(np.diagonal(mass, axis1=1, axis2=2)).mean(axis=0))
    values, vectors = np.linalg.eigh(mass / np.outer(scales, scales))
    if not values[worst := int(values[:, 0].argmin()), 0] > 0:
        equations = estimate.equations
        pose = equations.q[:, equations.windows.centres[worst]]
        where = ", ".join(
            f"{name} = {value:.3g}" for name, value in zip(problem.positions, pose, strict=True)
        )
        name = problem.positions[free[int(np.abs(vectors[worst, :, 0]).argmax())]]
        raise CheckError(
            f"The mass matrix is not positive definite at {where}, mainly along {name}.{hint} {REMEDY}",
            details,
        )
    if loose := undetermined(estimate, problem):
        raise CheckError(
            f"The log does not determine the inertia of {' or '.join(loose)}: very different models "
            f"explain it about as well.{hint} Record a motion with several frequencies, and with the joints "
            "out of step, or give several logs together.",
            {"needs_excitation": list(dict.fromkeys([*loose, *needs_excitation(estimate, problem)]))},
        )


def undetermined(estimate: Estimate, problem: Problem) -> list[str]:
    """Near one frequency, inertia passes for gravity, and the model's own error decides between them.

    Where viscous friction is the largest force, as behind a gearbox, the inertia hardly shapes the motion.
    """
    if not (problem.drives and estimate.mismatch):
        return []
    candidates = estimate.equations.candidates
    rigid = [k for k, each in enumerate(candidates) if each.is_usual and isinstance(each, Term | Friction)]
    is_loose = (estimate.leeway() > WIDEST_LEEWAY) | (estimate.leeway(rigid) > WIDEST_RIGID_LEEWAY)
    largest = [candidates[estimate.chosen[k]] for k in np.mean(estimate.shares**2, axis=1).argmax(axis=0)]
    return [
        problem.positions[i]
        for i, loose, term in zip(problem.free, is_loose, largest, strict=True)
        if loose and i in problem.drives and not (isinstance(term, Friction) and term.law == "viscous")
    ]


def roughly_explained(estimate: Estimate, problem: Problem) -> list[str]:
    pairs = zip(problem.free, misfits(estimate), strict=True)
    return [
        problem.positions[i]
        for i, share in pairs
        if share > ROUGH_MISFIT and estimate.mismatch > CLEAR_MISMATCH
    ]


def needs_excitation(estimate: Estimate, problem: Problem) -> dict[str, str]:
    """What was wrong with the motion of each joint that leaves the model ambiguous."""
    found = dict.fromkeys(_timid(estimate, problem), "swung under 10 degrees")
    if problem.drives and estimate.mismatch > CLEAR_MISMATCH:  # with noise alone, the standard errors tell
        equations = estimate.equations
        together = np.atleast_2d(np.corrcoef(equations.windows.mean(equations.dq)))
        for i, j in np.argwhere(np.abs(np.tril(together, -1)) > IN_STEP).tolist():
            found.setdefault(problem.positions[i], f"only moved in step with {problem.positions[j]}")
    return found


def _timid(estimate: Estimate, problem: Problem) -> list[str]:
    swings = np.ptp(estimate.equations.q, axis=1) / 2
    return [
        problem.positions[i] for i in problem.free if not problem.slides[i] and swings[i] < LEAST_SWING_RAD
    ]


def ambiguities(estimate: Estimate, problem: Problem) -> list[dict[str, Any]]:
    """The chosen terms that others could replace: as well on this log, but not in another motion."""
    candidates, timid = estimate.equations.candidates, _timid(estimate, problem)
    losses = estimate.search.swap_losses(estimate.chosen)
    alike = (np.abs(losses) < TOLD_APART) & (np.abs(losses) > SAME_SPELLING)
    alike[:, estimate.chosen] = False
    found = []
    for k, loss, is_alike in zip(estimate.chosen, losses, alike, strict=True):
        others = [candidates[j].text for j in np.argsort(loss) if is_alike[j]]
        if isinstance(term := candidates[k], Term):  # over a small swing, cos q = 1 - sin^2 q / 2
            cosines = [f"cos(q{problem.positions.index(name)})" for name in timid]
            others += [
                term.text.replace(c, f"sin{c[3:]}**2")
                for c in cosines
                if c in term.text and "**" not in term.text
            ]
        if others:
            found.append({"term": candidates[k].text, "alternatives": list(dict.fromkeys(others))[:4]})
    return found
