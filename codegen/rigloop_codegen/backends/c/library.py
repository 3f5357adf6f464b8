"""The files of a generated library."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from rigloop_codegen.active_set import VIOLATED
from rigloop_codegen.backends.c import text
from rigloop_codegen.backends.c.statements import Step
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.templating import render

# An AVR's compiler takes no object of 32 kB, and near reads reach 64 kB, part of which the core uses.
AVR_LARGEST_TABLE_BYTES, AVR_ALL_TABLES_BYTES = 2**15 - 1, 60_000
SYSTEM_HEADERS = {"arduino", "endian", "features", "inttypes", "limits", "math", "stddef", "stdint", "string"}
NEEDS = {
    "at_most": ["below"],
    "at_least": ["below"],
    "row_at": ["below"],
    "quick_exp": ["mul_add"],
    "quick_tanh": ["quick_exp", "mul_add"],
    "sigmoid": ["quick_exp", "mul_add"],
    "sine_and_cosine": ["mul_add"],
    "dot": ["mul_add"],
    "dot_ring": ["dot", "mul_add"],
    "dot16_ring": ["dot16"],
    "narrow": ["shift_down"],
    "to_int16": ["narrow", "shift_down"],
}


def generate_c(
    graph: Graph,
    inputs: Sequence[Channel],
    outputs: Sequence[Channel],
    *,
    name: str = "model",
    dt_s: float | None = None,
    meanings: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """The text of `NAME.h`, `NAME.c` and the manifests that make them a PlatformIO and Arduino library.

    `meanings` say what the tunables hold, by name.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name) or name.lower() in SYSTEM_HEADERS:
        raise UserError(
            f"{name!r} cannot name a C library. Use a letter and then up to 39 letters, digits or "
            "underscores, and no system header's name."
        )
    step = Step(graph)
    tunables: dict[str, tuple[str, slice]] = {}
    for label, span in spans(step.graph.tunables).items():
        tunables[text.identifier("tunable", label, tunables)] = label, span
    helpers = step.source.helpers.union(*(NEEDS.get(helper, []) for helper in step.source.helpers))
    values = {
        "name": name,
        "NAME": name.upper(),
        "inputs": inputs,
        "outputs": outputs,
        "dt_s": dt_s,
        "step": step,
        "tunables": tunables,
        "meanings": meanings or {},
        "tunable_count": sum(node.size for node in step.graph.tunables),
        "helpers": helpers,
        "too_large_for_avr": not avr_can_read([table.bytes for table in step.source.tables.values()]),
        "exp_table": (2.0 ** (np.arange(32) / 32)).astype(np.float32).view(np.uint32) - (np.arange(32) << 18),
        "violated": VIOLATED,
        "text": text,
    }
    files = {f"{name}.h": "model.h", f"{name}.c": "model.c"} | {
        n: n for n in ("library.json", "library.properties")
    }
    return {file: render("rigloop_codegen", f"c/{template}.j2", **values) for file, template in files.items()}


def table_sizes(graph: Graph) -> list[int]:
    """The bytes of flash that each table of constants takes."""
    return [table.bytes for table in Step(graph).source.tables.values()]


def avr_can_read(sizes: Sequence[int]) -> bool:
    return max(sizes, default=0) <= AVR_LARGEST_TABLE_BYTES and sum(sizes) <= AVR_ALL_TABLES_BYTES
