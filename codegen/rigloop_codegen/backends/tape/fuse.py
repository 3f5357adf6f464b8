"""Finds the groups of nodes that one instruction can compute."""

from collections import Counter
from typing import NamedTuple

from rigloop_codegen.backends.tape.lower import Lowering
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Op

MOST_TERMS = 8  # all their factors are kept until the sum is computed


class Term(NamedTuple):
    sign: int
    factors: tuple[Node, ...]  # one or two


class Fusion:
    """A node is absorbed by its only reader, and then has no place in the workspace."""

    def __init__(self, nodes: list[Node], uses: Counter[Node], lowering: Lowering) -> None:
        self._places = {node: place for place, node in enumerate(nodes)}
        self._uses = uses
        self._lowering = lowering
        self.absorbed: set[Node] = set()
        self.sparse: dict[Node, tuple[Node, Node]] = {}  # w and x[j] of scatter(w * x[j])
        self.products: dict[Node, Node] = {}  # of a sum with one product
        self.terms: dict[Node, list[Term]] = {}  # of a sum of products, for a scalar or across lanes
        for node in reversed(nodes):
            if node in self.absorbed:
                continue
            if pair := self._sparse_factors(node):
                self.sparse[node] = pair
                self.absorbed |= {node.args[0], pair[1]}
            elif self._is_sum_of_products(node):
                self.terms[node] = self._terms(node)
            elif self._is_quotient(node):
                self.absorbed.add(node.args[0])
                self.terms[node] = self._terms(node.args[0])
            elif (product := self._product(node)) is not None:
                self.products[node] = product
                self.absorbed.add(product)

    def _is_private(self, arg: Node, reader: Node) -> bool:
        return self._uses[arg] == 1 and self._lowering.stage(arg) is self._lowering.stage(reader)

    def _product(self, node: Node) -> Node | None:
        for arg in reversed(node.args) if node.op in (Op.ADD, Op.SUB) else ():
            matrix = arg.op is Op.MATMUL and node.op is Op.ADD and self._lowering.width(arg.args[0]) == 1
            if (matrix or arg.op is Op.MUL) and self._is_private(arg, node):
                return arg
        return None

    def _sparse_factors(self, node: Node) -> tuple[Node, Node] | None:
        if node.op is Op.SCATTER and self._lowering.width(node) > 1:
            product = node.args[0]
            is_private = product.op is Op.MUL and self._uses[product] == 1
            for weights, gathered in (product.args, product.args[::-1]) if is_private else ():
                if gathered.op is Op.GATHER and self._is_private(gathered, node):
                    return weights, gathered
        return None

    def _is_sum_of_products(self, node: Node) -> bool:
        if node.op not in (Op.ADD, Op.SUB, Op.MUL, Op.NEG) or node.size > 1 == self._lowering.width(node):
            return False
        return not any(arg.op is Op.MATMUL and arg is self._product(node) for arg in node.args)

    def _is_quotient(self, node: Node) -> bool:
        """Whether this is a scalar sum of products over a divisor."""
        is_scalar = node.op is Op.DIV and node.size == self._lowering.width(node) == 1
        return is_scalar and self._is_private(node.args[0], node) and self._is_sum_of_products(node.args[0])

    def _terms(self, node: Node) -> list[Term]:
        """Only a chain of sums is followed, so they are added in the graph's own order."""
        terms: list[Term] = []
        sign = 1
        while node.op in (Op.ADD, Op.SUB):
            left, right = node.args
            sides = [(sign, left), (sign if node.op is Op.ADD else -sign, right)]
            if not self._continues(left, node) and self._continues(right, node):
                sides.reverse()
            terms.insert(0, self._term(*sides[1], node))
            sign, rest = sides[0]
            if not self._continues(rest, node) or len(terms) + 1 == MOST_TERMS:
                return [self._term(sign, rest, node), *terms]
            self.absorbed.add(rest)
            node = rest
        return [self._term(-1, node.args[0], node) if node.op is Op.NEG else self._factors(1, node)]

    def _continues(self, arg: Node, reader: Node) -> bool:
        return arg.op in (Op.ADD, Op.SUB) and self._is_private(arg, reader) and self._is_sum_of_products(arg)

    def _absorbs(self, op: Op, arg: Node, reader: Node) -> bool:
        absorbs = arg.op is op and self._is_private(arg, reader)
        if absorbs:
            self.absorbed.add(arg)
        return absorbs

    def _term(self, sign: int, node: Node, reader: Node) -> Term:
        if self._absorbs(Op.NEG, node, reader):
            return self._term(-sign, node.args[0], node)
        return self._factors(sign, node) if self._absorbs(Op.MUL, node, reader) else Term(sign, (node,))

    def _factors(self, sign: int, product: Node) -> Term:
        factors = list(product.args)
        for i, factor in enumerate(factors):
            if self._absorbs(Op.NEG, factor, product):
                factors[i] = factor.args[0]
                sign = -sign
        # The sign goes on the second factor, which should not be the one that is waited for.
        factors.sort(key=lambda factor: (self.is_weight(factor), -self._places[factor]))
        return Term(sign, tuple(factors))

    def is_weight(self, node: Node) -> bool:
        """Whether one number stands for all its elements in all lanes. Such a factor comes last."""
        return self._lowering.width(node) == 1 and (
            node.size == 1
            or (node.op in (Op.CONSTANT, Op.GATHER) and bool((node.data == node.data[0]).all()))
        )
