"""Serves a run from a thread, while the script that started it does something else."""

from threading import Event, Thread

from rigloop.link.run import Run

TURN_S = 0.02  # for which the thread has the link
YIELD_S = 0.001  # between turns, in which the script can take it


class Keeper:
    """The thread dies with the script, and the device then stops for want of a host."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._is_dismissed = Event()
        self._thread = Thread(target=self._serve, daemon=True)
        run.agent.port.set_pace(1.0)
        self._thread.start()

    def dismiss(self) -> None:
        self._is_dismissed.set()
        self._thread.join()
        self._run.agent.port.set_pace(None)

    def _serve(self) -> None:
        while self._run.is_active and not self._is_dismissed.wait(YIELD_S):
            self._run.wait(TURN_S)
