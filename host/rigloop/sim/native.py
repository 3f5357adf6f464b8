"""The firmware as a library in this process."""

import _ctypes
import ctypes
import shutil
import sys
from pathlib import Path
from tempfile import mkdtemp
from weakref import finalize

from rigloop.boards.build import Image
from rigloop.sim.bench import Bench, Emulator
from rigloop_proto import messages


class _Library:
    """A copy of the image, so that it has variables of its own."""

    def __init__(self, image: Image) -> None:
        folder = mkdtemp(prefix="rigloop-")
        library = ctypes.PyDLL(str(shutil.copy(image.path, Path(folder))))
        self.close = finalize(self, _unload, library._handle, folder)
        self.step = library.rl_virtual_step
        self.step.restype = None
        self.step_address = ctypes.cast(self.step, ctypes.c_void_p).value or 0
        library.rl_virtual_kept.restype = ctypes.c_void_p
        size = ctypes.c_uint32()
        self.kept = library.rl_virtual_kept(ctypes.byref(size))
        self.kept_bytes = size.value


def _unload(handle: int, folder: str) -> None:
    if sys.platform == "win32":
        _ctypes.FreeLibrary(handle)
    else:
        _ctypes.dlclose(handle)
    shutil.rmtree(folder, ignore_errors=True)


class NativeEmulator(Emulator):
    """A reset loads the library anew, and carries over the memory that outlasts one."""

    def __init__(self, image: Image) -> None:
        super().__init__(image)
        self.bench = Bench()
        self._pointer = ctypes.byref(self.bench)
        self._library: _Library | None = None

    def step(self) -> None:
        if self.bench.reset_cause:
            before = self._library
            self._library = _Library(self.image)
            if before:
                if self.bench.reset_cause != messages.REASON_POWER_ON:
                    ctypes.memmove(self._library.kept, before.kept, before.kept_bytes)
                before.close()
        assert self._library, "the board is closed"
        self._library.step(self._pointer)

    def quick_step(self) -> int:
        assert self._library, "the board is closed"
        return self._library.step_address

    def close(self) -> None:
        if self._library:
            self._library.close()
            self._library = None
