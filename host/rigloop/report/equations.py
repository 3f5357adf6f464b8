"""Discovered equations, typeset in the log's own names."""

import re
from collections.abc import Sequence
from typing import Any

import sympy
from matplotlib.figure import Figure

from rigloop.models.lagrangian.discovery import Discovery

TERMS_A_LINE = 3
LINE_INCHES = 0.42
PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,19}")  # any other would be read as markup


def equations_figure(found: Discovery) -> Figure:
    positions = found.problem.positions
    names = {}
    for i, name in enumerate(positions):
        names[sympy.Symbol(f"q{i}")] = _symbol(name, f"q_{i}")
        names[sympy.Symbol(f"dq{i}")] = _symbol(name, f"q_{i}", is_rate=True)
    for i, name in enumerate(found.plant.input_names):
        names[sympy.Symbol(f"u{i}")] = _symbol(name, f"u_{i}")
    lines = _lines("L", found.lagrangian, names)
    for i in range(len(positions)):
        for law, key in (("friction", "friction"), ("force", "forces")):
            left = rf"\mathrm{{{law}\ on}}\ {names[sympy.Symbol(f'q{i}')]}"
            lines += _lines(left, sympy.sympify(found.result[key][i]), names)
    figure = Figure(figsize=(9, LINE_INCHES * len(lines)))
    for k, line in enumerate(lines):
        figure.text(
            0.01, 1 - (k + 0.5) / len(lines), f"${line}$", va="center", fontsize=13, math_fontfamily="cm"
        )
    return figure


def _symbol(name: str, otherwise: str, *, is_rate: bool = False) -> str:
    """SymPy knows the Greek letters, and takes trailing digits as a subscript."""
    stem, _, subscript = str(
        sympy.latex(sympy.Symbol(name if PLAIN_NAME.fullmatch(name) else otherwise))
    ).partition("_")
    if stem.isalpha() and len(stem) > 1:
        stem = rf"\mathrm{{{stem}}}"
    return (rf"\dot{{{stem}}}" if is_rate else stem) + f"_{subscript}" * bool(subscript)


def _lines(left: str, right: Any, names: dict[Any, str]) -> list[str]:
    terms: Sequence[str] = [
        sympy.latex(sympy.N(each, 5), symbol_names=names) for each in right.as_ordered_terms()
    ]
    signed = [terms[0], *(each if each.startswith("-") else f"+ {each}" for each in terms[1:])]
    rows = [" ".join(signed[k : k + TERMS_A_LINE]) for k in range(0, len(signed), TERMS_A_LINE)]
    return [f"{left} = {rows[0]}", *(rf"\qquad {row}" for row in rows[1:])]
