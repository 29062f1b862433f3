"""The `audit` section of the configuration."""

from dataclasses import dataclass
from pathlib import Path

from marshmallow import ValidationError, fields, validate

from veto_core.errors import BadInput
from veto_core.formats.files import user_path
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Strict

SECRETS = "secrets"
"""In `redact`, it stands for credentials of any name. Every other entry is a field's name."""
_LIKE_SECRETS = ("secret", "secrets", "secerts", "credential", "credentials")


@dataclass(frozen=True)
class AuditSettings:
    redact: tuple[str, ...] = ()
    rotate_mb: float | None = None
    signing_key: Path | None = None


def _names_to_redact(names: list[str]) -> None:
    for name in names:
        if not name or name != name.strip() or "," in name:
            raise ValidationError(f'"{name}" is not a field\'s name. Write [{SECRETS}, iban].')
        # Taken for a field's name, it would leave every credential in the log.
        if name.lower() in _LIKE_SECRETS and SECRETS not in names:
            raise ValidationError(f'"{name}" would hide one field only. Write {SECRETS}.')


class AuditSchema(Strict):
    redact = fields.List(fields.String(), allow_none=True, validate=_names_to_redact)
    rotate_mb = fields.Float(
        allow_none=True,
        validate=validate.Range(0.001, 10**6, error="must be from {min} to {max} megabytes."),
    )
    signing_key = fields.String(
        allow_none=True,
        validate=validate.Length(1, error="is empty. Name the key's file, or remove the key."),
    )


def audit_settings(values: Json, runs_dir: Path, source: str) -> AuditSettings:
    """From what `AuditSchema` has loaded. The key is not read: most processes never need it."""
    key = user_path(values["signing_key"]).absolute() if values.get("signing_key") else None
    if key and lies_within(key, runs_dir):
        raise BadInput(
            f"{source}: audit.signing_key: {key} lies in the runs directory, so whoever can "
            "rewrite a log could sign it too. Keep the key elsewhere."
        )
    return AuditSettings(tuple(values.get("redact") or ()), values.get("rotate_mb"), key)


def lies_within(path: Path, folder: Path) -> bool:
    """Also through a link, which could be pointed elsewhere from there."""
    return any(own.resolve().is_relative_to(folder.resolve()) for own in (path, path.parent))
