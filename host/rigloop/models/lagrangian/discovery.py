"""The result of discovery, as a person reads it and as the other commands use it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rigloop.logs import Log
from rigloop.models.lagrangian import diagnosis
from rigloop.models.lagrangian.catalogue import Term
from rigloop.models.lagrangian.effects import Friction
from rigloop.models.lagrangian.estimate import Estimate, NoInertiaError
from rigloop.models.lagrangian.graphs import Graphs
from rigloop.models.lagrangian.problem import Problem
from rigloop.system import System
from rigloop.system.plant import Plant
from rigloop_codegen.errors import CheckError, UserError

LATEX = (
    (r"(sin|cos)(\([^)]*\))(\*\*\d+)?", r"\\\1\3\2"),
    (r"\*\*(\d+)", r"^{\1}"),
    (r"dq(\d)", r"\\dot{q}_{\1}"),
    (r"q(\d)", r"q_{\1}"),
    (r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}"),
    (r"\*", " "),
)


class Discovery:
    """d/dt dL/ddq_i - dL/dq_i + friction_i = force_i, in the coordinates q0, q1, .. and inputs u0, u1, ..

    `result` is what the command prints as JSON. The graphs are built when they are first asked for.
    """

    def __init__(self, logs: Sequence[Log], problem: Problem) -> None:
        self.problem = problem
        self._dt_s = logs[0].dt_s
        self._sources = tuple(logs[0].sources([*problem.positions, *problem.inputs]))
        try:
            self.estimate = estimate = Estimate(problem.equations(logs))
        except NoInertiaError as error:
            name = problem.positions[error.args[0]]
            raise CheckError(f"No inertia of {name} shows in the log. {diagnosis.REMEDY}") from error
        diagnosis.check(estimate, problem)
        channels = {name: logs[0].channel(name) for name in (*problem.positions, *problem.inputs)}
        self._graphs = Graphs(estimate, problem, channels)
        self._terms = self._chosen(Term)
        self.result = self._result([log.source for log in logs])

    @cached_property
    def lagrangian(self) -> Any:
        """As a SymPy expression, with angles' sums and differences kept whole."""
        import sympy

        return sympy.sympify(self._lagrangian_text(17))

    @property
    def latex(self) -> str:
        if not all(term.parts for term, _, _ in self._terms):
            import sympy

            names = {
                sympy.Symbol(f"dq{i}"): rf"\dot{{q}}_{{{i}}}" for i in range(len(self.problem.positions))
            }
            return str(sympy.latex(sympy.N(self.lagrangian, 5), symbol_names=names))
        text = self._lagrangian_text(5)  # the catalogue's terms are too plain to be worth importing SymPy for
        for pattern, replacement in LATEX:
            text = re.sub(pattern, replacement, text)
        return text

    @cached_property
    def plant(self) -> Plant:
        return self._graphs.plant()

    @cached_property
    def model(self) -> System:
        """The forward dynamics, from the inputs to the positions."""
        positions = zip(self.problem.positions, self.estimate.equations.q, strict=True)
        timid = diagnosis.needs_excitation(self.estimate, self.problem)
        return replace(
            self._graphs.sampled(self.plant, self._dt_s),
            sources=self._sources,
            inverse=self.inverse.graph if self.problem.drives else None,
            unexcited={name: (float(q.min()), float(q.max())) for name, q in positions if name in timid},
            info={**self.result, "summary": str(self)},
        )

    @cached_property
    def inverse(self) -> System:
        if not self.problem.drives:
            raise UserError("Inverse dynamics give forces, and this model has none. Name them with --forces.")
        return replace(self._graphs.inverse(), info={"summary": str(self)})

    def __str__(self) -> str:
        result, problem = self.result, self.problem
        names = [f"q{i} = {name}" for i, name in enumerate(problem.positions)]
        names += [f"u{j} = {name}" for j, name in enumerate(problem.inputs)]
        lines = [", ".join(names), f"L = {self._lagrangian_text(5)}"]
        lines += [
            f"friction_{i} = {self._friction(i, 4)}, force_{i} = {self._force(i, 4)}" for i in problem.free
        ]
        lines += [
            f"ddq{i} = {gain:.4g}*u{problem.accelerated[i]}"
            for i, gain in self._graphs.timing.acceleration_gains.items()
        ]
        if problem.inputs:
            when = f"after {result['delay_s'] * 1e3:.3g} ms" if result["delay_s"] else "at once"
            lines.append(f"Inputs are {'held' if result['held'] else 'smooth'}, and act {when}.")
        lines += [
            f"u{j} has a dead band of {band:.4g}." for j, band in enumerate(result["dead_bands"]) if band
        ]
        if not problem.drives:
            lines.append(
                f"With no force the scale is free: the mean inertia of q{problem.free[0]} is set to 1."
            )
        lines.append(
            "Left unexplained: "
            + ", ".join(f"{share:.2%} of {name}" for name, share in result["misfit"].items())
        )
        return "\n".join([*lines, *result["warnings"]])

    def _repr_html_(self) -> str:
        return self.model._repr_html_()

    def _lagrangian_text(self, digits: int) -> str:
        return _sum(((term.text, value) for term, value, _ in self._terms), digits)

    def _chosen(self, kind: type[Any]) -> list[tuple[Any, float, float]]:
        """The chosen candidates of one kind, with their coefficients and standard errors."""
        estimate = self.estimate
        pairs = zip(estimate.chosen, np.sqrt(np.diag(estimate.covariance)).tolist(), strict=True)
        found = [(estimate.equations.candidates[k], float(estimate.coefficients[k]), std) for k, std in pairs]
        return [each for each in found if isinstance(each[0], kind)]

    def _monomials(self) -> list[dict[str, Any]]:
        """The Lagrangian multiplied out, so that a model has one spelling."""
        estimate, weights = self.estimate, dict[str, Any]()
        for unit, k in zip(np.eye(len(estimate.chosen)), estimate.chosen, strict=True):
            if isinstance(term := estimate.equations.candidates[k], Term):
                parts = {m.text(self.problem.slides): weight for m, weight in term.parts.items()} or {
                    term.text: 1
                }
                weights |= {text: weights.get(text, 0) + weight * unit for text, weight in parts.items()}
        values = estimate.coefficients[estimate.chosen]
        return [
            {
                "term": text,
                "coefficient": float(row @ values),
                "std": float(np.sqrt(row @ estimate.covariance @ row)),
            }
            for text, row in weights.items()
        ]

    def _friction(self, i: int, digits: int) -> str:
        return _sum(
            ((each.shape_text, each.direction[i] * value) for each, value, _ in self._chosen(Friction)),
            digits,
        )

    def _force(self, i: int, digits: int) -> str:
        return _sum(((f"u{j}", gain) for j, gain in enumerate(self.estimate.actuation.gains[i])), digits)

    def _result(self, sources: list[str]) -> dict[str, Any]:
        estimate, problem, timing = self.estimate, self.problem, self._graphs.timing
        equations, monomials, joints = estimate.equations, self._monomials(), range(len(problem.positions))
        timid, ambiguous = (
            diagnosis.needs_excitation(estimate, problem),
            diagnosis.ambiguities(estimate, problem),
        )
        warnings = [
            f"{name} {why}, so the model is ambiguous and holds only for such motion. Excite it more."
            for name, why in timid.items()
        ]
        warnings += [
            f"The data cannot tell {each['term']} from {' or '.join(each['alternatives'])}."
            for each in ambiguous
        ]
        warnings += [
            f"The force on {problem.positions[i]} has an offset that changes between recordings, from "
            f"{values.min():.3g} to {values.max():.3g}, so it is left out. Check how the joints are zeroed."
            for i, values in estimate.drifts.items()
        ]
        warnings += [
            f"Something other than noise is missing from the equation of {name}. {diagnosis.REMEDY}"
            for name in diagnosis.roughly_explained(estimate, problem)
        ]
        return {
            "positions": list(problem.positions),
            "inputs": problem.inputs,
            "lagrangian": _sum(((each["term"], each["coefficient"]) for each in monomials), 17),
            "friction": [self._friction(i, 17) for i in joints],
            "forces": [self._force(i, 17) for i in joints],
            "terms": monomials,
            "friction_terms": [
                {"term": each.text, "coefficient": value, "std": std}
                for each, value, std in self._chosen(Friction)
            ],
            "dead_bands": estimate.actuation.dead_bands.tolist(),
            "delay_s": timing.delay * equations.samples.dt_s,
            "held": timing.held,
            "misfit": {
                problem.positions[i]: float(share)
                for i, share in zip(problem.free, diagnosis.misfits(estimate), strict=True)
            },
            "ranges": {
                name: [float(q.min()), float(q.max())]
                for name, q in zip(problem.positions, equations.q, strict=True)
            },
            "ambiguous": ambiguous,
            "needs_excitation": list(timid),
            "warnings": warnings,
            "candidates": len(equations.candidates),
            "logs": sources,
        }


def _sum(terms: Iterable[tuple[str, float]], digits: int) -> str:
    parts = []
    for text, value in terms:
        is_sum = any(sign in _outside_brackets(text) for sign in "+-")
        factors = [f"{abs(value):.{digits}g}", f"({text})" if is_sum else text]
        parts += [f"{'-' if value < 0 else '+'} {'*'.join(f for f in factors if f != '1') or '1'}"] * bool(
            value
        )
    return re.sub(r"^\+ |(?<=^-) ", "", " ".join(parts)) or "0"


def _outside_brackets(text: str) -> str:
    while (shorter := re.sub(r"\([^()]*\)", "", text)) != text:
        text = shorter
    return text
