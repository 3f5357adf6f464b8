"""The rows that a model is fitted to, and their division into training and held-out blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from rigloop.logs import Log
from rigloop.logs.log import require_step
from rigloop.logs.lost_rows import even_stretches, reconstructed
from rigloop.models.glitches import WILD, without_glitches
from rigloop.models.training import Piece
from rigloop.models.wrapping import turn_of, unwrapped
from rigloop.system import Channel, System
from rigloop.system.calibration import calibration_rows
from rigloop_codegen.errors import UserError
from rigloop_codegen.node import Node
from rigloop_codegen.operations import Array

Values = TypeVar("Values", Node, Array)

FOLDS = 5
FEWEST_ROWS = 20
MOST_BLOCK_ROWS = 25_000
STRETCH_ROWS = 2000
LEAD_ROWS = 1024  # of free run before a held-out block
LONG_LEAD_ROWS = 25_000  # where the outputs are smooth, and a model may remember its start for long
SMOOTH_STEP = 0.15  # of an output's deviation


@dataclass(frozen=True)
class Scale:
    """Between a log's units and values of mean 0 and deviation 1. A constant channel becomes 0."""

    mean: Array
    deviation: Array

    @staticmethod
    def of(arrays: Sequence[Array]) -> "Scale":
        count = sum(map(len, arrays))
        mean = sum(np.ones(len(array)) @ array for array in arrays) / count
        squares = sum(np.einsum("ij,ij->j", array - mean, array - mean) for array in arrays)
        deviation = np.sqrt(squares / count)
        return Scale(np.asarray(mean), np.where(deviation > 1e-11 * np.abs(mean), deviation, 0.0))

    @property
    def gain(self) -> Array:
        return np.asarray(1 / np.where(self.deviation > 0, self.deviation, np.inf))

    def apply(self, values: Values) -> Values:
        scaled: Values = (values - self.mean) * self.gain
        return scaled

    def mean_square(self, errors: Array) -> float:
        """In the channels' variances."""
        return float(np.mean(np.square(errors * self.gain)))

    def undo(self, values: Node) -> Node:
        return values * self.deviation + self.mean


@dataclass(frozen=True)
class Block:
    """Held-out rows, after `lead` rows of the same free run that are not scored."""

    piece: Piece
    lead: int


