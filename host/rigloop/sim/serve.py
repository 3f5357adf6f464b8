"""Serves a simulated device on a pseudo-terminal, in real time, for programs that want a serial port."""

import os
import pty
import select
import tty
from collections.abc import Callable
from contextlib import suppress

from rigloop.sim.pacer import Pacer
from rigloop.sim.simulated_rig import SimulatedRig

MAX_LAG_S = 0.005  # time that is lost beyond this is not made up: a rush would trip the device's timeouts


def serve(device: SimulatedRig, announce: Callable[[str], None], stop: Callable[[], bool]) -> None:
    """An AVR board is reset whenever the port is opened, as a real one is by its USB bridge."""
    master, slave = pty.openpty()
    try:
        tty.setraw(slave)
        path = os.ttyname(slave)
        os.close(slave)  # the master then shows a hang-up whenever nobody has the port open
        os.set_blocking(master, False)
        poller = select.poll()
        poller.register(master, select.POLLIN)
        announce(path)
        was_open = False
        pacer = Pacer(device.now_s(), 1.0, MAX_LAG_S)
        while not stop():
            events = sum(flags for _, flags in poller.poll(0))
            is_open = not events & select.POLLHUP
            if is_open and not was_open and device.bench.boot_address:
                device.reset()
            was_open = is_open
            with suppress(OSError):  # the other end may close, or stop reading, at any time
                if events & select.POLLIN:
                    device.write(os.read(master, 4096))
            device.sleep(0)
            with suppress(OSError):
                if (data := device.read(0)) and is_open:
                    os.write(master, data)
            pacer.wait_for(device.now_s())
    finally:
        os.close(master)
