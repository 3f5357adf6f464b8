"""The terms that a Lagrangian may have, and how readily each is believed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement, product
from math import comb, prod

import numpy as np

from rigloop_codegen.errors import UserError
from rigloop_kernels.lagrangian import Monomials

MAX_COORDINATES = 6
MAX_TERMS = 3000
COST_OF_OWN_INERTIA = 0.3  # a coordinate is expected to have one
COST_OF_DEGREE = 0.1
COST_OF_SINE = 0.2  # sines of first order mean that an angle's zero is not where the link hangs
COST_OF_UNUSUAL = 0.5  # a term that a chain of rigid bodies would not have


@dataclass(frozen=True, order=True)
class Monomial:
    """A product of speeds and variables. Variable 2 i is sin q_i, or a prismatic q_i; 2 i + 1 is cos q_i."""

    speeds: tuple[int, ...]
    variables: tuple[int, ...]

    def slope(self, coordinate: int, slides: Sequence[bool]) -> Iterator[tuple["Monomial", int]]:
        """Its derivative by a position, by the product rule: monomials, each with its sign."""
        for place, variable in enumerate(self.variables):
            if variable // 2 == coordinate:
                others = self.variables[:place] + self.variables[place + 1 :]
                swapped = () if slides[coordinate] else (variable ^ 1,)  # sin' = cos, and cos' = -sin
                yield Monomial(self.speeds, tuple(sorted(others + swapped))), -1 if variable % 2 else 1

    def text(self, slides: Sequence[bool]) -> str:
        names = [f"dq{i}" for i in self.speeds]
        for i, is_cosine in (divmod(variable, 2) for variable in self.variables):
            names.append(f"q{i}" if slides[i] else f"{'cos' if is_cosine else 'sin'}(q{i})")
        powers = {name: names.count(name) for name in names}
        return "*".join(name if power == 1 else f"{name}**{power}" for name, power in powers.items())


@dataclass(frozen=True, eq=False)
class Term:
    """One candidate: a sum of monomials, or else a user's expression. `cost` scales the evidence it needs."""

    text: str
    parts: Mapping[Monomial, float]
    cost: float = 1.0
    is_usual: bool = True


