"""Several models as one, which gives their median."""

from collections.abc import Sequence
from dataclasses import replace

from rigloop.system import System
from rigloop_codegen import ops
from rigloop_codegen.graph import Graph
from rigloop_codegen.node import Node


def median_of(members: Sequence[System]) -> System:
    """Each member keeps its own state, and its own misfit in a warm-up. One that strays is outvoted."""
    first = members[0]
    if len(members) == 1:
        return first
    inputs, measured = ops.input("inputs", len(first.inputs)), ops.input("measured", len(first.outputs))
    votes: list[Node] = []
    updates: dict[Node, Node] = {}
    misfits: dict[str, Node] = {}
    misfit_updates: dict[Node, Node] = {}
    prefixes = {f"member{i}.": member for i, member in enumerate(members, 1)}
    for prefix, member in prefixes.items():
        outputs, own = member.graph.inline(inputs, prefix)
        votes.append(ops.concat(outputs.values()))
        updates |= own
        if member.misfit:
            outputs, own = member.misfit.inline(ops.concat([inputs, measured]), prefix)
            misfits[prefix] = ops.concat(outputs.values())
            misfit_updates |= own
    for end in range(len(votes) - 1, len(votes) // 2 - 2, -1):  # bubble the upper half into order
        for i in range(end):
            votes[i], votes[i + 1] = ops.minimum(votes[i], votes[i + 1]), ops.maximum(votes[i], votes[i + 1])
    middle = len(votes) // 2
    median = votes[middle] if len(votes) % 2 else 0.5 * (votes[middle - 1] + votes[middle])
    summaries = dict.fromkeys(member.info["summary"] for member in members)
    return replace(
        first,
        graph=Graph([inputs], {"outputs": median}, updates),
        kind="ensemble",
        feedback={
            p + state: names for p, member in prefixes.items() for state, names in member.feedback.items()
        },
        estimated=tuple(p + state for p, member in prefixes.items() for state in member.estimated),
        misfit=Graph([inputs, measured], misfits, misfit_updates) if misfits else None,
        info={**first.info, "summary": "\n\n".join([f"the median of {len(members)} models:", *summaries])},
    )
