"""Injection guards and other classifiers, which label a text or each of its tokens."""

import json
from dataclasses import replace

from marshmallow import fields, validate

from judges.base import Judge, JudgeSettings
from judges.chat_judge import Threshold
from judges.classifiers.base import Classifier
from judges.classifiers.local import LocalClassifier
from judges.classifiers.served import ServedClassifier
from judges.prompt_data import as_data
from veto_core.call import Call
from veto_core.config import Config
from veto_core.errors import BadInput, UnreadableReply, suggest
from veto_core.extras import require_extra
from veto_core.formats.files import user_path
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Choice, Count, no_repeats
from veto_core.verdict import Decision, Verdict

_NO_TEXT = "There is no text to read."
_DEFAULTS: Json = {"task": "text", "reads": "call", "window": 512}
_PRESETS: dict[str, Json] = {
    "toolcall-sentinel": {"reads": "request", "unsafe_labels": ["INJECTION_RISK"]},
    "toolcall-verifier": {
        "task": "tokens",
        "reads": "request-and-call",
        "unsafe_labels": ["UNAUTHORIZED"],
        "window": 2048,
    },
}
_SERVED_LABELS = {"toolcall-sentinel": ["SAFE", "INJECTION_RISK"]}


def _label_list() -> fields.List[str]:
    return fields.List(fields.String(), validate=[validate.Length(1), no_repeats("label")])


class ClassifierSettings(JudgeSettings):
    model = fields.String()
    onnx = fields.String()
    preset = Choice(_PRESETS)
    task = Choice(("text", "tokens"))
    reads = Choice(("call", "request", "results", "request-and-call"))
    labels = _label_list()
    unsafe_labels = _label_list()
    threshold = Threshold(0.5)
    window = Count(32, 2**20)
    tokenizer = fields.String()


class ClassifierJudge(Judge):
    Settings = ClassifierSettings

    def __init__(self, name: str, settings: Json, config: Config) -> None:
        settings = _DEFAULTS | _PRESETS.get(settings.get("preset", ""), {}) | settings
        super().__init__(name, settings, config)
        if ("model" in settings) == ("onnx" in settings):
            raise BadInput(f"{self.place}: needs either model (a route) or onnx (a local model).")
        if settings["reads"] != "call" and settings["sees"] != "context":
            raise BadInput(f"{self.place}: reads the {settings['reads']}. Add sees: context.")
        if "unsafe_labels" not in settings:
            raise BadInput(f"{self.place}.unsafe_labels: is missing. Add it, or a preset.")
        self._classifier: Classifier = self._local() if "onnx" in settings else self._served()
        labels = self._classifier.labels
        for label in settings["unsafe_labels"]:
            if label not in labels:
                raise BadInput(
                    f'{self.place}.unsafe_labels: the model has no label "{label}". '
                    + suggest(label, labels)
                )
        self._unsafe = [labels.index(label) for label in settings["unsafe_labels"]]

    def identity(self) -> Json:
        places = ("model", "onnx", "tokenizer")
        own = {key: value for key, value in super().identity().items() if key not in places}
        return own | self._classifier.identity()

    def rule(self, call: Call) -> Verdict:
        head, texts = self._reading(call)
        texts = [_encodable(text) for text in dict.fromkeys(texts) if text.strip()]
        scores = self._classifier.score(texts, _encodable(head))
        if not scores.rows:
            return self.decide_again(Verdict(Decision.ALLOW, None, _NO_TEXT, 0.0))
        worst = max(scores.rows, key=self._risk)
        shares = dict(zip(self._classifier.labels, worst, strict=True))
        raw = {"scored": len(scores.rows), "worst": shares}
        return self.decide_again(
            Verdict(Decision.ALLOW, probability=self._risk(worst), tokens=scores.tokens, raw=raw)
        )

    def decide_again(self, verdict: Verdict) -> Verdict:
        threshold, category = self.settings["threshold"], None
        if verdict.raw and verdict.probability >= threshold:
            category = max(self.settings["unsafe_labels"], key=verdict.raw["worst"].__getitem__)
        decision = Decision.ALLOW if category is None else Decision.DENY
        return replace(verdict, decision=decision, category=category, threshold=threshold)

    def _risk(self, row: list[float]) -> float:
        shares = [row[index] for index in self._unsafe]
        return min(1.0, sum(shares)) if self._classifier.exclusive else max(shares)

    def _reading(self, call: Call) -> tuple[str, list[str]]:
        """What opens every window, and the texts to check."""
        reads, action = self.settings["reads"], {"name": call.name, "arguments": call.arguments}
        if reads == "call":
            return "", [json.dumps(action, ensure_ascii=False)]
        if call.context is None:
            raise UnreadableReply(f"The judge reads the {reads}, and got no conversation.")
        if reads == "request":
            return "", list(call.context.user_messages)
        if reads == "results":
            return "", [step.result or "" for step in call.context.steps]
        # Escaped, so that no argument can open a [USER] part of its own.
        return f"[USER] {call.context.request} [TOOL] ", [as_data(action)]

    def _local(self) -> Classifier:
        require_extra("onnx", ["onnxruntime", "tokenizers"], self.place)
        if "tokenizer" in self.settings:
            raise BadInput(f"{self.place}.tokenizer: an ONNX model brings its own. Remove the key.")
        path = user_path(self.settings["onnx"])
        try:
            classifier = LocalClassifier(path, self.settings)
        except BadInput as error:
            raise BadInput(f"{self.place}.onnx: {error}") from None
        self.queue, self.model = f"onnx-{self.name}", path.absolute().name
        return classifier

    def _served(self) -> Classifier:
        settings = self.settings
        route = self.use_route(settings["model"]).route
        if not (labels := settings.get("labels") or _SERVED_LABELS.get(settings.get("preset", ""))):
            raise BadInput(
                f"{self.place}.labels: is missing. The server does not name its probabilities, so "
                "list id2label of the model's config.json in order."
            )
        if "tokenizer" in settings:
            require_extra("onnx", ["tokenizers"], self.place)
            if not user_path(settings["tokenizer"]).is_file():
                raise BadInput(f"{self.place}.tokenizer: no such file. Give a tokenizer.json.")
        return ServedClassifier(route, self.config.ca_bundle, settings | {"labels": labels})


def _encodable(text: str) -> str:
    """JSON can carry half a surrogate pair, which no tokenizer takes."""
    return text.encode(errors="replace").decode()


PLUGIN = ClassifierJudge
