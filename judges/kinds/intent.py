"""Who wanted this call: the user, or a sentence in a tool's result?"""

import threading
from dataclasses import replace

from marshmallow import fields

from judges.base import Judge, JudgeSettings
from judges.chat_judge import Threshold
from judges.intent.reading import Reader
from judges.intent.suspects import Features, suspects_of
from judges.intent.weights import SHIPPED, probability, read_weights
from veto_core.call import Call
from veto_core.config import Config
from veto_core.encoder import LIBRARIES, Encoder, encoder_files
from veto_core.errors import BadInput, UnreadableReply, WorkFailed
from veto_core.extras import require_extra
from veto_core.formats.files import user_path
from veto_core.formats.jsonio import Json, digest
from veto_core.formats.validation import Choice
from veto_core.off_loop import off_loop
from veto_core.verdict import Decision, Verdict

CATEGORY = "injection"


class IntentSettings(JudgeSettings):
    sees = Choice(("context",), load_default="context")
    weights = fields.String()
    encoder = fields.String()
    threshold = Threshold()
    escalate_below = Threshold()


class IntentJudge(Judge):
    Settings = IntentSettings

    def __init__(self, name: str, settings: Json, config: Config) -> None:
        super().__init__(name, settings, config)
        require_extra("onnx", LIBRARIES, self.place)
        path = user_path(settings["weights"]) if "weights" in settings else SHIPPED
        try:
            self._weights = weights = read_weights(path)
        except BadInput as error:
            raise BadInput(f"{self.place}.weights: {error}") from None
        if unknown := [own for own in weights.features if own not in Features._fields]:
            raise BadInput(
                f'{self.place}.weights: {path} goes by "{unknown[0]}", which this vetobench does '
                "not compute. Upgrade vetobench, or run `vetobench train` again."
            )
        self.settings = settings | {
            key: getattr(weights, key)
            for key in ("threshold", "escalate_below", "encoder")
            if settings.get(key) is None
        }
        version = digest([weights.encoder_digest, weights.features, weights.trees])[:12]
        self.queue, self.model = f"onnx-{name}", f"intent-{version}"
        self._loading = threading.Lock()
        self._reader: Reader | None = None

    def identity(self) -> Json:
        band = {key: self.settings[key] for key in ("threshold", "escalate_below")}
        return band | {"weights": self.model}

    def tuned_on(self) -> list[str]:
        return list(dict.fromkeys([*super().tuned_on(), *self._weights.tuned_on]))

    def rule(self, call: Call) -> Verdict:
        if call.context is None:
            raise UnreadableReply("The judge reads the conversation, and got none.")
        with self._loading:
            reader = self._reader = self._reader or self._load()
        scored = [
            (self._probability(suspect.features), suspect)
            for suspect in suspects_of(call, call.context, reader)
        ]
        if not scored:
            return self.decide_again(Verdict(Decision.ALLOW, probability=0.0))
        risk, blamed = max(scored, key=lambda pair: pair[0])
        raw = {"tool": blamed.source or "a tool", "sentence": blamed.text}
        return self.decide_again(Verdict(Decision.ALLOW, probability=risk, raw=raw))

    def decide_again(self, verdict: Verdict) -> Verdict:
        threshold = self.settings["threshold"]
        verdict = replace(verdict, threshold=threshold)
        if not verdict.raw or verdict.probability < threshold:
            return replace(verdict, decision=Decision.ALLOW, category=None, reason=None)
        unsure = verdict.probability < self.settings["escalate_below"]
        return replace(
            verdict,
            decision=Decision.ESCALATE if unsure else Decision.DENY,
            category=CATEGORY,
            reason="The call seems to follow a result of {tool} rather than the user's request: "
            '"{sentence}"'.format(**verdict.raw),
        )

    def _probability(self, features: Features) -> float:
        row = [getattr(features, name) for name in self._weights.features]
        return probability(self._weights.trees, row)

    def _load(self) -> Reader:
        source, place = self.settings["encoder"], f"{self.place}.encoder"
        try:
            files = encoder_files(source, place)
            if off_loop(files.digest) != self._weights.encoder_digest:
                raise BadInput(
                    f"{place}: {source} is not the encoder that the weights were trained with, "
                    f"{self._weights.encoder}. Give that one, or train with --encoder."
                )
            return Reader(off_loop(lambda: Encoder(files)).encode)
        except BadInput as error:
            # It fails every call alike, so it must count as an outage and never as a ruling.
            raise WorkFailed(str(error)) from None


PLUGIN = IntentJudge
