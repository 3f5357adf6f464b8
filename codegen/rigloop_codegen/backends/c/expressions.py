"""Prints one element of a node as a C expression."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from rigloop_codegen.backends.c.plan import Access, Plan, is_dot, operands
from rigloop_codegen.backends.c.source import Source
from rigloop_codegen.backends.c.text import bare
from rigloop_codegen.node import Node
from rigloop_codegen.operations import INT16_MAX, INT16_MIN, Op
from rigloop_codegen.passes.integers import IntegerBounds

LONGEST_EXPRESSION = 90  # characters; a longer one gets a name
# Adding 1.5 * 2^23 to a float32 leaves the nearest integer in its mantissa.
ROUNDER = 1.5 * 2**23

OPERATORS = {
    Op.NEG: "(-{})",
    Op.ADD: "({} + {})",
    Op.SUB: "({} - {})",
    Op.MUL: "({} * {})",
    Op.DIV: "({} / {})",
    Op.LESS: "({} < {} ? 1.0f : 0.0f)",
    Op.LESS_EQUAL: "({} <= {} ? 1.0f : 0.0f)",
    Op.EQUAL: "({} == {} ? 1.0f : 0.0f)",
}
FUNCTIONS = {
    Op.ABS: "fabsf",
    Op.FLOOR: "floorf",
    Op.SQRT: "sqrtf",
    Op.LOG: "logf",
    Op.SIN: "sinf",
    Op.COS: "cosf",
    Op.ATAN2: "atan2f",
    Op.SIGN: "sign_of",
    Op.EXP: "quick_exp",
    Op.TANH: "quick_tanh",
    Op.SIGMOID: "sigmoid",
    Op.MIN: "lesser",
    Op.MAX: "greater",
}
AS_FLOAT = " ? 1.0f : 0.0f)"  # ends an expression that is true or false
PARTNERS = {Op.SIN: Op.COS, Op.COS: Op.SIN}


def _truth(expression: str) -> str | None:
    """The condition, if the expression is 1 where that holds and otherwise 0."""
    if expression.endswith(AS_FLOAT) and bare(expression) != expression:
        condition = expression[1 : -len(AS_FLOAT)]
        return condition if condition.isidentifier() else f"({bare(condition)})"
    return {"1.0f": "1", "0.0f": "0"}.get(expression)


@dataclass(frozen=True)
class Place:
    """Where a stored value is: a variable, part of an array, or a ring whose newest row is at `head`."""

    name: str
    offset: int | None = 0  # None for a variable
    head: str = ""
    row: str = ""  # where it starts, if it is a row of a table in flash


class Printer:
    def __init__(self, plan: Plan, source: Source) -> None:
        self.source, self.bounds = source, IntegerBounds.of(plan.graph)
        self.places: dict[Node, Place] = {}
        self.read_since_asked: set[Node] = set()
        self._uses = Counter(arg for node in plan.graph.nodes for arg in node.args)
        turned = {(node.op, node.args[0]) for node in plan.graph.nodes if node.op in PARTNERS}
        self._paired = {x for op, x in turned if x.size == 1 and (PARTNERS[op], x) in turned}
        self._pairs: dict[Node, str] = {}
        self._named: dict[tuple[Node, Hashable], str] = {}

    def type_of(self, node: Node) -> str:
        if self.bounds.get(node) is None:
            return "float"
        return "int16_t" if self.bounds.is_int16(node) else "int32_t"

    def element(self, node: Node, access: Access, wanted: str) -> str:
        """As a float, or as some integer type, whichever `wanted` is."""
        if node.op is Op.CONSTANT:
            small = wanted != "float" and np.abs(node.data).max() <= INT16_MAX
            c_type = wanted if wanted == "float" else "int16_t" if small else "int32_t"
            return self.source.constant(node.data[access.indices], c_type)
        if node in self.places:
            text = self.stored(node, self.source.index(access.indices))
        elif (node, access.key) in self._named:
            text = self._named[node, access.key]
        else:
            text = self.compute(node, access)
            if node.op is not Op.GATHER and (self._uses[node] > 1 or len(text) > LONGEST_EXPRESSION):
                if not text.isidentifier():
                    text = self.declare(self.source.new_name("t"), self.type_of(node), text)
                self._named[node, access.key] = text
        return f"(float){text}" if wanted == "float" != self.type_of(node) else text

    def declare(self, name: str, c_type: str, expression: str) -> str:
        """Gives the text that reads it. A truth is kept as a byte, which is quicker to test than a float."""
        if (truth := _truth(expression)) and c_type == "float":
            self.source.add(f"const uint8_t {name} = {bare(truth)};")
            return f"({name}{AS_FLOAT}"
        self.source.add(f"const {c_type} {name} = {bare(expression)};")
        return name

    def stored(self, node: Node, index: str) -> str:
        place = self.places[node]
        self.read_since_asked.add(node)
        if place.offset is None:
            return place.name
        if place.row:
            return self.source.read_table(place.name, f"{place.row} + {index}", "float")
        if place.head:
            index = (
                place.head if index == "0" else self.source.call("wrap", f"{place.head} + {index}", node.size)
            )
        elif place.offset:
            index = str(place.offset + int(index)) if index.isdigit() else f"{place.offset} + {index}"
        return f"{place.name}[{index}]"

    def compute(self, node: Node, access: Access) -> str:
        c_type, reads = self.type_of(node), operands(node, access)
        if node.op is Op.GATHER:
            return self.element(*reads[0], c_type)
        if node.op in (Op.SUM, Op.MATMUL):
            return self._sum(node, access, "0.0f" if c_type == "float" else "0")
        for (product, at), (other, other_at) in (reads, reads[::-1]) if node.op is Op.ADD else ():
            inline = product not in self.places and self._uses[product] == 1
            if (
                product.op is Op.MATMUL
                and inline
                and (c_type == "float") == (self.type_of(product) == "float")
            ):
                return self._sum(product, at, bare(self.element(other, other_at, c_type)))
        if c_type == "float" and (fused := self._fused(node, reads)):
            return fused
        args = [self.element(*read, "float" if node.op is Op.TO_INT16 else c_type) for read in reads]
        if c_type != "float":
            return self._integer(node, access, args)
        if node.op is Op.LESS and any(arg.op is Op.CONSTANT for arg in node.args):
            return f"({self.source.call('below', *map(bare, args))}{AS_FLOAT}"
        if node.op is Op.SELECT:
            return self._select(*args)
        if node.op in OPERATORS:
            return OPERATORS[node.op].format(*args)
        if node.op is Op.MAX and node.args[1].is_constant(0):
            return self.source.call("relu", bare(args[0]))
        if (
            node.op in (Op.MIN, Op.MAX)
            and node.args[1].op is Op.CONSTANT
            and not np.isnan(node.args[1].data).any()
        ):
            return self.source.call("at_most" if node.op is Op.MIN else "at_least", *map(bare, args))
        return self.source.call(FUNCTIONS[node.op], *map(bare, args))

    def _select(self, condition: str, chosen: str, other: str) -> str:
        test = _truth(condition) or self.source.call("is_set", bare(condition))
        if _truth(chosen) and _truth(other):
            return f"(({test} ? {_truth(chosen)} : {_truth(other)}){AS_FLOAT}"
        return f"({test} ? {chosen} : {other})"

    def _fused(self, node: Node, reads: list[tuple[Node, Access]]) -> str | None:
        """A sum with a product that nothing else reads, or a sine and a cosine that share their work."""
        if node.op in PARTNERS and node.args[0] in self._paired and not self.source.is_in_loop:
            if (angle := node.args[0]) not in self._pairs:
                call = self.source.call("sine_and_cosine", bare(self.element(*reads[0], "float")))
                self._pairs[angle] = self.declare(self.source.new_name("pair"), "sine_pair", call)
            return f"{self._pairs[angle]}.{'sine' if node.op is Op.SIN else 'cosine'}"
        for side in (1, 0) if node.op in (Op.ADD, Op.SUB) else ():
            product, at = reads[side]
            is_own = product not in self.places and self._uses[product] == 1
            if product.op is Op.MUL and is_own and self.type_of(product) == "float":
                terms = [self.element(*read, "float") for read in (*operands(product, at), reads[1 - side])]
                if node.op is Op.SUB:
                    turned = int(product.args[1].op is Op.CONSTANT) if side else 2
                    terms[turned] = f"-{terms[turned]}"
                return self.source.call("mul_add", *map(bare, terms))
        return None

    def _integer(self, node: Node, access: Access, args: list[str]) -> str:
        source = self.source
        if node.op in OPERATORS:
            # An AVR's int has 16 bits, so the widening is spelled out.
            widened = "(int32_t)" * (self.type_of(node.args[0]) != "int32_t") + args[0]
            return OPERATORS[node.op].format(widened, args[1])
        args = [bare(arg) for arg in args]
        if node.op is Op.TO_INT16:
            exponents, offsets = node.data.reshape(2, -1)
            rounders = source.constant(((ROUNDER - offsets) / 2.0**exponents)[access.indices], "float")
            return source.call("to_int16", args[0], rounders, "&flags")
        if node.op is Op.CURVE:
            return source.call("curve", source.table("curve", node.data, "int16_t"), args[0])
        if node.op is Op.NARROW:
            low, high = (end / 2 ** node.dims[0] for end in self.bounds[node.args[0]])
            if low.min() >= INT16_MIN and high.max() < INT16_MAX + 1:
                return source.call("shift_down", args[0], node.dims[0])
            return source.call("narrow", args[0], node.dims[0], "&flags")
        return source.call("int_min" if node.op is Op.MIN else "int_max", *args)

    def _sum(self, node: Node, access: Access, start: str) -> str:
        reads = operands(node, access)
        c_type = "float" if self.type_of(node) == "float" else "int32_t"
        if is_dot(node) and (call := self._dot(node, reads, start, c_type)):
            return call
        total = self.source.new_name("sum")
        self.source.add(f"{c_type} {total} = {start};")
        with self.source.loop(reads[0][1].indices.shape[-1]):
            factors = [self.element(arg, at, c_type) for arg, at in reads if not arg.is_constant(1)]
            if c_type == "float" and len(factors) > 1:
                self.source.add(f"{total} = {self.source.call('mul_add', *map(bare, factors), total)};")
            else:
                self.source.add(f"{total} += {'(int32_t)' * (len(factors) > 1)}{bare(' * '.join(factors))};")
        return total

    def _dot(self, node: Node, reads: list[tuple[Node, Access]], start: str, c_type: str) -> str | None:
        """A call of the tuned inner loop, if the vector lies in one run and has the type that it takes."""
        (weights, rows), (vector, at) = reads
        if vector not in self.places:
            ((vector, at),) = operands(vector, at)
        place, count = self.places[vector], node.dims[1]
        element_type = "float" if c_type == "float" else "int16_t"
        fits = c_type == "float" or np.abs(weights.data).max() <= INT16_MAX
        in_one_run = (np.diff(at.indices) == 1).all() and (not place.head or count == vector.size)
        if place.row or not (fits and in_one_run and self.type_of(vector) == element_type):
            return None
        # Even rows keep 16-bit weights aligned to words, which Arm loads two at a time.
        stride = count + (count % 2 if c_type != "float" else 0)
        padded = np.pad(weights.data.reshape(-1, count), [(0, 0), (0, stride - count)])
        first = self.source.index(rows.indices[..., 0] // count * stride)
        row = f"&{self.source.table('weights', padded, element_type)}[{first}]"
        helper = "dot" if c_type == "float" else "dot16"
        if place.head:
            return self.source.call(f"{helper}_ring", row, place.name, place.head, count, start)
        starts = at.indices[..., 0]
        if c_type != "float" and not (starts % 2).any():
            helper += "_aligned"
        return self.source.call(
            helper, row, "&" + self.stored(vector, self.source.index(starts)), count, start
        )