def catalogue(slides: Sequence[bool], degree: int = 2) -> list[Term]:
    """Monomials of up to this degree in the positions and 2 in the speeds, and sinusoids of angles' sums.

    The sinusoids spell a chain's terms with one coefficient each, and reach past the degree for long ones.
    """
    count = len(slides)
    variables = [2 * i + k for i in range(count) for k in range(1 if slides[i] else 2)]
    size = comb(len(variables) + degree, degree) * comb(count + 2, 2) - 1 if degree > 0 else 0
    if count > MAX_COORDINATES or not 0 < size <= MAX_TERMS:
        raise UserError(
            f"{count} coordinates at degree {degree} make {size:,} terms; the limits are {MAX_COORDINATES} "
            f"coordinates and 1 to {MAX_TERMS:,} terms. Change --degree, or identify fewer joints at once."
        )
    terms = []
    for speeds in _products(range(count), 2):
        for factors in _products(variables, degree):
            # f(q_i) dq_i is a total derivative, with no effect on the motion.
            is_null = len(speeds) < 2 and all(variable // 2 in speeds for variable in factors)
            if not is_null:
                terms.append(_monomial_term(Monomial(speeds, factors), slides))
        if len(speeds) != 1:
            terms += _sinusoid_terms(speeds, slides)
    return terms


def kernel_for(monomials: Sequence[Monomial], slides: Sequence[bool]) -> Monomials:
    prefixes = sorted({(), *(m.variables[:end] for m in monomials for end in range(len(m.variables) + 1))})
    number = {prefix: k for k, prefix in enumerate(prefixes)}
    factors = [(number[prefix[:-1]], prefix[-1] if prefix else 0) for prefix in prefixes]
    rows = [(number[m.variables], *m.speeds, -1, -1)[:3] for m in monomials]
    return Monomials(
        np.array(factors, np.int32), np.array(rows, np.int32).reshape(-1, 3), np.array(slides, np.uint8)
    )


def _products(factors: Sequence[int], degree: int) -> list[tuple[int, ...]]:
    return [each for order in range(degree + 1) for each in combinations_with_replacement(factors, order)]


def _monomial_term(monomial: Monomial, slides: Sequence[bool]) -> Term:
    speeds, variables = monomial.speeds, monomial.variables
    joints = {variable // 2 for variable in variables}
    is_square = len(variables) == 2 and variables[0] == variables[1] and variables[0] % 2 == 0
    sines = sum(variable % 2 == 0 and not slides[variable // 2] for variable in variables)
    if not speeds:  # gravity or a spring
        is_usual = len(variables) == 1 or (len(variables) == 2 and all(slides[joint] for joint in joints))
    elif len(speeds) == 1:
        is_usual = False
    elif speeds[0] == speeds[1]:  # a joint's own inertia does not depend on where that joint is
        is_usual = speeds[0] not in joints and (len(variables) <= 1 or is_square)
    else:
        is_usual = len(variables) <= 1 and not any(slides[joint] for joint in joints)
    cost = 1 + COST_OF_DEGREE * len(variables) + COST_OF_SINE * (sines % 2) + COST_OF_UNUSUAL * (not is_usual)
    if len(set(speeds)) < len(speeds) and not variables:
        cost = COST_OF_OWN_INERTIA
    return Term(monomial.text(slides), {monomial: 1.0}, cost, is_usual)


def _sinusoid_terms(speeds: tuple[int, ...], slides: Sequence[bool]) -> Iterator[Term]:
    prefix = Monomial(speeds, ()).text(slides) + "*" * bool(speeds)
    for multiples, is_usual in _angle_sums(speeds, slides):
        names = (f"{'+' if k > 0 else '-'} {f'{k}*' * (k > 1)}q{i}" for i, k in multiples.items())
        angle, cost = " ".join(names)[2:], 1 + 1.5 * COST_OF_DEGREE + COST_OF_UNUSUAL * (not is_usual)
        for name, parts in zip(("cos", "sin"), _expanded(multiples), strict=True):
            monomials = {Monomial(speeds, variables): weight for variables, weight in parts.items()}
            yield Term(f"{prefix}{name}({angle})", monomials, cost + COST_OF_SINE * (name == "sin"), is_usual)


def _angle_sums(speeds: tuple[int, ...], slides: Sequence[bool]) -> Iterator[tuple[dict[int, int], bool]]:
    """Multiples of angles whose sinusoid may go with these speeds, and whether rigid bodies give it."""
    angles = [i for i in range(len(slides)) if not slides[i]]
    for i, j in combinations(angles, 2):  # between links in absolute angles
        yield {i: 1, j: -1}, (i, j) == speeds
    for first, last in combinations(range(len(angles)), 2):  # along a chain in relative ones
        chain = angles[first : last + 1]
        # Turning the whole chain changes its height, but its inertia only against a slide.
        bears_on = any(slides[i] or i < chain[0] for i in speeds)
        yield dict.fromkeys(chain, 1), not speeds or bears_on
    if len(angles) > 2 and speeds == (angles[0], angles[0]):  # the squared reach of an arm on a turning base
        for inner, outer in list(combinations_with_replacement(angles[1:], 2))[1:]:
            yield {i: 1 + (i <= inner) for i in angles[1:] if i <= outer}, True


def _expanded(multiples: Mapping[int, int]) -> tuple[dict[tuple[int, ...], float], ...]:
    """The cosine and sine of a sum of angles: the parts of the product of cos q + j sin q."""
    total: dict[tuple[int, ...], complex] = defaultdict(complex)
    factors = [
        [(2 * i, np.sign(k) * 1j), (2 * i + 1, 1)] for i, k in multiples.items() for _ in range(abs(k))
    ]
    for choice in product(*factors):
        total[tuple(sorted(variable for variable, _ in choice))] += prod(weight for _, weight in choice)
    return {v: z.real for v, z in total.items() if z.real}, {v: z.imag for v, z in total.items() if z.imag}
