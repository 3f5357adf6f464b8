"""The two kinds of failure that are reported without a traceback."""

import re
from collections.abc import Iterable
from contextvars import ContextVar
from difflib import get_close_matches

ON_COMMAND_LINE = ContextVar("on the command line", default=False)
FLAGS = (
    "accelerations activation amplitude band blank board budget calibration cells controller decimal "
    "decimate degree delay delimiter derive download dt duration encoding excite feedback forces history "
    "inputs integrate iterations jobs layers log max-rows method missing model names noise-order order "
    "outputs penalty platform port positions precision prismatic rate refit reflow report resample resume "
    "rows save seconds set setpoint skip-bad-lines split starts stream time time-unit to tolerance trials "
    "variables warmup without pivot levels observations action "
    "acceleration export fixed gravity payload plant speed urdf "
    "bias deviations drift follow load recover"
)
RENAMED = {
    "band": "band_hz",
    "drift": "drift_s",
    "duration": "duration_s",
    "rate": "rate_hz",
    "set": "parameters",
}
CHOICES = r"hold|drop|fixed|float|none|time|days|lqr|pid|ss|c|s|utf-16|cp1252|sim:\w+"
SWITCHES = (
    "blank",
    "deviations",
    "download",
    "integrate",
    "recover",
    "reflow",
    "resume",
    "skip-bad-lines",
    "stream",
)
# A whole command between backticks is meant for a shell.
MENTION = re.compile(
    rf"`[^`]*`|(?<![^ (])(?:-o|--(?P<flag>{'|'.join(FLAGS.split())}))(?![\w-])"
    rf"(?: (?:(?P<number>\d+(?:\.\d+)?(?:e[-+]?\d+)?)|(?P<choice>{CHOICES}))\b)?"
)


def _as_keyword(mention: re.Match[str]) -> str:
    if mention[0].startswith("`"):
        return mention[0]
    flag = mention["flag"] or "output"
    keyword = RENAMED.get(flag, flag.replace("-", "_"))
    value = f'"{mention["choice"]}"' if mention["choice"] else mention["number"] or ""
    return f"{keyword}={True if flag in SWITCHES else value}"


class _ReportedError(Exception):
    """A message is written with the command line's flags, and reads with their keywords in Python."""

    def __str__(self) -> str:
        message = super().__str__()
        return message if ON_COMMAND_LINE.get() else MENTION.sub(_as_keyword, message)


class UserError(_ReportedError):
    """A mistake in what the user gave. The message names the input, the cause and the remedy."""


class CheckError(_ReportedError):
    """A check ran and failed: a budget, a mismatch or a fault. `details` holds the measured figures."""

    def __init__(self, message: str, details: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.details = details or {}


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "there is no NAME": the nearest known name, or all of them."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from: {', '.join(by_lower_case.values())}."
