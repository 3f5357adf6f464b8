"""What the tunables of Rigloop's own controllers hold, in words for a generated header."""

from rigloop.system import System
from rigloop.system.system import SETPOINT

DESIGNED = {
    "kp": "The proportional gain: the command for an error of one unit.",
    "ki": "The integral gain: the command that an error of one unit adds in a second.",
    "kd": "The derivative gain: the command against a reading that rises by one unit a second.",
    "segment": "A piece of a planned path, which the host sends. All 0 to follow the set-point.",
}
LEARNT = {
    "policy.centres": "The centres of the policy's radial basis functions, over its features.",
    "policy.log_lengths": "The logarithm of their width along each feature.",
    "policy.weights": "The weight of each of the policy's terms, with a row for each output.",
}


def tunable_meanings(system: System) -> dict[str, str]:
    """By name. A user's own tunables have none, since their names may mean anything."""
    channels = {channel.name: str(channel) for channel in system.inputs}
    meanings = LEARNT | (DESIGNED if system.design else {})
    if system.setpoints:
        wanted = ", ".join(channels.get(name, name) for name in system.setpoints)
        meanings[SETPOINT] = f"The value to hold, for each of: {wanted}."
    facts = system.info.get("design", {})
    if system.design and "states" in facts:
        columns = [*facts["states"], *(f"integral {k + 1}" for k in range(facts.get("integrals", 0)))]
        meanings["gain"] = (
            "K of u = holding - K (estimate - reference), row by row. "
            f"Rows: {', '.join(system.output_names)}. Columns: {', '.join(columns)}."
        )
    return meanings
