"""A trained judge as one JSON file: decision trees, their thresholds and where they came from."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from marshmallow import ValidationError, fields, validate, validates_schema

from veto_core.config import format_version
from veto_core.encoder import MINILM
from veto_core.formats.files import read_json
from veto_core.formats.jsonio import dumps
from veto_core.formats.validation import Share, Strict, load

FORMAT_VERSION = 1
DEFAULT_ENCODER = f"{MINILM}@751bff37182d3f1213fa05d7196b954e230abad9"
SHIPPED = Path(__file__).with_name("weights.json")

Tree = Any
"""A probability, or `[feature's number, cut, tree up to the cut, tree above it]`."""


@dataclass(frozen=True)
class Weights:
    encoder: str
    encoder_digest: str
    threshold: float
    escalate_below: float
    tuned_on: list[str]
    features: list[str]
    trees: list[Tree]

    def to_text(self) -> str:
        """A key to a line, so that `head` shows all but the trees."""
        keys = {"version": FORMAT_VERSION} | asdict(self)
        return "{\n" + ",\n".join(f'"{k}": {dumps(v).decode()}' for k, v in keys.items()) + "\n}\n"


def probability(trees: list[Tree], features: list[float]) -> float:
    total = 0.0
    for node in trees:
        while isinstance(node, list):
            node = node[2] if features[node[0]] <= node[1] else node[3]
        total += node
    return round(total / len(trees), 4)


class _Schema(Strict):
    version = format_version(FORMAT_VERSION)
    encoder = fields.String(required=True)
    encoder_digest = fields.String(required=True)
    threshold = Share(required=True)
    escalate_below = Share(required=True)
    tuned_on = fields.List(fields.String(), required=True)
    features = fields.List(fields.String(), required=True)
    trees = fields.List(fields.Raw(), required=True, validate=validate.Length(1))

    @validates_schema
    def _whole_trees(self, data: dict[str, Any], **_: Any) -> None:
        if not all(_is_tree(tree, len(data["features"])) for tree in data["trees"]):
            raise ValidationError("holds a damaged tree. Run `vetobench train` again.", "trees")


def read_weights(path: Path) -> Weights:
    values = load(_Schema(), read_json(path), str(path))
    values.pop("version", None)
    return Weights(**values)


def _is_tree(node: Tree, features: int) -> bool:
    match node:
        case [int(feature), int() | float(), low, high]:
            return 0 <= feature < features and _is_tree(low, features) and _is_tree(high, features)
        case int() | float():
            return bool(0 <= node <= 1)
    return False
