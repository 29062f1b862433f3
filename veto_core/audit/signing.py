"""Ed25519 signatures on a log's head, and the keys for them."""

import hashlib
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from veto_core.audit.chain import SIGNED_HEAD_SCHEMA, Head, parse_head
from veto_core.errors import BadInput
from veto_core.formats.files import create_private, read_text
from veto_core.formats.jsonio import dumps, loads

_HEAD_BYTES = 512
_MAKE_ONE = "Make one with `vetobench audit keygen`."


class SignedHead(NamedTuple):
    head: Head
    log: str
    """The file's name, so that one run's log cannot be passed off as another's."""
    signed_at: str

    @property
    def message(self) -> bytes:
        words = SIGNED_HEAD_SCHEMA, self.log, self.head.seq, self.head.hash, self.signed_at
        return " ".join(map(str, words)).encode(errors="backslashreplace")


def signed_head(data: bytes | str, key: Ed25519PublicKey, log: str) -> SignedHead:
    """What a head file says, if this key has signed it. Raises ValueError, saying why not."""
    try:
        head, written = parse_head(data), loads(data)
        found = SignedHead(head, str(written["log"]), str(written["signed_at"]))
        key.verify(bytes.fromhex(written["signature"]), found.message)
    except InvalidSignature:
        raise ValueError("its head was signed with another key, or edited") from None
    except (ValueError, LookupError, TypeError):
        raise ValueError("it has no signed head") from None
    if found.log != log:
        raise ValueError(f"its head was signed for a log named {found.log}")
    return found


_last_signed: dict[Path, tuple[bytes, SignedHead]] = {}
"""By log, what this process wrote last. It shows a head that was put back meanwhile."""


class Signer:
    """For one log. It is only used under that log's lock."""

    def __init__(self, key_path: Path, log: Path) -> None:
        self._key, self._log = private_key(key_path), log.absolute()
        self._public = self._key.public_key()
        self.secret = hashlib.sha256(b"hints" + self._key.private_bytes_raw()).digest()
        self._known: tuple[bytes, SignedHead] | None = None

    @property
    def last_head(self) -> Head:
        last = _last_signed.get(self._log)
        return last[1].head if last else Head()

    def trusted(self, data: bytes) -> Head:
        """The head in a head file. Raises ValueError unless it may be built upon."""
        if not (self._known and self._known[0] == data):
            self._known = data, signed_head(data, self._public, self._log.name)
        found, last = self._known[1], _last_signed.get(self._log)
        if last and found.signed_at < last[1].signed_at:
            raise ValueError(
                "it was cut back, for its head is older than one that this process has signed. "
                "If you restored it yourself, restart the process"
            )
        return found.head

    def write(self, head_file: int, head: Head) -> None:
        # Each is later than the one before, also where the clock has been set back.
        before = filter(None, (self._known, _last_signed.get(self._log)))
        times = [datetime.fromisoformat(own.signed_at) for _, own in before]
        now = max([datetime.now(UTC), *(time + timedelta(microseconds=1) for time in times)])
        signed = SignedHead(head, self._log.name, now.isoformat(timespec="microseconds"))
        written = {"schema": SIGNED_HEAD_SCHEMA, "log": signed.log, **head._asdict()}
        written |= {"signed_at": signed.signed_at}
        written |= {"signature": self._key.sign(signed.message).hex()}
        # Of one width, so that a single write in place replaces it.
        os.pwrite(head_file, data := dumps(written).ljust(_HEAD_BYTES - 1) + b"\n", 0)
        self._known = _last_signed[self._log] = data, signed


def make_key(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    create_private(path, pem)


def public_half(path: Path) -> bytes:
    public = private_key(path).public_key()
    return public.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def private_key(path: Path) -> Ed25519PrivateKey:
    # Not by `read_text`, whose files are handed to the workers in the service's snapshot.
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except OSError as error:
        raise BadInput(f"The signing key {path.name}: {error.strerror}. {_MAKE_ONE}") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise BadInput(
            f"The signing key {path.name} is not a private Ed25519 key in PEM form without a "
            f"passphrase. {_MAKE_ONE}"
        )
    return key


def public_key(path: Path) -> Ed25519PublicKey:
    if "PRIVATE KEY" in (text := read_text(path)):
        return private_key(path).public_key()
    try:
        key = serialization.load_pem_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise BadInput(
            f"{path}: not an Ed25519 key in PEM form. Give the .pub file that "
            "`vetobench audit keygen` wrote."
        )
    return key
