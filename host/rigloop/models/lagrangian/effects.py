"""Candidates that are not part of the Lagrangian: friction, and how commands become forces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np

from rigloop_codegen.operations import Array

# Nearly every joint has friction, so it needs less evidence than a term of the Lagrangian.
FRICTION_COSTS = {"viscous": 0.75, "dry": 0.8, "offset": 1.05, "drag": 1.3}
COST_OF_RELATIVE = 0.05
COST_OF_DISTANT = 0.5  # friction between joints that are not neighbours


@dataclass(frozen=True)
class Friction:
    """A force against a joint's speed, which is `direction` times the coordinates' speeds."""

    law: str
    direction: tuple[int, ...]
    cost: float
    is_usual: bool

    @property
    def shape_text(self) -> str:
        speed = " - ".join(f"dq{self.direction.index(sign)}" for sign in (1, -1) if sign in self.direction)
        factor = f"({speed})" if " " in speed else speed
        texts = {"viscous": factor, "dry": f"sign({speed})", "drag": f"{factor}*Abs({speed})", "offset": "1"}
        return texts[self.law]

    @property
    def text(self) -> str:
        return f"{self.law} {self.shape_text if self.law != 'offset' else f'on q{self.direction.index(1)}'}"

    def shape(self, speeds: Array) -> Array:
        """At each sample. The sign is its mean over the sample, which places a reversal between two."""
        speed = np.asarray(np.array(self.direction) @ speeds)
        if self.law == "dry":
            return np.asarray(np.clip(2 * speed / (np.abs(np.gradient(speed)) + 1e-300), -1, 1))
        if self.law == "offset":
            return np.ones_like(speed)
        return speed * np.abs(speed) if self.law == "drag" else speed

    def slope(self, speeds: Array) -> Array:
        """Of `shape` by the joint's speed, between reversals."""
        speed = np.asarray(np.array(self.direction) @ speeds)
        return 2 * np.abs(speed) if self.law == "drag" else np.full_like(speed, self.law == "viscous")


@dataclass(frozen=True)
class Gain:
    """How far an input's gain on a coordinate is from its plain value: 1 or -1 on its own, 0 on another."""

    coordinate: int
    input: int
    cost: float
    is_usual: bool
    law: ClassVar[str] = "gain"

    @property
    def text(self) -> str:
        return f"gain of u{self.input} on q{self.coordinate}"


@dataclass(frozen=True)
class DeadBand:
    input: int
    law: ClassVar[str] = "dead-band"
    cost: ClassVar[float] = 1.0
    is_usual: ClassVar[bool] = False

    @property
    def text(self) -> str:
        return f"dead band of u{self.input}"


@dataclass(frozen=True)
class Lag:
    """Of all inputs, in samples: their delay, and half a sample if they are held."""

    law: ClassVar[str] = "delay"
    text: ClassVar[str] = "delay"
    cost: ClassVar[float] = 0.75
    is_usual: ClassVar[bool] = True


Effect = Friction | Gain | DeadBand | Lag


def frictions(slides: Sequence[bool], free: Sequence[int], driven: Sequence[int]) -> list[Friction]:
    """On each coordinate, and between two of a kind, since a joint lies between two absolute angles."""
    count, found = len(slides), []
    for i in free:
        direction = tuple(int(k == i) for k in range(count))
        for law, cost in FRICTION_COSTS.items():
            if law != "offset" or i in driven:
                found.append(Friction(law, direction, cost, law != "drag"))
    for i, j in combinations(range(count), 2):
        direction = tuple(int(k == j) - int(k == i) for k in range(count))
        extra = COST_OF_RELATIVE + COST_OF_DISTANT * (j > i + 1)
        if slides[i] == slides[j]:
            found += [
                Friction(law, direction, FRICTION_COSTS[law] + extra, j == i + 1)
                for law in ("viscous", "dry")
            ]
    return found


def actuation(drives: Mapping[int, int], inputs: Array) -> list[Gain | DeadBand | Lag]:
    """`drives` gives each driven coordinate's input. The first one's gain sets the model's scale."""
    found: list[Gain | DeadBand | Lag] = [Lag()] if drives else []
    for j in dict.fromkeys(drives.values()):
        for i, own in drives.items():
            if own != j:
                found.append(Gain(i, j, 1.6, drives.get(i + 1) == j))
            elif i != min(drives):
                found.append(Gain(i, j, 1.4, True))
        low, high = np.quantile(np.abs(inputs[j][inputs[j] != 0]), [0.2, 0.8])
        if high > 1.2 * low:  # at one level, a dead band is just a smaller gain
            found.append(DeadBand(j))
    return found
