"""Holds a simulated clock to the wall's."""

import time


class Pacer:
    """`speed` is simulated seconds a second. Time that is lost beyond `most_lag_s` is not made up."""

    def __init__(self, now_s: float, speed: float, most_lag_s: float) -> None:
        self._speed = speed
        self._most_lag_s = most_lag_s
        self._origin_s = time.perf_counter() - now_s / speed

    def wait_for(self, simulated_s: float) -> None:
        ahead_s = self._origin_s + simulated_s / self._speed - time.perf_counter()
        self._origin_s -= min(ahead_s + self._most_lag_s, 0)
        time.sleep(max(ahead_s, 0))