@dataclass(frozen=True)
class Data:
    pieces: Sequence[Piece]
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    dt_s: float | None = None
    stops: tuple[Array, Array] | None = None  # the lowest and highest values that the outputs can take

    @staticmethod
    def of(logs: Sequence[Log], inputs: Sequence[str], outputs: Sequence[str]) -> "Data":
        """Nothing joins two recordings, or the two sides of a gap."""
        timed = [log for log in logs if log.has_time]
        for log in timed:
            require_step(log, timed[0].dt_s, timed[0].source)
        names = [*inputs, *outputs]
        logs = [log.in_units(logs[0].sources(names), logs[0].source) for log in logs]
        tables = reconstructed([each.values for log in logs for each in even_stretches(log, names)])
        if not tables:
            raise UserError(f"{logs[0].source} has no row with all of {', '.join(names)}. Check its gaps.")
        pieces = [Piece(*map(np.ascontiguousarray, np.hsplit(table, [len(inputs)]))) for table in tables]
        sources, targets = (tuple(map(logs[0].channel, group)) for group in (inputs, outputs))
        if not timed:  # rows without a time have no neighbours
            return Data(pieces, sources, targets)
        cleaned = [without_glitches(y, WILD) for _, y in pieces]  # a lone pulse of an input may be real
        turns = [turn_of([y[:, i] for y in cleaned]) for i in range(len(targets))]
        pieces = [Piece(u, unwrapped(y, turns)) for (u, _), y in zip(pieces, cleaned, strict=True)]
        targets = tuple(replace(c, turn=turn or c.turn) for c, turn in zip(targets, turns, strict=True))
        return Data(pieces, sources, targets, timed[0].dt_s)

    @property
    def rows(self) -> int:
        return sum(len(piece.inputs) for piece in self.pieces)

    @property
    def warmup_rows(self) -> int:
        """How many measured rows set a model's state when it is validated."""
        return int(np.clip(min(self.rows // 20, max(len(p.inputs) for p in self.pieces) // 5), 2, 50))

    @property
    def calibration(self) -> Array:
        """Inputs that take a model over all that it has seen."""
        return calibration_rows([u for u, _ in self.pieces], [y for _, y in self.pieces])

    @property
    def widest_stretch(self) -> Array:
        """The stretch of inputs that spans the widest range."""
        stretches = [
            piece.inputs[first : first + STRETCH_ROWS]
            for piece in self.pieces
            for first in range(0, len(piece.inputs), max(STRETCH_ROWS, len(piece.inputs) // 50))
        ]
        return max(stretches, key=lambda rows: np.ptp(rows, axis=0) @ self.input_scale.gain)

    @property
    def starts_at_rest(self) -> bool:
        """If the recordings do, the next one probably will, and a model's default state is their start."""
        moved = np.array([np.ptp(y[:10], axis=0) * self.output_scale.gain for _, y in self.pieces])
        return bool((moved < 0.1).all())

    @cached_property
    def input_scale(self) -> Scale:
        return Scale.of([piece.inputs for piece in self.pieces])

    @cached_property
    def output_scale(self) -> Scale:
        return Scale.of([piece.outputs for piece in self.pieces])

    @cached_property
    def is_smooth(self) -> bool:
        """Whether the outputs move little in a step, as those of an integrating plant do."""
        steps = Scale.of([np.diff(y, axis=0) for _, y in self.at_most(4 * MOST_BLOCK_ROWS).pieces])
        return bool((steps.deviation < SMOOTH_STEP * self.output_scale.deviation).all())

    def with_stops(self) -> "Data":
        """Notes where an output saturates, so that a model need not learn that from a few visits."""
        outputs = np.concatenate([y for _, y in self.pieces]).T
        low, high = np.array([(-_stop(-y), _stop(y)) for y in outputs]).T
        return replace(self, stops=(low, high)) if np.isfinite([low, high]).any() else self

    def scaled(self) -> list[Piece]:
        return [Piece(self.input_scale.apply(u), self.output_scale.apply(y)) for u, y in self.pieces]

    def at_most(self, rows: int) -> "Data":
        """Evenly spread stretches with about this many rows in all."""
        if self.rows <= 1.2 * rows:
            return self
        edges = np.linspace(0, self.rows, 9)[:-1].astype(int)
        return replace(
            self, pieces=[b.piece for start in edges for b in self._between(start, start + rows // 8)]
        )

    def fold(self, index: int) -> tuple["Data", list[Block]]:
        """The training rows and the held-out fifth: one block of a short record, four of a long one."""
        count = FOLDS * int(np.clip(self.rows // 1000, 1, 4))
        edges = np.linspace(0, self.rows, count + 1).astype(int)
        held = [
            (edges[i], min(edges[i + 1], edges[i] + MOST_BLOCK_ROWS))
            for i in range((index + 2) % FOLDS, count, FOLDS)
        ]
        bounds = [0, *(edge for block in held for edge in block), self.rows]
        kept = [b.piece for start, stop in list(pairwise(bounds))[::2] for b in self._between(start, stop)]
        lead = LONG_LEAD_ROWS if self.is_smooth else LEAD_ROWS
        blocks = [block for start, stop in held for block in self._between(start, stop, lead)]
        blocks = [replace(block, lead=max(block.lead, self.warmup_rows)) for block in blocks]
        return replace(self, pieces=kept), [b for b in blocks if len(b.piece.inputs) > b.lead]

    def whole_runs(self, system: System) -> tuple[Array, Array]:
        """The measured outputs and a model's errors, in one free run over each recording's first rows."""
        lead = self.warmup_rows
        pieces = [piece for piece in self.between(0, LONG_LEAD_ROWS).pieces if len(piece.inputs) > lead]
        pieces = pieces or [max(self.pieces, key=lambda piece: len(piece.inputs))]
        measured = np.concatenate([y[lead:] for _, y in pieces])
        predicted = np.concatenate([system.simulate(u, y[:lead])[lead:] for u, y in pieces])
        return measured, predicted - measured

    def between(self, start: int, stop: int) -> "Data":
        """These rows, counted through all pieces."""
        return replace(self, pieces=[block.piece for block in self._between(start, stop)])

    def _between(self, start: int, stop: int, lead: int = 0) -> list[Block]:
        """These rows, counted through all pieces, each part with up to `lead` rows before it."""
        blocks = []
        for inputs, outputs in self.pieces:
            first, last = max(start, 0), min(stop, len(inputs))
            if first < last:
                rows = slice(max(first - lead, 0), last)
                blocks.append(Block(Piece(inputs[rows], outputs[rows]), first - rows.start))
            start, stop = start - len(inputs), stop - len(inputs)
        return blocks


def _stop(values: Array) -> float:
    """The highest value, if the signal runs into it at speed, more than once, and stays. Else infinity."""
    top, steps = values == values.max(), np.diff(values)
    arrivals = np.flatnonzero(top[1:] & ~top[:-1])
    stays = len(arrivals) >= 2 and top.sum() >= max(5 * len(arrivals), 0.01 * len(values))
    if stays and len(np.unique(values[:: len(values) // 5000 + 1])) > 50:
        approach = np.median(values.max() - values[np.maximum(arrivals - 2, 0)]) / 3
        if approach > 0.3 * steps.std():
            return float(values.max())
    return np.inf
