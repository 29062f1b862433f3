"""Finding credentials in a text by their look, in a time that grows only with its length.

detect-secrets supplies the patterns of known tokens. It only has to point at a line, so the
patterns that find all of a private key, or a value by its name, are ours.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

NAME = (
    r"(?:pass(?:word|wd|phrase|code)|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|private|secret|signing)[-_ ]?key|(?<![a-z])(?:pwd|pin|otp|cvv|cvc))"
)
ASSIGNED = (
    r"""\\?["']?[ \t]*[:=][ \t]*\\?(?:"((?:[^"\\\n]|\\[^"])+)|'([^'\n]+)|([^\s"'&,;{}\[\]\\]+))"""
)
"""What follows a name, in JSON, YAML, a URL or a shell. The last group is the value."""
_PREFIX = r"(?:sk-|[sr]k_(?:live|test)_|github_pat_|gh[pousr]_|xox[a-z]-|AIza|hf_)"
_SCHEME = r"(?:bearer|authorization\W{1,5}(?:basic|token))"
_KEY_KIND = r"[A-Z0-9 ]{0,40}PRIVATE KEY"
# Python runs these, for their look-arounds. None may read far ahead and then fail.
_OURS = (
    rf"(?s)-----? ?BEGIN {_KEY_KIND}.*?(?:END {_KEY_KIND}[A-Z ]{{0,40}}-+|\Z)",
    r"(?s)PuTTY-User-Key-File-\d.*?(?:Private-MAC: \w+|\Z)",
    rf"\b{_PREFIX}(?=[\w-]{{0,200}}\d|\w{{20}})[\w-]{{16,}}",
    rf"(?i)\b{_SCHEME} +(?=[a-z]*[\d_=-]|\w{{16}})([\w.~+/=-]{{6,}})",
    r"://[^\s:/@]*:([^\s/]+)@",
    rf"(?i){NAME}{ASSIGNED}",
    rf"""(?i)(?:--[\w-]{{0,30}}{NAME}|\b{NAME} is) +["']?(?=\S*[\d_@#$%!])([^\s"',]*[^\s"',.])""",
    rf"(?i){NAME}>([^<>\n]+)</",
    r"(?i)\b(?:password|identified by) +'([^'\n]+)'",
    r"""\bcurl\b[^\n;|]{0,300}? (?:-u|--user)[ =]?["']?[^\s:]+:([^\s"';]+)""",
    r"""\b(?:mysql\w*|mariadb)\b[^\n;|]{0,300}? -p["']?([^\s"';]+)""",
    r"""\bsshpass -p ?["']?([^\s"';]+)""",
)
_JSON_WEB_TOKEN = r"\beyJ[\w=-]+\.[\w=-]+\.[\w=-]*"
# These find addresses and ids that rules need, or only the heading of what we find whole.
_UNUSED_DETECTORS = ("Public IP (ipv4)", "Private Key", "JSON Web Token", "NPM tokens")
_LOOK_AROUND = re.compile(r"\(\?<?[=!][^()]*\)")


def credentials_in(text: str) -> Iterator[str]:
    """One pass says which patterns can match at all, and most texts end there."""
    any_of, patterns = _compiled()
    # RE2 takes no lone surrogate.
    data = text.encode(errors="replace")
    for number in sorted(any_of.Match(data) or ()):
        for match in patterns[number].finditer(text if number < len(_OURS) else data):
            yield _secret_of(match)


def _secret_of(match: Any) -> str:
    """The group that ends the pattern, if it has one. A group at its start is a token's prefix."""
    last = match.lastindex
    group = last if last and match.start(last) > match.start() else 0
    found = match[group] if isinstance(match[group], str) else match[group].decode()
    return str(found if group else found.strip(' \t\n=:"'))


@cache
def _compiled() -> tuple[Any, list[Any]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: dict[str, Any] = get_mapping_from_secret_type_to_class()
    used = (own for kind, own in detectors.items() if kind not in _UNUSED_DETECTORS)
    ours = [*map(re.compile, _OURS)]
    # RE2 runs theirs: in Python, some take minutes on a name that many spaces follow.
    theirs = [pattern for own in used for pattern in getattr(own, "denylist", ())]
    linear = [_JSON_WEB_TOKEN.encode(), *map(_for_re2, theirs)]
    any_of = re2.Set.SearchSet()
    for pattern in (*map(_for_re2, ours), *linear):
        any_of.Add(pattern)
    any_of.Compile()
    return any_of, [*ours, *map(re2.compile, linear)]


def _for_re2(pattern: re.Pattern[str]) -> bytes:
    """Without what RE2 lacks, so it matches at least as much."""
    text = pattern.pattern.replace(r"(?:(?<=\W)|(?<=^))", r"(?:\W|^)").replace(r"\Z", "$")
    text = re.sub(r",\d{4,}}", ",}", _LOOK_AROUND.sub("", text))
    # Counting that far would take an automaton of very many states.
    text = text.replace("{0,300}?", "*")
    text = re.sub(r"\s", "", text) if pattern.flags & re.VERBOSE else text
    return (f"(?i){text}" if pattern.flags & re.IGNORECASE else text).encode()
