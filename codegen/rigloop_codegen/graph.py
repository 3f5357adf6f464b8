"""A graph: the step function (state, inputs; parameters) -> (next state, outputs)."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rigloop_codegen.errors import UserError
from rigloop_codegen.node import NO_DATA, Node, Operand, as_node, broadcast, concat, constant, leaf
from rigloop_codegen.operations import Array, Op

Rule = Callable[[Node], Node]
MAX_NODES = 2_000_000
TRAINABLE = (Op.PARAMETER, Op.TUNABLE)


def in_order(roots: Iterable[Node], known: Collection[Node] = ()) -> list[Node]:
    """Every node that the roots need, each after its operands. The search stops at `known` nodes."""
    ordered: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            ordered.append(node)
        elif node not in seen and node not in known:
            seen.add(node)
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return ordered


def rewrite(
    roots: Sequence[Node], replacements: Mapping[Node, Node] | None = None, rule: Rule | None = None
) -> list[Node]:
    """The roots, rebuilt from the leaves up with some nodes replaced and `rule` applied to the others."""
    new = dict(replacements or {})
    for node in in_order(roots, new):
        rebuilt = node.with_args([new[arg] for arg in node.args])
        new[node] = rule(rebuilt) if rule else rebuilt
    return [new[root] for root in roots]


class Graph:
    """`updates` gives each state's next value. Inputs, outputs, states and parameters are each laid end to
    end, in order, wherever a flat vector stands for them. Parameters are ordered by name; those listed
    in `keep` stay in that layout even where nothing reads them.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Mapping[str, Operand],
        updates: Mapping[Node, Operand] | None = None,
        keep: Sequence[Node] = (),
    ) -> None:
        self.inputs = tuple(inputs)
        self.outputs = {name: as_node(value) for name, value in outputs.items()}
        self.updates = {old: broadcast(as_node(new), old.size) for old, new in (updates or {}).items()}
        self.states = tuple(self.updates)
        leaves = [*self.inputs, *self.states, *keep]
        self.nodes = in_order([*leaves, *self.outputs.values(), *self.updates.values()])
        _check_length(len(self.nodes))
        named = [node for node in self.nodes if node.name]
        self.by_name = {node.name: node for node in named}
        trainable = (node for node in named if node.op in TRAINABLE)
        self.parameters = tuple(sorted(trainable, key=lambda node: node.name))
        declared = dict.fromkeys(self.inputs, Op.INPUT) | dict.fromkeys(self.states, Op.STATE)
        for node in self.nodes:
            if node.name and self.by_name[node.name] is not node:
                raise ValueError(f"two nodes of a graph are named {node.name!r}")
            if (node.op in (Op.INPUT, Op.STATE) or node in declared) and declared.get(node) is not node.op:
                raise ValueError(f"{node} is not among the graph's inputs or updated states, or is no leaf")

    @property
    def input_size(self) -> int:
        return sum(node.size for node in self.inputs)

    @property
    def output_size(self) -> int:
        return sum(node.size for node in self.outputs.values())

    @property
    def tunables(self) -> tuple[Node, ...]:
        return tuple(node for node in self.parameters if node.op is Op.TUNABLE)

    @property
    def initial_state(self) -> Array:
        return flat_values(self.states)

    @property
    def parameter_values(self) -> Array:
        return flat_values(self.parameters)

    def rewritten(self, replacements: Mapping[Node, Node] | None = None, rule: Rule | None = None) -> Graph:
        """As `rewrite`. Inputs and states may only be replaced by others of their kind."""
        results = tuple(self.outputs.values()), tuple(self.updates.values())
        groups = [self.inputs, self.states, self.parameters, *results]
        new = iter(rewrite([node for group in groups for node in group], replacements, rule))
        inputs, states, parameters, outputs, updates = ([next(new) for _ in group] for group in groups)
        return Graph(
            inputs,
            dict(zip(self.outputs, outputs, strict=True)),
            dict(zip(states, updates, strict=True)),
            [node for node in parameters if node.op in TRAINABLE],
        )

    def with_values(self, values: Mapping[str, ArrayLike] | Array) -> Graph:
        """New values for named parameters and initial states, or a flat vector of all parameters."""
        if isinstance(values, np.ndarray):
            values = {name: values[span] for name, span in spans(self.parameters).items()}
        changed = {self.by_name[name]: leaf(self.by_name[name].op, name, v) for name, v in values.items()}
        if wrong := [old for old, new in changed.items() if old.size != new.size]:
            raise ValueError(f"{wrong[0].name} takes {wrong[0].size} values")
        return self.rewritten(changed)

    def frozen(self, *, tunables: bool = False) -> Graph:
        """With the trained parameters, and on request the tunables, turned into constants."""
        fixed = [node for node in self.parameters if tunables or node.op is Op.PARAMETER]
        return self.rewritten({node: constant(node.data) for node in fixed})

    def with_tunables(self, names: Iterable[str]) -> Graph:
        """With these parameters marked to stay changeable after export."""
        return self.rewritten({self.by_name[n]: leaf(Op.TUNABLE, n, self.by_name[n].data) for n in names})

    def inline(self, inputs: Node | None, prefix: str = "") -> tuple[dict[str, Node], dict[Node, Node]]:
        """One step on a flat vector of inputs, as part of a larger graph: its outputs and state updates.

        `prefix` goes before the names of its states and parameters, which makes them a separate copy.
        """
        if (0 if inputs is None else inputs.size) != self.input_size:
            raise ValueError(f"the graph takes {self.input_size} inputs, not {inputs}")
        new = {self.by_name[n]: inputs[span] for n, span in spans(self.inputs).items() if inputs is not None}
        for node in in_order(self.nodes, new):
            args = tuple(new[arg] for arg in node.args)
            if prefix and node.name:
                new[node] = Node(node.op, args, node.size, node.data, node.dims, prefix + node.name)
            else:
                new[node] = node.with_args(args)
        outputs = {name: new[node] for name, node in self.outputs.items()}
        return outputs, {new[state]: new[update] for state, update in self.updates.items()}

    def __call__(self, *inputs: Operand) -> Node:
        """The flat outputs of a graph without state, as a function of other nodes."""
        outputs, updates = self.inline(concat(inputs) if inputs else None)
        if updates:
            raise ValueError("a graph with state is composed with inline()")
        return concat(outputs.values())

    def to_plain(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The graph as JSON data, and the arrays "reals" and "indices" that its nodes' data are cut from."""
        number = {node: i for i, node in enumerate(self.nodes)}
        layout = {
            "nodes": [
                [str(n.op), [number[arg] for arg in n.args], n.size, n.data.size, list(n.dims), n.name]
                for n in self.nodes
            ],
            "inputs": [number[node] for node in self.inputs],
            "outputs": [[name, number[node]] for name, node in self.outputs.items()],
            "updates": [[number[old], number[new]] for old, new in self.updates.items()],
        }
        indices = [node.data for node in self.nodes if _pool(node.op) == "indices"]
        reals = flat_values(node for node in self.nodes if _pool(node.op) == "reals")
        return layout, {"reals": reals, "indices": np.concatenate([np.empty(0, np.int64), *indices])}

    @staticmethod
    def from_plain(layout: Mapping[str, Any], arrays: Mapping[str, Array]) -> Graph:
        _check_length(len(layout["nodes"]))
        nodes: list[Node] = []
        used = dict.fromkeys(arrays, 0)
        for op, args, size, data_size, dims, name in layout["nodes"]:
            pool = _pool(Op(op))
            data = arrays[pool][used[pool] : used[pool] + data_size]
            used[pool] += data_size
            nodes.append(
                Node(Op(op), tuple(nodes[i] for i in args), int(size), data, tuple(map(int, dims)), str(name))
            )
        return Graph(
            [nodes[i] for i in layout["inputs"]],
            {str(name): nodes[i] for name, i in layout["outputs"]},
            {nodes[old]: nodes[new] for old, new in layout["updates"]},
            [node for node in nodes if node.op in TRAINABLE],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling nested nodes would overflow the stack on a deep graph.
        return Graph.from_plain, self.to_plain()


def _check_length(count: int) -> None:
    if count > MAX_NODES:
        raise UserError(f"The graph has {count:,} operations; the limit is {MAX_NODES:,}.")


def _pool(op: Op) -> str:
    return "indices" if op in (Op.GATHER, Op.SCATTER) else "reals"


def flat_values(leaves: Iterable[Node]) -> Array:
    return np.concatenate([NO_DATA, *(node.data for node in leaves)])


def spans(nodes: Iterable[Node] | Mapping[str, Node]) -> dict[str, slice]:
    """Where each named node lies when they are laid end to end."""
    named = nodes if isinstance(nodes, Mapping) else {node.name: node for node in nodes}
    start, result = 0, {}
    for name, node in named.items():
        result[name] = slice(start, start + node.size)
        start += node.size
    return result
