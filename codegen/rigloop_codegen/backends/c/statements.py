"""Writes the body of a step function, and lays out its state and working memory."""

from dataclasses import dataclass

import numpy as np

from rigloop_codegen.active_set import Shape
from rigloop_codegen.backends.c.expressions import Place, Printer
from rigloop_codegen.backends.c.plan import Plan, parts, whole
from rigloop_codegen.backends.c.source import Source
from rigloop_codegen.backends.c.text import BYTES, bare, counter_type, identifier, index_type
from rigloop_codegen.errors import UserError
from rigloop_codegen.graph import Graph, spans
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array, Op

MAX_STACK_BYTES = 2048  # larger working memory goes in the state struct


@dataclass(frozen=True)
class Member:
    """An array in the state struct."""

    name: str
    c_type: str
    size: int
    meaning: str


@dataclass(frozen=True)
class Solver:
    """A QP's function, its table, and its members of the state struct."""

    shape: Shape
    function: str
    table: str
    count: str
    active: str
    sides: str
    multipliers: str
    factor: str


@dataclass
class Buffer:
    c_type: str
    size: int
    line: int  # where its pointer is declared
    last_line: int


class Step:
    """`lines` and `restart_lines` are the bodies of the two functions; `members` is the state."""

    def __init__(self, graph: Graph) -> None:
        plan = Plan(graph)
        self.graph = graph = plan.graph
        self.source = source = Source()
        self.members: dict[str, Member] = {}
        self.solvers: list[Solver] = []
        self._printer = printer = Printer(plan, source)
        self._buffers: dict[Node, Buffer] = {}
        for array, leaves in (("in", graph.inputs), ("s->tunables", graph.tunables)):
            for name, span in spans(leaves).items():
                printer.places[graph.by_name[name]] = Place(array, span.start)
        for state in graph.states:
            printer.places[state] = Place(self._member("state", state))
        delays = [node for node in graph.nodes if node.op is Op.DELAY]

        for node in graph.nodes:
            if node in plan.stored:
                self._store(node)
        offset = 0
        for name, output in graph.outputs.items():
            for i, part in enumerate(parts(output)):
                self._assign("out", offset, part, (name, i), "float")
                offset += part.size
        for state, update in graph.updates.items():
            self._assign(printer.places[state].name, 0, update, state, printer.type_of(state))
        if delays:
            source.add("s->started = 1;")
        self.has_delays = bool(delays)
        self.is_always_finite = all(self._largest(node) < 1e38 for node in graph.outputs.values())
        self.lines = self._declare_buffers() + source.lines

        source.lines = []
        for state in graph.states:
            self._fill(printer.places[state].name, state.data, printer.type_of(state))
        for node in delays:
            source.add(f"{printer.places[node].head} = {node.args[0].size};")
        for solver in self.solvers:
            source.add(f"s->{solver.count} = 0;")
            self._fill(f"s->{solver.sides}", np.zeros(solver.shape.rows), "int8_t")
        if delays:
            source.add("s->started = 0;")
        self.restart_lines, source.lines = source.lines, []
        if graph.tunables:
            self._fill("s->tunables", np.concatenate([node.data for node in graph.tunables]), "float")
        self.reset_lines = source.lines

    def _largest(self, node: Node, depth: int = 2) -> float:
        """A bound on an integer that is scaled and shifted by constants. Other values have none."""
        if self._printer.type_of(node) != "float":
            return 2.0**31
        if depth and node.op in (Op.MUL, Op.ADD) and node.args[1].op is Op.CONSTANT:
            return self._largest(node.args[0], depth - 1) * (1 + float(np.abs(node.args[1].data).max()))
        return np.inf

    def _member(self, prefix: str, node: Node) -> str:
        name = identifier(prefix, node.name, self.members)
        self.members[name] = Member(name, self._printer.type_of(node), node.size, node.name)
        return f"s->{name}"

    def _fill(self, array: str, values: Array, c_type: str) -> None:
        indices = whole(array, values.size).indices
        with self.source.loop(values.size):
            value = self.source.constant(values[indices], c_type, "initial")
            self.source.add(f"{array}[{self.source.index(indices)}] = {bare(value)};")

    def _assign(self, array: str, offset: int | str, node: Node, loop: object, c_type: str) -> None:
        """array[offset:] = node"""
        access = whole(loop, node.size)
        with self.source.loop(node.size):
            value = bare(self._printer.element(node, access, c_type))
            index = self.source.index(access.indices + (0 if isinstance(offset, str) else offset))
            index = f"{offset} + {index}".removesuffix(" + 0") if isinstance(offset, str) else index
            self.source.add(f"{array}[{index}] = {value};")
        self._note_reads()

    def _store(self, node: Node) -> None:
        printer, source, c_type = self._printer, self.source, self._printer.type_of(node)
        if node.op is Op.DELAY:
            self._push(node)
            return
        if node.op is Op.LOOKUP and node.args[0].op is Op.CONSTANT and node.size > 1:
            table = source.table("table", node.args[0].data, "float")
            printer.places[node] = Place(table, row=self._row(node))
            self._note_reads()
            return
        name = source.new_name("v")
        if node.size == 1 and node.op not in (Op.SCATTER, Op.DEPOSIT, Op.QP):
            value = self._look_up(node) if node.op is Op.LOOKUP else printer.compute(node, whole(node, 1))
            printer.places[node] = Place(printer.declare(name, c_type, value), None)
            self._note_reads()
            return
        self._buffers[node] = Buffer(c_type, node.size, len(source.lines), len(source.lines))
        source.add(name)  # becomes its declaration once every buffer's lifetime is known
        if node.op is Op.CONCAT:
            starts = np.cumsum([0, *(part.size for part in node.args)])
            for i, part in enumerate(node.args):
                self._assign(name, int(starts[i]), part, (node, i), c_type)
        elif node.op in (Op.SCATTER, Op.DEPOSIT):
            self._add_into_zeros(name, node)
        elif node.op is Op.QP:
            self._solve(name, node)
        else:
            access, row = whole(node, node.size), self._row(node) if node.op is Op.LOOKUP else ""
            with source.loop(node.size):
                value = self._look_up(node, f"{row} + i") if row else printer.compute(node, access)
                source.add(f"{name}[i] = {bare(value)};")
        printer.places[node] = Place(name)
        printer.read_since_asked.add(node)
        self._note_reads()

    def _row(self, node: Node) -> str:
        """The name of the first index in the row that a LOOKUP or DEPOSIT picks."""
        width, size = sorted([node.size, node.args[0].size])
        position = bare(self._printer.element(node.args[1], whole((node, 1), 1), "float"))
        row, name = self.source.call("row_at", position, size // width - 1), self.source.new_name("row")
        self.source.add(f"const {counter_type(size)} {name} = {row}{f' * {width}' * (width > 1)};")
        return name

    def _look_up(self, node: Node, index: str = "") -> str:
        table = node.args[0]
        if table.op is Op.CONSTANT:
            name = self.source.table("table", table.data, "float")
            return self.source.read_table(name, index or self._row(node), "float")
        if table.size == 1:
            self.source.add(f"(void){self._row(node)};")
            return self._printer.stored(table, "0")
        return self._printer.stored(table, index or self._row(node))

    def _add_into_zeros(self, array: str, node: Node) -> None:
        self._fill(array, np.zeros(node.size), "float")
        row = f"{self._row(node)} + " if node.op is Op.DEPOSIT else ""
        access = whole((node, 0), node.args[0].size)
        with self.source.loop(node.args[0].size):
            value = bare(self._printer.element(node.args[0], access, "float"))
            index = self.source.index(access.indices if row else node.data[access.indices])
            self.source.add(f"{array}[{row}{index}] += {value};")

    def _solve(self, array: str, node: Node) -> None:
        free, table, *memory = node.args
        if memory or table.op is not Op.CONSTANT:
            raise UserError("In C a QP keeps its own memory, and its matrix must be constant.")
        shape = Shape(*node.dims)
        most = shape.most_active
        members = []
        for prefix, c_type, size, meaning in (
            ("count", "uint8_t", 0, "of a QP's active rows"),
            ("active", "uint8_t", most, "those rows"),
            ("sides", "int8_t", shape.rows, "the bound that each row is held at, or 0"),
            ("multipliers", "float", most, "of the active rows"),
            ("factor", "float", most * (most + 1) // 2, "of their part of its matrix"),
        ):
            members.append(identifier(prefix, node.name, self.members))
            self.members[members[-1]] = Member(members[-1], c_type, size, meaning)
        function = self.source.new_name("solve_qp_")
        self.solvers.append(Solver(shape, function, self.source.table("gram", table.data, "float"), *members))
        operand = self.source.new_name("unheld")
        self.source.add(f"float {operand}[{free.size}];")
        self._assign(operand, 0, free, (node, 0), "float")
        self.source.add(f"{function}(s, {operand}, {array});")

    def _push(self, line: Node) -> None:
        """Moves a ring's head back by a row and writes the newest row there."""
        ring, width = self._member("history", line), line.args[0].size
        head = identifier("head", line.name, self.members)
        self.members[head] = Member(head, index_type(line.size), 0, "where its newest row starts")
        self.source.add(
            f"s->{head} = ({index_type(line.size)})((s->{head} ? s->{head} : {line.size}) - {width});"
        )
        self._assign(ring, f"s->{head}", line.args[0], (line, 0), self._printer.type_of(line))
        self.source.add("if (!s->started)")
        self.source.add(f"    for ({counter_type(line.size)} i = {width}; i < {line.size}; i++)")
        self.source.add(f"        {ring}[i] = {ring}[i - {width}];")
        self._printer.places[line] = Place(ring, head=f"s->{head}")

    def _note_reads(self) -> None:
        for node in self._printer.read_since_asked & self._buffers.keys():
            self._buffers[node].last_line = len(self.source.lines) - 1
        self._printer.read_since_asked.clear()

    def _declare_buffers(self) -> list[str]:
        """Gives each buffer the lowest place that is free for its lifetime, in one array for each type."""
        declarations = []
        for c_type in sorted({buffer.c_type for buffer in self._buffers.values()}):
            live: list[tuple[int, int, int]] = []  # start, end, last line
            starts, total = [], 0
            buffers = [buffer for buffer in self._buffers.values() if buffer.c_type == c_type]
            for buffer in buffers:
                live, start = sorted(each for each in live if each[2] >= buffer.line), 0
                size = buffer.size + (buffer.size % 2 if c_type == "int16_t" else 0)
                for taken, end, _ in live:
                    start = start if start + size <= taken else max(start, end)
                live.append((start, start + size, buffer.last_line))
                starts.append(start)
                total = max(total, start + size)
            work = f"work_{c_type.removesuffix('_t')}"
            if total * BYTES[c_type] > MAX_STACK_BYTES:
                self.members[work], work = Member(work, c_type, total, "working memory"), f"s->{work}"
            else:
                declarations.append(f"    {c_type} {work}[{total}]{' WORD_ALIGNED' * (c_type == 'int16_t')};")
            for buffer, start in zip(buffers, starts, strict=True):
                name = self.source.lines[buffer.line].strip()
                self.source.lines[buffer.line] = f"    {c_type} *const {name} = &{work}[{start}];"
        return declarations
