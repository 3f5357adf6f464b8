"""The log of a trial that the device ran by itself."""

from collections.abc import Sequence

import numpy as np

from rigloop.files import PathLike
from rigloop.link.agent import Agent
from rigloop.link.recording import Recorder, Recording, names_a_channel
from rigloop.link.run import ACTIVE, reason_name
from rigloop_codegen.channels import Channel
from rigloop_codegen.errors import CheckError
from rigloop_proto import messages


def download_trial(
    agent: Agent, channels: Sequence[Channel], rate_hz: float, output: PathLike | None
) -> Recording:
    status = agent.status()
    if agent.state in ACTIVE or not status.trial_rows:
        raise CheckError("The device holds no finished trial. It keeps one only while it has power.")
    row = np.dtype([("tick", "<u4"), ("values", "<f4", (len(channels),))])
    rows = np.frombuffer(agent.read(messages.REGION_TRIAL, status.trial_rows * row.itemsize), row)
    recorder = Recorder(channels, rate_hz, max(status.trial_every, 1), output)
    recorder.add(zip(rows["tick"].tolist(), rows["values"].tolist(), strict=True))
    reason = reason_name(status.trial_reason)
    is_about = names_a_channel(reason) and status.trial_channel < len(channels)
    about = channels[status.trial_channel].name if is_about else ""
    return Recording(recorder.channels, recorder.close(), reason, about, recorder.lost)
