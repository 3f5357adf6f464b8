"""Where a learning run keeps its trials, and which later runs may go on from them."""

import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from rigloop.files import replacing
from rigloop_codegen.errors import UserError

RECORD = "run.json"
# Keys of rig.toml that leave the meaning of a trial's log as it was.
HARMLESS = {
    "board",
    "goal",
    "safety",
    "arming",
    "baud",
    "untethered_s",
    "platform",
    "lib_deps",
    "learn",
    "design",
}
HARMLESS |= {"limits", "lookahead_s", "rest", "safe"}


@dataclass(frozen=True)
class Identity:
    """What a run is. `rig` and `learn` are JSON."""

    rig: str
    learn: str
    seed: int
    is_simulated: bool

    def difference(self, stored: dict[str, Any]) -> str:
        """Why the stored run's trials are not this rig's, or "". Format 1 did not say where they ran."""
        if stored.get("is_simulated", self.is_simulated) != self.is_simulated:
            return f"they ran on a {'real' if self.is_simulated else 'simulated'} device"
        ignored = HARMLESS if self.is_simulated else HARMLESS | {"simulation"}
        key = _first_change(json.loads(stored["rig"]), json.loads(self.rig), ignored)
        return key and f"{key} has changed in rig.toml since"

    def is_same(self, stored: dict[str, Any]) -> bool:
        """Whether it is the same command again. A run that may have been simulated is no real one."""
        pairs = ((json.loads(stored[key]), json.loads(getattr(self, key))) for key in ("rig", "learn"))
        is_alike = stored["seed"] == self.seed and stored.get("is_simulated", True) == self.is_simulated
        return is_alike and not any(_first_change(old, new, set()) for old, new in pairs)


def _first_change(old: Any, new: Any, ignored: set[str], place: str = "") -> str:
    """The dotted key that differs. A key that a later release added, and that is not set, is no change."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return "" if old == new or (old is None and new in ({}, [])) else place
    is_by_name = place.split(".")[-1] in ("sensors", "actuators", "start", "gain", "bias", "parameters")
    for key in [key for key in {**old, **new} if is_by_name or key not in ignored]:
        if change := _first_change(old.get(key), new.get(key), ignored, f"{place}.{key}".lstrip(".")):
            return change
    return ""


@dataclass(frozen=True)
class Checkpoints:
    """A folder with each trial's log and policy, which is all that a resumed run needs."""

    folder: Path
    identity: Identity

    @staticmethod
    def find(output: Path, identity: Identity, resume: bool) -> "Checkpoints":
        """The latest folder if its run was cut short, or is to be resumed. Otherwise a new one."""
        folders = (output.with_suffix(".trials" + f"-{n}" * (n > 1)) for n in count(1))
        latest = None
        while (new := next(folders)).exists():
            latest = new
        stored = _stored(latest) if latest else None
        if resume and not (latest and stored):
            raise UserError(
                f"There are no trials to resume beside {output}. Check -o, or leave out --resume."
            )
        if resume and stored and (difference := identity.difference(stored)):
            raise UserError(f"The trials in {latest} cannot be resumed: {difference}. Leave out --resume.")
        goes_on = latest and stored and (resume or (not stored["finished"] and identity.is_same(stored)))
        return Checkpoints(latest if latest and goes_on else new, identity)

    def mark(self, finished: bool) -> None:
        with replacing(self.folder / RECORD) as temporary:
            temporary.write_text(json.dumps(vars(self.identity) | {"finished": finished}), encoding="utf-8")

    def path(self, number: int, suffix: str) -> Path:
        return self.folder / f"trial-{number:03}{suffix}"

    def new_check(self, number: int) -> Path:
        """For the log of a trial that checks the policy learnt from this many."""
        paths = (self.folder / f"check{n if n > 1 else ''}-{number + 1:03}.csv" for n in count(1))
        return next(path for path in paths if not path.exists())


def _stored(folder: Path) -> dict[str, Any] | None:
    try:
        stored: dict[str, Any] = json.loads((folder / RECORD).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return None
    return stored
