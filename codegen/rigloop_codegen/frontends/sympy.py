"""SymPy expressions as nodes."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import sympy

from rigloop_codegen import ops
from rigloop_codegen.errors import UserError
from rigloop_codegen.node import Node, Operand

FUNCTIONS: dict[Any, Callable[..., Node]] = {
    sympy.sin: ops.sin,
    sympy.cos: ops.cos,
    sympy.tan: lambda x: ops.sin(x) / ops.cos(x),
    sympy.asin: lambda x: ops.atan2(x, ops.sqrt(1 - x * x)),
    sympy.acos: lambda x: ops.atan2(ops.sqrt(1 - x * x), x),
    sympy.atan: lambda x: ops.atan2(x, 1),
    sympy.atan2: ops.atan2,
    sympy.exp: ops.exp,
    sympy.log: ops.log,
    sympy.sinh: lambda x: 0.5 * (ops.exp(x) - ops.exp(-x)),
    sympy.cosh: lambda x: 0.5 * (ops.exp(x) + ops.exp(-x)),
    sympy.tanh: ops.tanh,
    sympy.Abs: abs,
    sympy.sign: ops.sign,
    sympy.floor: ops.floor,
    sympy.Heaviside: lambda x, at_zero: ops.select(x, x > 0, at_zero),
    sympy.Min: lambda *args: reduce(ops.minimum, args),
    sympy.Max: lambda *args: reduce(ops.maximum, args),
    sympy.Add: lambda *args: reduce(operator.add, args),
    sympy.Lt: operator.lt,
    sympy.Le: operator.le,
    sympy.Gt: operator.gt,
    sympy.Ge: operator.ge,
    sympy.Eq: ops.equal,
    sympy.And: lambda *args: reduce(ops.minimum, args),
    sympy.Or: lambda *args: reduce(ops.maximum, args),
}


def from_sympy(expressions: Iterable[Any], symbols: Mapping[Any, Operand]) -> list[Node]:
    """A node for each expression. `symbols` gives the value of each symbol, or of any subexpression."""
    known = {symbol: ops.as_node(value) for symbol, value in symbols.items()}

    def convert(expression: Any) -> Node:
        if expression not in known:
            known[expression] = _convert(expression, convert)
        return known[expression]

    return [convert(sympy.sympify(expression, strict=True)) for expression in expressions]


def from_text(formulas: Iterable[Any], values: Mapping[str, Operand]) -> list[Node]:
    """The same for formulas as text or SymPy. `values` is keyed by the text of a symbol or subexpression."""
    try:
        parsed = [sympy.sympify(each, {name: sympy.Symbol(name) for name in values}) for each in formulas]
    except (sympy.SympifyError, TypeError) as error:
        raise UserError(f"{getattr(error, 'expr', error)} is not a SymPy expression.") from error
    parts = {part for each in parsed for part in each.atoms(sympy.Symbol, sympy.Function)}
    return from_sympy(parsed, {part: values[str(part)] for part in parts if str(part) in values})


def _convert(expression: Any, convert: Callable[[Any], Node]) -> Node:
    if expression.is_Symbol:
        raise UserError(
            f"The symbol {expression} has no value. Give it one, or remove it from the equations."
        )
    if expression.is_number:
        try:
            return ops.constant(float(expression))
        except (OverflowError, TypeError) as error:
            raise UserError(f"{str(expression)[:40]} is no real number that a float can hold.") from error
    if expression.is_Mul:
        below = [1 / factor for factor in expression.args if factor.is_Pow and factor.exp.is_negative]
        above = [factor for factor in expression.args if not (factor.is_Pow and factor.exp.is_negative)]
        top, bottom = (reduce(operator.mul, map(convert, part), ops.constant(1)) for part in (above, below))
        return top / bottom
    if expression.is_Pow:
        base = convert(expression.base)
        if expression.exp.is_number:
            return base ** float(expression.exp)
        return ops.exp(convert(expression.exp) * ops.log(base))
    if isinstance(expression, sympy.Piecewise):
        result = ops.constant(float("nan"))
        for value, condition in reversed(expression.args):
            result = ops.select(1 if condition is sympy.true else convert(condition), convert(value), result)
        return result
    if expression.func not in FUNCTIONS:
        raise UserError(f"{expression.func} in {expression} has no graph operation. Write it with others.")
    return FUNCTIONS[expression.func](*map(convert, expression.args))
