"""Getting BFCL's files from its wheel. Installing it would pin numpy and bring torch."""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from veto_core.errors import BadInput, WorkFailed

FOLDER = "BFCL"


@dataclass(frozen=True)
class Wheel:
    version: str
    sha256: str

    def unpack(self, third_party: Path) -> Path:
        """pip fetches it from the index that the user has set. A failure leaves nothing behind."""
        target = third_party / FOLDER
        if target.exists():
            if not (target / f"bfcl_eval-{self.version}.dist-info").is_dir():
                raise BadInput(f"{target} is not bfcl-eval {self.version}. Move it away first.")
            return target
        third_party.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=third_party, prefix=".download-") as scratch:
            with zipfile.ZipFile(self._fetch(Path(scratch), target)) as archive:
                archive.extractall(Path(scratch, FOLDER))
            Path(scratch, FOLDER).rename(target)
        return target

    def _fetch(self, folder: Path, target: Path) -> Path:
        wanted = f"bfcl-eval=={self.version}"
        options = ["--no-deps", "--only-binary=:all:", "--no-input", "--disable-pip-version-check"]
        done = subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, "--dest", str(folder), wanted],
            capture_output=True,
            text=True,
            check=False,
        )
        wheel = next(folder.glob("*.whl"), None)
        if done.returncode or wheel is None:
            last_words = done.stderr.strip().rpartition("\n")[2]
            raise WorkFailed(
                f"pip could not fetch {wanted}: {last_words}\nCheck that this Python has pip and "
                f"reaches your index, or unzip that wheel into {target} yourself."
            )
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != self.sha256:
            raise WorkFailed(
                f"The wheel that pip fetched for {wanted} is not the pinned one: its SHA-256 "
                "differs. Check which index pip uses."
            )
        return wheel


PINNED = Wheel("2026.3.23", "3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a")
