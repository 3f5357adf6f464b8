"""What a user asks discovery for, checked and turned into equations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rigloop.logs import Log
from rigloop.models.lagrangian.catalogue import Term, catalogue
from rigloop.models.lagrangian.effects import FRICTION_COSTS, DeadBand, Gain, Lag, actuation, frictions
from rigloop.models.lagrangian.equations import Equations
from rigloop.models.lagrangian.samples import sample
from rigloop.models.lagrangian.user_terms import parse
from rigloop_codegen.errors import UserError, suggest

COST_OF_USER_TERM = 0.8
MAX_USER_TERMS = 200
MOST_UNAIDED = 4  # joints of a mechanism that turns


@dataclass(frozen=True)
class Problem:
    """`forces` and `accelerations` are empty, or have a channel or "" for each position."""

    positions: Sequence[str]
    forces: Sequence[str] = ()
    accelerations: Sequence[str] = ()
    prismatic: Sequence[str] = ()
    degree: int = 2
    terms: Sequence[Any] = ()
    only_terms: bool = False
    without: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.positions or "" in self.positions or len(set(self.positions)) < len(self.positions):
            raise UserError(f"--positions needs different channel names, not {','.join(self.positions)!r}.")
        for option, names in (("forces", self.forces), ("accelerations", self.accelerations)):
            if names and len(names) != len(self.positions):
                raise UserError(
                    f"--{option} has {len(names)} entries for {len(self.positions)} positions. "
                    f"Give one for each, empty where a joint has none: --{option} u,"
                )
        for name in set(self.prismatic) - set(self.positions):
            raise UserError(f"--prismatic {name} is not among the positions. {suggest(name, self.positions)}")
        for name in set(self.inputs) & set(self.positions):
            raise UserError(f"{name} is both a position and an input. List it once.")
        if (
            not self.free
            or self.drives.keys() & self.accelerated.keys()
            or {*self.forces} & {*self.accelerations} - {""}
        ):
            raise UserError(
                "A joint takes a force or an acceleration, and one joint at least must be without the latter."
            )
        if len(self.positions) > MOST_UNAIDED and not (all(self.slides) or self.only_terms):
            raise UserError(
                f"With {len(self.positions)} joints the catalogue has too many terms to choose from; it "
                f"serves up to {MOST_UNAIDED}. Give the arm's URDF or MJCF file with --urdf."
            )
        if len(self.terms) > MAX_USER_TERMS:
            raise UserError(f"There are {len(self.terms)} terms of your own; the limit is {MAX_USER_TERMS}.")

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(name for name in (*self.forces, *self.accelerations) if name))

    @property
    def slides(self) -> list[bool]:
        return [name in self.prismatic for name in self.positions]

    @property
    def drives(self) -> dict[int, int]:
        """The input of each coordinate that has a force."""
        return {i: self.inputs.index(name) for i, name in enumerate(self.forces) if name}

    @property
    def accelerated(self) -> dict[int, int]:
        return {i: self.inputs.index(name) for i, name in enumerate(self.accelerations) if name}

    @property
    def free(self) -> list[int]:
        return [i for i in range(len(self.positions)) if i not in self.accelerated]

    def equations(self, logs: Sequence[Log]) -> Equations:
        own = [Term(str(parse(term, len(self.positions))), {}, COST_OF_USER_TERM) for term in self.terms]
        terms = self._allowed(catalogue(self.slides, self.degree))
        samples = sample(logs, self.positions, self.inputs, self.slides)
        effects = [
            *frictions(self.slides, self.free, list(self.drives)),
            *actuation(self.drives, samples.inputs),
        ]
        effects = [effect for effect in effects if effect.law not in self.without]
        return Equations(
            samples, self.slides, self.free, self.drives, own if self.only_terms else own + terms, effects
        )

    def _allowed(self, terms: list[Term]) -> list[Term]:
        """`without` names laws, coordinates that the Lagrangian does not depend on, and single terms."""
        laws = [*FRICTION_COSTS, Gain.law, DeadBand.law, Lag.law]
        coordinates = [f"q{i}" for i in range(len(self.positions))]
        unwanted = {text.replace(" ", "") for text in self.without}
        texts = [term.text.replace(" ", "") for term in terms]
        for text in unwanted - {*laws, *coordinates, *texts}:
            raise UserError(
                f"--without {text} is not a term as discovery prints it, nor one of "
                f"{', '.join(laws + coordinates)}."
            )
        pairs = zip(terms, texts, strict=True)
        return [term for term, text in pairs if not unwanted & {text, *re.findall(r"\bq\d+", text)}]
