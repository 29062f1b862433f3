"""All that `verify-audit` asks of a log beyond its links: its start, and its signature."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from veto_core.audit.chain import Head
from veto_core.audit.files import RESTARTED, chains_among, files_beside, log_of, opening_of
from veto_core.audit.reader import BrokenChain, Chain, lacking_start
from veto_core.audit.signing import signed_head
from veto_core.errors import WorkFailed
from veto_core.formats.jsonio import Json
from veto_core.formats.moments import moment
from veto_core.formats.printable import printable


@dataclass
class Findings:
    head: Head
    records: int = 0
    files: list[Path] = field(default_factory=list)
    signed_at: str | None = None
    notes: list[str] = field(default_factory=list)

    def add(self, chain: Chain) -> None:
        self.records += chain.head.seq - chain.first.get("seq", 1) + 1
        self.files += chain.files


def check_log(
    path: Path,
    must_hold: str | None = None,
    head_copy: str | None = None,
    key: Ed25519PublicKey | None = None,
    since: datetime | None = None,
) -> Findings:
    """Raises WorkFailed. What ended before `since` may be gone.

    `head_copy` stands in for a signed head file that is not beside the log.
    """
    chain = Chain(path, must_hold).verified()
    found = Findings(chain.head)
    found.add(chain)
    if key:
        found.signed_at = _signed_at(chain, chain.head_file or head_copy or "", key)
        if chain.adopted_at:
            found.notes.append(
                f"The records before {chain.adopted_at:,} were signed afterwards, by `audit sign`."
            )
        # Else emptying the log would have the next writer sign a clean slate.
        while chain.first.get("event") == RESTARTED and (earlier := _chain_before(chain, found)):
            found.add(chain := earlier)
    elif b'"signature"' in chain.head_file:
        found.notes.append("It is signed. Give --key to check that.")
    first = chain.first
    if first.get("seq", 1) > 1:
        lack = lacking_start(first)
    elif first.get("event") == RESTARTED:
        lack = "it follows a log that was moved away or emptied"
        lack += ", and no file beside it holds that one" * bool(key)
    else:
        return found
    if (key or first["seq"] > 1) and not _ended_before(first, since):
        raise WorkFailed(
            f"{path}: {lack}. If you removed what came before "
            f"{printable(str(first.get('timestamp')))}, give --since with that time or a later one."
        )
    found.notes.append(f"{lack[0].upper()}{lack[1:]}.")
    return found


def _signed_at(chain: Chain, head_file: bytes | str, key: Ed25519PublicKey) -> str:
    try:
        signed = signed_head(head_file, key, log_of(chain.path).name)
    except ValueError as why:
        raise WorkFailed(f"{chain.path}: {printable(str(why))}.") from None
    if signed.head != chain.head:
        raise WorkFailed(
            f"{chain.path}: the records after {signed.head.seq:,} are not signed: someone without "
            "the key added them, or a writer was killed. The next append sets them aside."
        )
    return signed.signed_at


def _chain_before(chain: Chain, found: Findings) -> Chain | None:
    others = [own for own in files_beside(log_of(chain.path)) if own not in found.files]
    for other in filter(opening_of, chains_among(others)):
        with suppress(BrokenChain):
            earlier = Chain(other).verified()
            if earlier.head._asdict() == chain.first.get("earlier_head"):
                return earlier
    return None


def _ended_before(first: Json, since: datetime | None) -> bool:
    with suppress(ValueError):
        return since is not None and moment(str(first.get("timestamp"))) <= since
    return False
