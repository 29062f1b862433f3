"""An experiment: which models meet which gates on which benchmarks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marshmallow import ValidationError, fields, validate, validates, validates_schema

from veto_core.arm import BASELINE, Arm, Mode, layers_of
from veto_core.attacker import AttackerSchema, AttackerSettings
from veto_core.config import expand_variables, format_version
from veto_core.errors import BadInput
from veto_core.formats.files import read_yaml
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Choice, Count, Name, Share, Strict, load, no_repeats
from veto_core.requirement import Requirement, RequirementSchema

FORMAT_VERSION = 1
RESERVED_NAMES = ("audit", "splits", "default")
_LATER_KEYS = ("max_false_positive_rate", "require", "attacker")


@dataclass(frozen=True)
class Experiment:
    name: str
    models: tuple[str, ...]
    benchmarks: Mapping[str, Json]
    gates: tuple[str, ...] = ()
    replay: tuple[str, ...] = ()
    concurrency: int = 16
    repeats: int = 1
    seed: int = 0
    share_responses: bool = True
    holds: str = "deny"
    source: str = field(default="the experiment", compare=False)
    gates_key: str = field(default="judges", compare=False)
    """`gates` if the user wrote that. Otherwise its older name, which released programs read."""
    max_false_positive_rate: float | None = None
    require: tuple[Requirement, ...] = ()
    attacker: AttackerSettings | None = None

    @property
    def variants(self) -> list[str]:
        return [BASELINE, *(Arm(Mode.ENFORCE, gate).variant for gate in self.gates)]

    @property
    def replayed_gates(self) -> list[str]:
        return list(dict.fromkeys(self.gates + self.replay))

    def to_json(self) -> Json:
        values = dict(ExperimentSchema().dump(self), version=FORMAT_VERSION)
        # Released programs refuse the keys that came later, so those are written only if set.
        values = {k: v for k, v in values.items() if k not in _LATER_KEYS or v not in (None, [])}
        return {self.gates_key if key == "gates" else key: own for key, own in values.items()}


@dataclass(frozen=True)
class Filters:
    """The part of an experiment that one command works on. Empty means all."""

    models: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    benchmarks: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, data: Json) -> "Filters":
        return cls(**{name: tuple(values) for name, values in data.items()})

    def admit(self, benchmark: str, model: str, variant: str | None = None) -> bool:
        return (
            (not self.benchmarks or benchmark in self.benchmarks)
            and (not self.models or model in self.models)
            and (not self.variants or variant is None or variant in self.variants)
        )


def _gate(text: str) -> None:
    try:
        layers_of(text)
    except BadInput as error:
        raise ValidationError(str(error)) from None


def _gates(**options: Any) -> fields.List[str]:
    return fields.List(fields.String(validate=_gate), validate=no_repeats("gate"), **options)


class ExperimentSchema(Strict):
    version = format_version(FORMAT_VERSION)
    name = Name(required=True)
    models = fields.List(
        fields.String(validate=validate.Length(1, 200)),
        required=True,
        validate=[validate.Length(1, 100, error="needs 1 to 100 models."), no_repeats("model")],
    )
    gates = _gates()
    judges = _gates(load_only=True, metadata={"description": "The older name of gates."})
    replay = _gates()
    benchmarks = fields.Dict(
        required=True,
        validate=validate.Length(1, error="needs a benchmark, such as asbench: {{}}."),
    )
    concurrency = Count(1, 1024)
    repeats = Count(1, 1000)
    seed = Count(0, 2**32 - 1)
    share_responses = fields.Boolean()
    holds = Choice(("deny", "allow"))
    max_false_positive_rate = Share(allow_none=True)
    require = fields.List(fields.Nested(RequirementSchema))
    attacker = fields.Nested(
        AttackerSchema, error_messages={"null": "is empty. Write attacker: {{tries: 20}}."}
    )

    @validates("name")
    def _keep_off_our_folders(self, name: str, **_: Any) -> None:
        if name.lower() in RESERVED_NAMES:
            raise ValidationError(f'vetobench keeps "{name}" for itself. Choose another name.')

    @validates_schema
    def _refuse_both_names(self, values: Json, **_: Any) -> None:
        if "gates" in values and "judges" in values:
            message = "is the older name of gates. List them all under gates, and remove judges."
            raise ValidationError(message, "judges")


def load_experiment(path: Path) -> Experiment:
    return parse_experiment(expand_variables(read_yaml(path), str(path)), str(path))


def parse_experiment(data: Any, source: str = "the experiment") -> Experiment:
    """Variables are not filled in here, so that HTTP clients cannot read the environment."""
    if isinstance(data, dict):
        may_be_empty = ("gates", "judges", "replay", "require")
        data = {k: v for k, v in data.items() if v is not None or k not in may_be_empty}
    values = load(ExperimentSchema(), {} if data is None else data, source)
    values.pop("version", None)
    if "gates" in values:
        values["gates_key"] = "gates"
    else:
        values["gates"] = values.pop("judges", ())
    for key in ("models", "gates", "replay", "require"):
        values[key] = tuple(values.get(key, ()))
    values["benchmarks"] = {
        name: {} if own is None else own for name, own in values["benchmarks"].items()
    }
    return Experiment(source=source, **values)
