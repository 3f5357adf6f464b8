"""Turns a graph into the interpreter's instructions, and lays out their workspace."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from rigloop_codegen import ops
from rigloop_codegen.backends.tape.fuse import Fusion, Term
from rigloop_codegen.backends.tape.lower import Lowering, Stage
from rigloop_codegen.backends.tape.scalars import SINES_AT_ONCE, Program, overlapped, sine_groups
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph, in_order, rewrite
from rigloop_codegen.node import Node
from rigloop_codegen.operations import ELEMENTWISE, Array, Op
from rigloop_codegen.passes.simplify import merging_rule
from rigloop_kernels.tape64 import Opcode

MAX_WORKSPACE_VALUES = 2**29
ALIGNMENT = 8  # values; a whole number of vectors in every build
OPCODES = {code.name.lower(): int(code) for code in Opcode}


def _padded(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT


def _is_run(indices: Array) -> bool:
    return bool((indices == np.arange(indices[0], indices[0] + indices.size)).all())


class Assembly:
    """The programs of one graph. Inputs, states and each kind of parameter are contiguous, in order."""

    def __init__(self, graph: Graph, lanes: int, summed: Collection[str], per_lane: Collection[str]) -> None:
        self._lowering = lowering = Lowering(lanes, per_lane)
        self._lanes = lanes
        self._programs: dict[Stage, Program] = {stage: [] for stage in Stage}
        self._clear: Program = []
        self._commit: Program = []
        self._offsets: dict[Node, int] = {}
        self._spread: dict[Node, int] = {}
        self._numbers: dict[tuple[float, ...], int] = {}
        self._free: dict[int, list[int]] = defaultdict(list)
        self.indices: list[int] = []
        self.constants: list[tuple[int, Array]] = []
        self.size = 0

        self.parameters = [node for node in graph.parameters if node.name not in per_lane]
        self.lane_parameters = [node for node in graph.parameters if node.name in per_lane]
        self.parameter_offset = self._place(self.parameters)
        self.lane_parameter_offset = self._place(self.lane_parameters)
        self.input_offset = self._place(graph.inputs)
        self.state_offset = self._place(graph.states)

        roots = [lowering.total(node) if name in summed else node for name, node in graph.outputs.items()]
        roots += [*graph.updates.values(), *lowering.totals.values()]
        lowered = iter(rewrite(rewrite(roots, rule=lowering.lower), rule=merging_rule()))
        outputs = {name: next(lowered) for name in graph.outputs}
        updates = {state: next(lowered) for state in graph.states}
        totals = {placeholder: next(lowered) for placeholder in lowering.totals}

        self._schedule([*outputs.values(), *updates.values()], totals)
        self.outputs = {
            name: (self._offset(node, 1 if name in summed else lanes), node.size)
            for name, node in outputs.items()
        }
        self._update_states(updates)
        self._programs[Stage.STEP] = self._with_sines_at_once(self._programs[Stage.STEP])
        if self.size > MAX_WORKSPACE_VALUES:
            raise UserError(f"The graph needs {self.size:,} values; the limit is {MAX_WORKSPACE_VALUES:,}.")

    def programs(self) -> list[Array]:
        shared, set_up, step, finish = self._programs.values()
        ordered = [shared, self._clear, set_up, step, self._commit, finish]
        return [np.array(program, dtype=np.int32).reshape(-1, 8) for program in ordered]

    def _reserve(self, count: int) -> int:
        offset = self.size if count == 1 else _padded(self.size)
        self.size = offset + count
        return offset

    def _constant(self, *values: float) -> int:
        if values not in self._numbers:
            self._numbers[values] = self._reserve(len(values))
            self.constants.append((self._numbers[values], np.array(values)))
        return self._numbers[values]

    def _place(self, leaves: Iterable[Node]) -> int:
        self.size = start = _padded(self.size)
        for node in leaves:
            self._offsets[node] = self.size
            self.size += node.size * self._lowering.width(node)
        return start

    def _offset(self, node: Node, width: int) -> int:
        """Where a value lies in a layout of this width. A shared value is spread over the lanes once."""
        if self._lowering.width(node) == width:
            return self._offsets[node]
        if node not in self._spread:
            self._spread[node] = self._reserve(node.size * width)
            _emit(self._programs[Stage.SHARED], "spread", self._spread[node], self._offsets[node], node.size)
        return self._spread[node]

    def _schedule(self, results: list[Node], totals: dict[Node, Node]) -> None:
        """Emits every node in order. A step's value gives its place up after its last reader."""
        lowering = self._lowering
        reads = {
            placeholder: value.args if lowering.is_outer_product(value) else (value,)
            for placeholder, value in totals.items()
        }
        roots = [node for placeholder, args in reads.items() for node in (*args, placeholder)] + results
        nodes = overlapped(in_order(roots), reads) if self._lanes == 1 else in_order(roots)
        uses = Counter([arg for node in nodes for arg in reads.get(node, node.args)] + results)
        self._fusion = fusion = Fusion(nodes, uses, lowering)
        owners: dict[Node, Node] = {}  # the step value whose place each node lies in
        for node in nodes:
            if node in fusion.absorbed or node in self._offsets:
                continue
            program, width = self._programs[lowering.stage(node)], lowering.width(node)
            if node.op is Op.GATHER and _is_run(node.data):
                self._offsets[node] = self._offsets[node.args[0]] + int(node.data[0]) * width
                if node.args[0] in owners:
                    owners[node] = owners[node.args[0]]
                    uses[owners[node]] += uses[node] - 1
                continue
            operands = reads.get(node, node.args)
            if lowering.stage(node) is Stage.STEP:
                owners[node], free = node, self._free[node.size]
                self._offsets[node] = free.pop() if free else self._reserve(node.size * width)
            else:
                self._offsets[node] = self._reserve(node.size * width)
            if node in totals:
                self._total(self._offsets[node], totals[node])
            elif node in fusion.terms:
                operands = tuple(factor for term in fusion.terms[node] for factor in term.factors)
                operands += node.args[1:] if node.op is Op.DIV else ()
                self._sum(program, node, fusion.terms[node])
            elif node in fusion.products:
                product = fusion.products[node]
                operands = (*product.args, *(arg for arg in node.args if arg is not product))
                self._multiply_add(program, node, product, operands[2])
            elif node in fusion.sparse:
                weights, gathered = fusion.sparse[node]
                operands = (weights, gathered.args[0])
                self._sparse_product(program, node, weights, gathered)
            else:
                self._operation(program, node)
            for owner in (owners[arg] for arg in operands if arg in owners):
                uses[owner] -= 1
                if not uses[owner]:
                    self._free[owner.size].append(self._offsets[owner])

    def _sum(self, program: Program, node: Node, terms: list[Term]) -> None:
        out, width = self._offsets[node], self._lowering.width(node)
        name, start = "terms", 0
        if width == 1:
            name, start = "scalar_terms", self._constant(-0.0)  # which changes no sum, not even a zero
            addend = next((t for t in terms[:2] if t.sign > 0 and len(t.factors) == 1), None)
            if addend is not None and len(terms) > 1:
                start = self._offsets[addend.factors[0]]
                terms = [term for term in terms if term is not addend]
        table = []
        for sign, (a, *others) in terms:
            is_weighted = all(map(self._fusion.is_weight, others))
            b = self._offset(others[0], 1 if is_weighted else width) if others else self._constant(1)
            table += [self._offset(a, width), b, self._constant(sign), is_weighted]
        name, divisor = ("quotient", self._offsets[node.args[1]]) if node.op is Op.DIV else (name, 0)
        _emit(program, name, out, divisor, node.size * width, len(self.indices), start, len(terms))
        self.indices += table

    def _with_sines_at_once(self, program: Program) -> Program:
        joined: Program = []
        for group in sine_groups(program):
            if len(group) == 1:
                joined += group
                continue
            padded = group + group[-1:] * (ALIGNMENT - len(group))
            half_turns = [0.5 * (code == OPCODES["cos"]) for code, *_ in padded]
            _, outs, operands, *_ = zip(*padded[:SINES_AT_ONCE], strict=True)
            _emit(joined, "sines", 0, self._constant(*half_turns), SINES_AT_ONCE, len(self.indices))
            self.indices += [*operands, *outs]
        return joined

    def _sparse_product(self, program: Program, node: Node, weights: Node, gathered: Node) -> None:
        out, lanes, source = self._offsets[node], self._lanes, self._offsets[gathered.args[0]]
        _emit(program, "zero", out, 0, node.size * lanes)
        at = len(self.indices)
        _emit(program, "sparse", out, self._offset(weights, lanes), weights.size, source, at, inner=lanes)
        self.indices += np.column_stack([node.data, gathered.data]).ravel().tolist()

    def _multiply_add(self, program: Program, node: Node, product: Node, addend: Node) -> None:
        width, out = self._lowering.width(node), self._offsets[node]
        if product.op is Op.MATMUL:
            self._product(program, out, product, self._offset(addend, width))
            return
        name = "mul_add" if node.op is Op.ADD else "mul_sub" if product is node.args[0] else "sub_mul"
        _sweep(
            program, name, out, node.size * width, *(self._offset(x, width) for x in (*product.args, addend))
        )

    def _product(self, program: Program, out: int, node: Node, start: int = -1) -> None:
        (a, b), (rows, inner, columns), width = node.args, node.dims, self._lowering.width(node)
        if self._lowering.width(a) > 1:
            name = "lane_product"
        else:
            name, columns = "dots" if columns * width == 1 else "product", columns * width
        _emit(program, name, out, self._offsets[a], columns, self._offset(b, width), start, rows, inner)

    def _operation(self, program: Program, node: Node) -> None:
        out, width = self._offsets[node], self._lowering.width(node)
        if node.op is Op.CONSTANT:
            self.constants.append((out, node.data))
        elif node.op in ELEMENTWISE:
            _sweep(program, node.op, out, node.size * width, *(self._offset(arg, width) for arg in node.args))
        elif node.op is Op.MATMUL:
            self._product(program, out, node)
        elif node.op is Op.CONCAT:
            for part in node.args:
                _sweep(program, "copy", out, part.size * width, self._offset(part, width))
                out += part.size * width
        elif node.op is Op.LOOKUP:
            table, index = node.args
            shared, rows = self._lowering.width(table) == 1, table.size // node.size
            at = self._offset(index, width)
            _emit(program, "lookup", out, self._offsets[table], node.size, at, shared, rows, width)
        elif node.op is Op.QP:
            free, table, memory = node.args
            if self._lowering.stage(table) is not Stage.SHARED:
                raise UserError("A QP's matrix must be the same for every step and lane.")
            at = self._offset(free, width)
            _emit(program, "qp", out, at, len(self.indices), self._offsets[table], self._offsets[memory])
            self.indices += node.dims
        elif node.op is Op.DEPOSIT:
            row, at = (self._offset(arg, width) for arg in node.args)
            _emit(program, "zero", out, 0, node.size * width)
            _emit(
                program, "deposit", out, row, node.args[0].size, at, 0, node.size // node.args[0].size, width
            )
        else:
            if node.op is Op.SCATTER:
                _emit(program, "zero", out, 0, node.size * width)
            self._indexed(program, node.op, out, self._offsets[node.args[0]], node.data, width)

    def _indexed(
        self, program: Program, name: str, out: int, source: int, indices: Array, width: int
    ) -> None:
        _emit(program, name, out, source, indices.size, len(self.indices), inner=width)
        self.indices += indices.tolist()

    def _accumulator(self, count: int) -> int:
        offset = self._reserve(count)
        _emit(self._clear, "zero", offset, 0, count)
        return offset

    def _total(self, out: int, value: Node) -> None:
        step, finish, lanes = self._programs[Stage.STEP], self._programs[Stage.FINISH], self._lanes
        if not self._lowering.is_outer_product(value):
            sums, ones = self._accumulator(value.size * lanes), ops.constant(np.ones(lanes))
            self.constants.append((self._reserve(lanes), ones.data))
            _emit(finish, "dots", out, sums, 1, self.constants[-1][0], -1, value.size, lanes)
            _emit(step, "accumulate", sums, self._offset(value, lanes), value.size)
            return
        (a, b), (rows, inner, columns) = (self._offsets[arg] for arg in value.args), value.dims
        flip = inner == 1 and rows < columns  # transposing is slow, so it is done to the shorter operand
        if flip:
            a, b, rows, columns = b, a, columns, rows
        stride = _padded(columns)
        sums, transposed = self._accumulator(rows * stride), self._reserve(lanes * stride)
        for k in range(inner):
            _emit(step, "transpose", transposed, b + k * columns * lanes, columns, inner=stride)
            _emit(step, "outer", sums, a + k * lanes, stride, transposed, sums, rows, inner * lanes)
        places = np.arange(rows * stride).reshape(rows, stride)[:, :columns]
        self._indexed(finish, "gather", out, sums, (places.T if flip else places).ravel(), 1)

    def _update_states(self, updates: dict[Node, Node]) -> None:
        states = range(self.state_offset, self.state_offset + sum(s.size for s in updates) * self._lanes)
        for state, update in updates.items():
            source, count = self._offset(update, self._lanes), state.size * self._lanes
            if source in states:  # another update may overwrite it first
                source, original = self._reserve(count), source
                _sweep(self._programs[Stage.STEP], "copy", source, count, original)
            _sweep(self._commit, "copy", self._offsets[state], count, source)


def _emit(
    program: Program,
    name: str,
    out: int,
    a: int,
    count: int,
    b: int = 0,
    c: int = 0,
    rows: int = 0,
    inner: int = 0,
) -> None:
    program.append((OPCODES[name], out, a, b, c, count, rows, inner))


def _sweep(program: Program, name: str, out: int, count: int, a: int, b: int = 0, c: int = 0) -> None:
    program.append((OPCODES[name] + (OPCODES["vector"] if count > 1 else 0), out, a, b, c, count, 0, 0))
