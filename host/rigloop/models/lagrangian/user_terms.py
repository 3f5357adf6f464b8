"""Prior knowledge: terms that a user adds to the catalogue or takes out of it, as SymPy text."""

import ast
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rigloop.system.dynamics import Jacobians
from rigloop_codegen import ops
from rigloop_codegen.backends.tape import Tape
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array
from rigloop_codegen.passes.derive import gradient

SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Load, ast.operator, ast.unaryop)


def parse(term: Any, count: int) -> Any:
    """A SymPy expression in q0, q1, .. and dq0, dq1, .."""
    import sympy

    from rigloop_codegen.frontends.sympy import FUNCTIONS

    symbols = [f"{prefix}{i}" for prefix in ("q", "dq") for i in range(count)]
    names = {*symbols, "pi", "sqrt", "abs", *(function.__name__ for function in FUNCTIONS)}
    text = str(term).strip().replace("^", "**")
    try:
        for node in ast.walk(ast.parse(text, mode="eval")):
            is_number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
            if not (is_number or isinstance(node, SYNTAX)) or getattr(node, "id", "pi") not in names:
                raise ValueError(text)
        expression = sympy.sympify(text)
        if not (isinstance(expression, sympy.Expr) and expression.free_symbols):
            raise ValueError(text)
    except (SyntaxError, TypeError, ValueError) as error:
        raise UserError(f"The term {text!r} is not an expression in {', '.join(symbols)}.") from error
    return expression


def as_nodes(texts: Sequence[str], q: Sequence[Node], dq: Sequence[Node]) -> list[Node]:
    if not texts:
        return []
    from rigloop_codegen.frontends.sympy import from_text

    return from_text(
        texts, {f"{prefix}q{i}": x for prefix, group in (("", q), ("d", dq)) for i, x in enumerate(group)}
    )


class UserTerms:
    def __init__(self, texts: Sequence[str], count: int) -> None:
        q, dq = ([ops.input(f"{prefix}{i}") for i in range(count)] for prefix in ("q", "dq"))
        slopes = [slope for term in as_nodes(texts, q, dq) for slope in gradient(term, [*dq, *q])]
        self._texts = texts
        self._count = count
        self._graph = Graph([*q, *dq], {"slopes": ops.concat(slopes or [0])})
        self._tape = Tape(self._graph) if texts else None

    def slopes(self, q: Array, dq: Array) -> Array:
        """[term, by q or dq, momentum or force, its coordinate, the other coordinate, sample]"""
        values = np.nan_to_num(self._jacobians(np.vstack([q, dq]).T), posinf=0, neginf=0)
        return values.reshape(q.shape[1], -1, 2, self._count, 2, self._count).transpose(1, 4, 2, 3, 5, 0)

    @cached_property
    def _jacobians(self) -> Jacobians:
        return Jacobians(self._graph)

    def __call__(self, q: Array, dq: Array) -> Array:
        """[term, momentum or force, coordinate, sample]"""
        shape = (len(self._texts), 2, self._count, q.shape[1])
        values = (
            np.zeros(shape) if self._tape is None else self._tape.map(np.vstack([q, dq]).T).T.reshape(shape)
        )
        for text, each in zip(self._texts, values, strict=True):
            if not np.isfinite(each).all():
                raise UserError(f"The term {text} is not finite over the log. Change it, or leave it out.")
        return values
