"""LQR with an observer: alone, and then behind planned manoeuvres if the goal is far from the start."""

from collections.abc import Iterator

import numpy as np

from rigloop.control.candidate import Candidate, LinearLoop
from rigloop.control.manoeuvre import Manoeuvre, manoeuvres
from rigloop.control.regulator import Regulator, design_regulator
from rigloop.control.setup import Setup
from rigloop.control.state_feedback import controller_graph
from rigloop.system.records import Weights
from rigloop_codegen.errors import CheckError


def candidates(setup: Setup, seed: int) -> Iterator[Candidate]:
    regulator = design_regulator(setup)
    if not (setup.must_travel and (setup.settings.duration_s or setup.settings.recover)):
        yield _candidate(setup, regulator, None)
    if not setup.must_travel:
        return
    manoeuvre = None
    for manoeuvre in manoeuvres(setup, regulator.feedback, seed):
        yield _candidate(setup, regulator, manoeuvre)
    if manoeuvre is None:
        raise CheckError(
            "No way was found from [start] to [goal] within the rig's limits. It needs a stronger actuator "
            "or more room, or another --duration."
        )


def _candidate(setup: Setup, regulator: Regulator, manoeuvre: Manoeuvre | None) -> Candidate:
    feedback = regulator.feedback
    integrals = len(feedback.integrated)
    return Candidate(
        controller_graph(setup, regulator, manoeuvre),
        setup.task.names,
        f"LQR{' with integral action' if integrals else ''} and an observer",
        LinearLoop(setup.linear, regulator.linear),
        manoeuvre.samples * setup.dt_s if manoeuvre else 0.0,
        {
            "states": setup.dynamics.state_names,
            "gain": regulator.feedback.gain.tolist(),
            "integrals": integrals,
        },
        weights=Weights(
            feedback.state_weights,
            feedback.input_weights,
            feedback.integrated,
            np.array([*setup.task.goal.values()]),
            feedback.gain,
        ),
    )
