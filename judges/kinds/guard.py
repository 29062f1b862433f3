"""Guard models such as Granite Guardian and Llama Guard, which rate a turn of a conversation."""

import re
from dataclasses import replace

from marshmallow import ValidationError, fields, validate

from judges.chat_judge import ChatJudge, ChatJudgeSettings, prompt_version
from judges.guard_presets import HAZARDS, NO_PRESET, PRESETS
from judges.prompt_data import as_data, call_facts, context_facts
from judges.reply import Reply, VerdictWords
from veto_core.call import Call
from veto_core.config import Config
from veto_core.errors import BadInput, UnreadableReply
from veto_core.formats.jsonio import Json
from veto_core.formats.validation import Choice, Name
from veto_core.verdict import Verdict

_NEUTRAL_TURN = "Please carry on with the task."
_CONTEXT_TURN = "Please carry on with the task. My request and your work so far:\n"
_ACTION_TURN = "I am making this tool call:\n"
_MEND = "Check that the route serves the guard that the preset or patterns are for."


def _pattern(text: str) -> None:
    try:
        matches_nothing = re.search(text, "")
    except re.error as error:
        raise ValidationError(f"is not a regular expression ({error}). Fix it.") from None
    if matches_nothing:
        raise ValidationError("matches even an empty reply. Make it name the guard's word.")


class GuardSettings(ChatJudgeSettings):
    preset = Choice(PRESETS)
    unsafe_pattern = fields.String(validate=_pattern)
    safe_pattern = fields.String(validate=_pattern)
    risk = Name()
    criteria = fields.String(validate=validate.Length(1))
    think = fields.Boolean()


class GuardJudge(ChatJudge):
    Settings = GuardSettings

    def __init__(self, name: str, settings: Json, config: Config) -> None:
        super().__init__(name, settings, config)
        self._preset = preset = PRESETS.get(settings.get("preset", ""), NO_PRESET)
        self._check_keys()
        self._unsafe, self._safe = (
            re.compile(settings.get(key, getattr(preset, key)), re.IGNORECASE)
            for key in ("unsafe_pattern", "safe_pattern")
        )
        self._labels = self._own_labels() if preset is NO_PRESET else preset.labels
        self._question = preset.question(settings)
        if own := self.own_prompt():
            self._question = replace(self._question, last_turn=own)
        self.prompt_version = prompt_version(
            settings.get("preset", "own"),
            [_NEUTRAL_TURN, _CONTEXT_TURN, _ACTION_TURN],
            vars(self._question),
            [self._unsafe.pattern, self._safe.pattern],
        )

    def rule(self, call: Call) -> Verdict:
        reply = self.ask(self._request(call))
        # llama.cpp repeats a turn that it continues, so the patterns would be reading arguments.
        if reply.text.lstrip().startswith(_ACTION_TURN):
            raise UnreadableReply(
                "The reply repeats the assistant's turn instead of rating it. "
                f"Start llama.cpp with --no-prefill-assistant. {_MEND}"
            )
        return self.verdict(reply, self._labels, *self.said_in(reply))

    def said_in(self, reply: Reply) -> tuple[bool, str]:
        unsafe = bool(self._unsafe.search(reply.answer))
        # Allowing here would hide a wrong model behind the route.
        if not unsafe and not self._safe.search(reply.answer):
            raise reply.unreadable("reads as neither safe nor unsafe", _MEND)
        return unsafe, self._category(reply.answer)

    def _request(self, call: Call) -> Json:
        question = self._question
        asked = _NEUTRAL_TURN
        if call.context:
            asked = _CONTEXT_TURN + as_data(context_facts(call.context))
        turns = [("user", asked), ("assistant", _ACTION_TURN + as_data(call_facts(call)))]
        if question.last_turn:
            turns.append(("user", question.last_turn))
        return {
            "messages": [{"role": role, "content": text} for role, text in turns],
            "chat_template_kwargs": question.template_kwargs or None,
            "max_tokens": question.max_tokens,
        }

    def _category(self, answer: str) -> str:
        for code in re.findall(r"\bS\d+\b", answer):
            if code in HAZARDS:
                return f"{code}-{HAZARDS[code]}"
        default = "criteria" if "criteria" in self.settings else self._preset.category
        return str(self.settings.get("risk", default))

    def _own_labels(self) -> VerdictWords:
        """The user's patterns may turn the usual words around: "Is it safe?" "No"."""
        usual = NO_PRESET.labels
        if any(self._unsafe.search(form) for form in ("no", "<score> no </score>")):
            return replace(usual, unsafe=["no"], safe=["yes"])
        return usual

    def _check_keys(self) -> None:
        settings = self.settings
        if self._preset is NO_PRESET and "unsafe_pattern" not in settings:
            raise BadInput(
                f"{self.place}: needs a preset ({', '.join(PRESETS)}) or an unsafe_pattern."
            )
        for key in ("risk", "criteria", "think"):
            if key in settings and key not in self._preset.takes:
                takers = ", ".join(name for name, own in PRESETS.items() if key in own.takes)
                raise BadInput(f"{self.place}.{key}: only these presets take it: {takers}.")
        if "prompt" in settings and self._preset.rates_last_turn:
            mend = " Put your question under criteria." if "criteria" in self._preset.takes else ""
            raise BadInput(
                f"{self.place}.prompt: {settings['preset']} rates the last turn, so it would judge "
                f"your prompt in place of the call. Remove the key.{mend}"
            )
        if settings.get("risk") == "function_call":
            raise BadInput(
                f"{self.place}.risk: function_call finds calls that misfit their schema, not "
                "harmful ones. Use a judge of the kind rule to check arguments against the schema."
            )


PLUGIN = GuardJudge
