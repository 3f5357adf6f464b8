"""Derived channels: arithmetic on a log's channels, such as `next(position) - position`."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from rigloop_codegen.operations import Array

Names = Sequence[str | None] | str  # a list, or text with commas

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda x: x,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "next": lambda x, rows=1: _shifted(x, int(rows)),
    "previous": lambda x, rows=1: _shifted(x, -int(rows)),
    "diff": lambda x: np.diff(x, prepend=np.nan),
    "unwrap": lambda x: _unwrapped(x),
    "abs": np.abs,
    "sign": np.sign,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "radians": np.radians,
}
MAX_CHARACTERS = 500


def evaluate(formula: str, channels: Mapping[str, Array], time_s: Callable[[], Array]) -> Array | None:
    """The formula's values, or None if it is not a formula of these channels."""

    def rate(x: Array) -> Array:
        return np.asarray(np.diff(x, prepend=np.nan) / np.diff(time_s(), prepend=np.nan))

    values = interpret(formula, channels, FUNCTIONS | {"rate": rate})
    return None if values is None else np.asarray(values, dtype=np.float64)


def interpret(formula: str, channels: Mapping[str, Any], functions: Mapping[str, Callable[..., Any]]) -> Any:
    """The same for channels of any type that has arithmetic, such as a graph's nodes."""
    tree, used = _parsed(formula, tuple(channels))

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(float(number) | int(number)):
                return np.float64(number)
            case ast.Name(name) if name[0] == "_":
                return channels[used[int(name[1:])]]
            case ast.Name("pi"):
                return np.float64(np.pi)
            case ast.BinOp(left, sign, right):
                return OPERATORS[type(sign)](value(left), value(right))
            case ast.UnaryOp(sign, operand):
                return OPERATORS[type(sign)](value(operand))
            case ast.Call(ast.Name("next" | "previous" as name), [operand, ast.Constant(int(rows))], []):
                return functions[name](value(operand), rows)
            case ast.Call(ast.Name(name), [operand], []):
                return functions[name](value(operand))
        raise ValueError(formula)

    try:
        with np.errstate(all="ignore"):
            return None if tree is None else value(tree)
    except (LookupError, OverflowError, TypeError, ValueError):
        return None


@lru_cache(maxsize=256)
def _parsed(formula: str, names: tuple[str, ...]) -> tuple[ast.expr | None, list[str]]:
    """Names may hold spaces and signs, so the longest ones are taken out before Python parses the rest."""
    used: list[str] = []

    def placeholder(match: re.Match[str]) -> str:
        used.append(match[0])
        return f"_{len(used) - 1}"

    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    text = re.sub(rf"(?<![\w.])(?:{choices})(?!\w|\s*\()", placeholder, formula).strip()
    try:
        return (ast.parse(text, mode="eval").body if used and len(text) <= MAX_CHARACTERS else None), used
    except (SyntaxError, ValueError):
        return None, used


def split_names(names: Names) -> list[str]:
    """Commas inside brackets belong to a name or a formula. Empty entries are kept."""
    listed = re.split(r",(?![^(\[]*[)\]])", names) if isinstance(names, str) and names else names
    return [(name or "").strip() for name in listed]


def reads_future(formula: str) -> bool:
    return bool(re.search(r"\bnext[\s)]*\(", formula))


def spans_rows(formula: str) -> bool:
    """Whether it reads other rows, so that its meaning depends on the time between them."""
    return bool(re.search(r"\b(?:next|previous|diff|rate)[\s)]*\(", formula))


def channels_read(formula: str, channels: Iterable[str]) -> list[str]:
    return _parsed(formula, tuple(channels))[1]


def _unwrapped(angles: Array) -> Array:
    known, result = np.isfinite(angles), np.array(angles)
    result[known] = np.unwrap(result[known])
    return result


def _shifted(values: Array, rows: int) -> Array:
    shifted, count = np.full(len(values), np.nan), max(len(values) - abs(rows), 0)
    shifted[max(-rows, 0) :][:count] = values[max(rows, 0) :][:count]
    return shifted
