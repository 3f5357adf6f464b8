"""A C file under construction: its tables, the helpers that it calls, and the lines of its step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from rigloop_codegen.backends.c.text import BYTES, counter_type, index_type, literal
from rigloop_codegen.operations import Array


@dataclass(frozen=True)
class Table:
    name: str
    c_type: str
    values: Array

    @property
    def bytes(self) -> int:
        return BYTES[self.c_type] * self.values.size


class Source:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.tables: dict[tuple[str, bytes], Table] = {}
        self.helpers: set[str] = set()
        self._counters: list[str] = []
        self._names = 0

    def add(self, line: str) -> None:
        self.lines.append("    " * (1 + len(self._counters)) + line)

    @property
    def is_in_loop(self) -> bool:
        return bool(self._counters)

    def new_name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def call(self, helper: str, *arguments: object) -> str:
        self.helpers.add(helper)
        return f"{helper}({', '.join(map(str, arguments))})"

    @contextmanager
    def loop(self, count: int) -> Iterator[None]:
        """Lines added inside run `count` times. A single pass needs no loop, and adds no axis."""
        if count == 1:
            yield
            return
        depth = len(self._counters)
        counter = "ijk"[depth] if depth < 3 else f"k{depth}"
        self.add(f"for ({counter_type(count)} {counter} = 0; {counter} < {count}; {counter}++) {{")
        self._counters.append(counter)
        yield
        self._counters.pop()
        self.add("}")

    def table(self, prefix: str, values: Array, c_type: str) -> str:
        flat = np.ascontiguousarray(values, dtype=np.float64).ravel()
        new = Table(f"{prefix}_{len(self.tables)}", c_type, flat)
        return self.tables.setdefault((c_type, flat.tobytes()), new).name

    def read_table(self, table: str, index: str, c_type: str) -> str:
        return f"READ_{c_type.removesuffix('_t').upper()}({table}[{index}])"

    def constant(self, values: Array, c_type: str, prefix: str = "constants") -> str:
        """The element of `values` for this pass of the enclosing loops, which are its axes."""
        values = np.asarray(values)
        compact = values
        for axis in range(values.ndim):
            first = np.take(compact, [0], axis)
            if np.array_equal(compact, np.broadcast_to(first, compact.shape), equal_nan=True):
                compact = first
        if compact.size == 1:
            text = literal(compact.item(), c_type)
            return f"({text})" if text.startswith("-") else text
        positions = np.broadcast_to(np.arange(compact.size).reshape(compact.shape), values.shape)
        return self.read_table(self.table(prefix, compact, c_type), self.index(positions), c_type)

    def index(self, indices: Array) -> str:
        """The same for an index: arithmetic on the loop counters where that gives it, or else tables."""
        indices = np.asarray(indices)
        start, c_type, axes = int(indices.flat[0]), index_type(int(indices.max())), range(indices.ndim)
        edges = [indices[tuple(slice(None if a == axis else 1) for a in axes)] - start for axis in axes]
        if np.any(sum(edges) + start != indices):
            return self.constant(indices, c_type, "indices")
        terms = []
        for edge, counter in zip(edges, self._counters, strict=False):
            stride = int(edge.flat[1])
            if (edge.ravel() != stride * np.arange(edge.size)).any():
                terms.append(
                    self.constant(np.broadcast_to(edge - edge.min(), indices.shape), c_type, "indices")
                )
                start += int(edge.min())
            elif stride:
                terms.append(counter if stride == 1 else f"{stride} * {counter}")
        return " + ".join([str(start)] * bool(start or not terms) + terms).replace("+ -", "- ")
