"""What has happened on the bench, for the page and for the notes of a recording."""

from collections import deque
from itertools import count

from rigloop.live.trace import Trace

MOST_ENTRIES = 100


class Journal:
    def __init__(self, trace: Trace) -> None:
        self.entries: deque[dict[str, object]] = deque(maxlen=MOST_ENTRIES)
        self._trace = trace
        self._numbers = count()

    def say(self, text: str) -> None:
        self._add("said", text)

    def refuse(self, text: str) -> None:
        self._add("refused", text)

    def note(self, text: str) -> None:
        """Something that a reader of the log should know. It is marked on the plots."""
        self._add("noted", text)
        if self._trace.take:
            self._trace.take.note(text)

    def _add(self, kind: str, text: str) -> None:
        self.entries.append(
            {"number": next(self._numbers), "time_s": self._trace.time_s, "kind": kind, "text": text}
        )

    def stop_recording(self) -> None:
        take, self._trace.take = self._trace.take, None
        if take:
            take.close()
            self.say(f"Wrote {take.path}." if take.seconds else "Nothing was recorded.")
