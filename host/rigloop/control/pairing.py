"""Which of a model's channels is which of the rig's."""

import re
from collections.abc import Mapping

from rigloop.logs.formulas import channels_read
from rigloop.loop.task import Task
from rigloop.system.matching import Matched
from rigloop.system.motion import DynamicModel
from rigloop_codegen.channels import Channel, names_of
from rigloop_codegen.errors import UserError

REMEDY = 'Pair them in rig.toml: [design] channels = { rig_name = "model_name" }.'
NONLINEAR = re.compile(r"\*\*|\b(?:abs|sign|sqrt|sin|cos)\s*\(")


def matched(model: DynamicModel, task: Task, given: Mapping[str, str]) -> Matched:
    """By `given`, which has the model's name for the rig's; else by name; or in order if no name agrees."""
    names = {theirs: ours for ours, theirs in given.items()}
    sensors = [each.name for each in task.sensors if not each.is_difference]
    for theirs, ours in ((model.input_names, names_of(task.actuators)), (model.principal_outputs, sensors)):
        agrees = any(names.get(name, name) in (*task.names, *ours) for name in theirs)
        if len(theirs) == len(ours) and not agrees:
            names |= dict(zip(theirs, ours, strict=True))
    speeds = {each.rate_of: each.name for each in task.sensors if each.rate_of}
    for rate in model.outputs:  # a speed follows its position, unless the model has the rig's by name too
        speed = speeds.get(names.get(rate.rate_of, rate.rate_of))
        if speed and rate.name not in names and speed not in (*model.output_names, *names.values()):
            names[rate.name] = speed
    for channel in (*model.inputs, *model.outputs):
        _refuse_formula(channel, names.get(channel.name, channel.name), channel.name in given.values(), task)

    found = Matched(model, names, task.channels)
    if not found.inputs or not set(found.input_names) <= set(names_of(task.actuators)):
        raise UserError(
            f"The model's inputs are {found.input_names}, and the rig's actuators "
            f"{names_of(task.actuators)}. {REMEDY}"
        )
    if missing := [name for name in task.goal if name not in found.output_names]:
        raise UserError(
            f"[goal] names {missing[0]}, and the model's outputs are {found.output_names}. {REMEDY}"
        )
    return found


def _refuse_formula(channel: Channel, name: str, is_declared: bool, task: Task) -> None:
    """A formula stands for the rig's channel only if the user says so, and it is no function of that."""
    formula = channel.formula
    if not formula or name not in task.channels or re.fullmatch(r"\s*unwrap\s*\([^()*/+-]*\)\s*", formula):
        return
    reads_it = bool(channels_read(formula, [name]))
    is_same = (
        not (reads_it and NONLINEAR.search(formula)) if channel.name == name else is_declared and not reads_it
    )
    if not is_same:
        raise UserError(
            f"The model has the formula {formula} where the rig has {name!r} itself, so a controller for it "
            f"would be wrong. Fit the model to {name!r}: a nonlinear family, such as nlss, learns the curve."
        )
