"""One stream of samples for any number of readers. Publishing never waits for them."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Condition
from typing import Self

from rigloop_codegen.channels import Channel
from rigloop_codegen.operations import Array

BACKLOG_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Batch:
    """Samples of one run. All readers share it, so none may write to it."""

    channels: Sequence[Channel]
    rows: Array  # the time, then the channels
    is_first: bool = False  # of its run


class Stream:
    def __init__(self) -> None:
        self.subscriptions: list[Subscription] = []

    def subscribe(self, backlog_rows: float = BACKLOG_ROWS) -> "Subscription":
        """A reader that falls further behind than `backlog_rows` loses its oldest samples."""
        subscription = Subscription(self, backlog_rows)
        self.subscriptions.append(subscription)
        return subscription

    def publish(self, batch: Batch) -> None:
        for subscription in self.subscriptions.copy():  # other threads come and go
            subscription.put(batch)


class Subscription:
    """One reader's place in a stream. It may be read from any thread."""

    def __init__(self, stream: Stream, backlog_rows: float) -> None:
        self.skipped = 0  # rows that this reader was too slow for
        self.is_open = True
        self._stream = stream
        self._backlog_rows = backlog_rows
        self._batches: deque[Batch] = deque()
        self._rows = 0
        self._changed = Condition()

    def put(self, batch: Batch) -> None:
        with self._changed:
            self._batches.append(batch)
            self._rows += len(batch.rows)
            while self._rows > self._backlog_rows and len(self._batches) > 1:
                oldest = len(self._batches.popleft().rows)
                self._rows -= oldest
                self.skipped += oldest
            self._changed.notify()

    def take(self, timeout_s: float | None = 0.0) -> list[Batch]:
        """All that has come since the last call. If nothing has, it waits this long, or for `close`."""
        with self._changed:
            self._changed.wait_for(lambda: self._batches or not self.is_open, timeout_s)
            batches = list(self._batches)
            self._batches.clear()
            self._rows = 0
        return batches

    def close(self) -> None:
        """What has come can still be taken."""
        with self._changed:
            if self.is_open:
                self._stream.subscriptions.remove(self)
            self.is_open = False
            self._changed.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
