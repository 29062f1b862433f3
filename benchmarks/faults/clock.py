"""A wall clock that can jump, for the processes of one trial only."""

import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

CAN_BE_SHIFTED = sys.platform == "linux" and bool(shutil.which("cc"))
_SHIFT = struct.Struct("q")


class ShiftedClock:
    def __init__(self, folder: Path) -> None:
        self._file, library = folder / "clock-shift", folder / "shifted_clock.so"
        self._shift_s = 0
        self._file.write_bytes(_SHIFT.pack(0))
        source = Path(__file__).with_name("shifted_clock.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-o", library, source], check=True)
        self.environment = {"LD_PRELOAD": str(library), "CLOCK_SHIFT_FILE": str(self._file)}

    def jump(self, seconds: int) -> None:
        self._shift_s += seconds
        with self._file.open("r+b") as file:  # In place, since the processes have it mapped.
            file.write(_SHIFT.pack(self._shift_s))

    def now(self) -> float:
        return time.time() + self._shift_s
