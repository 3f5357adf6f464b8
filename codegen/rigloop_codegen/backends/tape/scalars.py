"""Orders the work of one lane, where a processor waits for results more than it computes."""

from collections.abc import Mapping, Sequence

from rigloop_codegen.node import Node
from rigloop_codegen.operations import Op
from rigloop_kernels.tape64 import Opcode

Program = list[tuple[int, ...]]
SINES = (Opcode["SIN"], Opcode["COS"])
SINES_AT_ONCE = 4


def overlapped(nodes: list[Node], reads: Mapping[Node, Sequence[Node]]) -> list[Node]:
    """The same nodes, with those side by side that do not wait for one another.

    A wave is the sines that need only earlier waves, and then what follows from them, level by level.
    """
    places: dict[Node, tuple[int, int]] = {}
    for node in nodes:
        wave, level = max((places[arg] for arg in reads.get(node, node.args)), default=(0, 0))
        places[node] = (wave + 1, 0) if node.op in (Op.SIN, Op.COS) else (wave, level + 1)
    return sorted(nodes, key=places.__getitem__)


def sine_groups(program: Program) -> list[Program]:
    """Neighbouring sines and cosines that can be computed at once. Any other instruction is alone."""
    groups: list[Program] = []
    for instruction in program:
        op, _, operand, *_ = instruction
        last = groups[-1] if groups and op in SINES else []
        if 0 < len(last) < SINES_AT_ONCE and all(each[0] in SINES and each[1] != operand for each in last):
            last.append(instruction)
        else:
            groups.append([instruction])
    return groups
