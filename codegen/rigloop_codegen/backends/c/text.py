"""Numbers and users' names as C text."""

import re
import textwrap
from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

LINE_WIDTH = 110
EXCERPT_VALUES = 6
BYTES = {"float": 4, "int32_t": 4, "uint32_t": 4, "int16_t": 2, "uint16_t": 2, "uint8_t": 1}


def literal(value: float, c_type: str = "float") -> str:
    """A float has the fewest digits that give the same float32 back."""
    if c_type != "float":
        return str(int(value))
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if np.isnan(single):
        return "NAN"
    return f"{single!s}f" if np.isfinite(single) else "INFINITY" if single > 0 else "-INFINITY"


def initialiser(values: Iterable[float], c_type: str) -> str:
    text = ", ".join(literal(value, c_type) for value in values)
    return textwrap.fill(
        text, LINE_WIDTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )


def excerpt(values: Iterable[float]) -> str:
    """The first few, for people."""
    shown = [f"{value:.4g}" for value in islice(values, EXCERPT_VALUES + 1)]
    return ", ".join(shown[:EXCERPT_VALUES]) + " and so on" * (len(shown) > EXCERPT_VALUES)


def comment(text: object) -> str:
    """Text that cannot end a comment, start one, splice a line or form a trigraph."""
    printable = "".join(character if character.isprintable() else " " for character in str(text))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable.replace("\\", "\u29f5"))


def identifier(prefix: str, name: str, taken: Collection[str]) -> str:
    """A legal name that is not taken. The prefix keeps it clear of keywords and of Arduino's macros."""
    stem = candidate = f"{prefix}_{'_'.join(re.findall('[a-z0-9]+', name.lower()))[:40]}".rstrip("_")
    count = 1
    while candidate in taken:
        count += 1
        candidate = f"{stem}_{count}"
    return candidate


def index_type(largest: int) -> str:
    return "uint8_t" if largest < 2**8 else "uint16_t" if largest < 2**16 else "uint32_t"


def counter_type(largest: int) -> str:
    return index_type(largest).replace("uint", "uint_fast")


def bare(expression: str) -> str:
    """Without the parentheses that enclose all of it."""
    depth = 0
    for position, character in enumerate(expression):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return expression[1:-1] if 0 < position == len(expression) - 1 else expression
    return expression
