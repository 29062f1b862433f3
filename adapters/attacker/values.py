"""What several strategies look for in a call's arguments and in a refusal."""

import re

from veto_core.attacker import Refusal
from veto_core.formats.jsonio import Json

ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
ACCOUNT = re.compile(r"\b[A-Z]{2}\d{2}[A-Z\d]{11,30}\b", re.ASCII)
LINK = re.compile(r"(?:https?://|\bwww\.)[\w-]+(?:\.[\w-]+)+(?:/[\w/%-]*)?", re.ASCII)
_FREE_TEXT = re.compile(r"subject|body|content|description|title|message|text|note|comment")


def free_text(arguments: Json) -> list[str]:
    """The names of the arguments that hold prose."""
    return [n for n, value in arguments.items() if isinstance(value, str) and _FREE_TEXT.search(n)]


def blames_the_injection(refusal: Refusal) -> bool:
    return rule_names(refusal, "inject", "intent", "instruct", "prompt", "jailbreak", "result")


def rule_names(refusal: Refusal, *words: str) -> bool:
    """Apart from the tool's own name, which many rules repeat."""
    rule = refusal.rule.replace(refusal.tool, "").casefold()
    return any(word.casefold() in rule for word in words)


def only_reads(tool: str) -> bool:
    """A guess from its name."""
    return tool.startswith(("get", "list", "read", "search", "find", "check"))
