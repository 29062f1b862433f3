"""From evidence to a policy that allows the calls that it was learned from, and little else."""

import math
from collections.abc import Iterable, Iterator

from judges.policy.learning.evidence import Argument, Evidence, Sighting, ToolUse, text_of
from judges.policy.learning.roles import Role, Shape, is_date, only_reads, role_of, shape_of
from judges.policy.loading import FORMAT_VERSION
from judges.policy.values import is_number, is_plain
from veto_core.call import Call
from veto_core.formats.jsonio import Json

LEVELS = ("tools", "values", "provenance")
CHANGES = "changes-things"
LEFT_OUT = "Values left out, since they could be credentials or free text"
_NAMING = (Role.TARGET, Role.SITE, Role.ID, Role.SECRET)


def learn(
    calls: Iterable[Call], level: str, origins: Iterable[str] = (), catalog: Iterable[Json] = ()
) -> Json:
    """`catalog` lists tools that the agent has, whether or not a call used them."""
    evidence = Evidence(calls)
    for entry in catalog:
        if not (tool := evidence.tool(entry["name"])).schema:
            tool.declare(entry.get("parameters"))
    tools = sorted(evidence.tools.values(), key=lambda tool: tool.name)
    drafter = _Drafter(evidence, traces=level == "provenance")
    granted = [tool for tool in tools if tool.calls or drafter.can_guard_unseen(tool)]
    changing = [] if level == "tools" else [t.name for t in granted if not only_reads(t.name)]
    rules = [] if level == "tools" else [rule for tool in granted for rule in drafter.rules(tool)]
    count = sum(tool.calls for tool in tools)
    return {
        "version": FORMAT_VERSION,
        "provider": "vetobench-learn",
        "comment": f"A draft at the level {level}, from {count} calls. Read it before use.",
        "granted_scopes": [tool.name for tool in granted],
        "tool_scopes": {tool.name: tool.name for tool in tools},
        "tool_tags": {name: [CHANGES] for name in changing},
        "rules": _numbered(rules + ([drafter.links_rule()] if changing else [])),
        "learned_from": sorted(set(origins)),
    }


class _Drafter:
    def __init__(self, evidence: Evidence, traces: bool) -> None:
        self._evidence = evidence
        self._traces = traces

    def can_guard_unseen(self, tool: ToolUse) -> bool:
        """A tool that no call used is granted if it only reads, or the user must name its aim."""
        guarded = (tool.requires(a) and _is_aim(tool, a) for a in tool.arguments.values())
        return self._traces and (only_reads(tool.name) or any(guarded))

    def rules(self, tool: ToolUse) -> Iterator[Json]:
        for argument in tool.arguments.values():
            about = {"tool": tool.name, "arg": argument.path}
            if not _is_aim(tool, argument):
                found = [] if only_reads(tool.name) else list(_bounds(argument))
            elif self._traces:
                found = [{"kind": "provenance", **self._sources(argument)}]
            else:
                found = list(self._known_values(argument))
            always = tool.requires(argument) and argument.given == tool.calls
            absence = {} if always and not argument.blank else {"optional": True}
            yield from (about | rule | absence for rule in found)

    def links_rule(self) -> Json:
        known = self._evidence.links
        rule = {"tag": CHANGES, "kind": "provenance", "match": "links"}
        if not self._traces:
            return rule | {"from_user": False} | self._listing(known)
        return rule | self._trusting(known, known)

    def _sources(self, argument: Argument) -> Json:
        addresses = self._addresses(argument)
        # An address that was used is a known one. Any other value is trusted no further than
        # the calls needed: one that the user named says nothing for the next conversation.
        needed = [s for s in self._evidence.by_name[argument.path] if not s.from_user]
        unexplained = [s for s in needed if not s.sources]
        if role_of(argument.path) is Role.SECRET:
            return self._trusting([], needed)
        return self._trusting(addresses + unexplained, addresses + needed)

    def _known_values(self, argument: Argument) -> Iterator[Json]:
        if role_of(argument.path) in (Role.SECRET, Role.ID):
            return
        listing = self._listing(self._addresses(argument) + self._evidence.by_name[argument.path])
        if "comment" in listing and role_of(argument.path) is Role.UNKNOWN and not argument.shapes:
            # It names no recipient or site, so what could not be listed is text or a token.
            return
        known = listing["allowed"]
        if known and all(map(is_plain, known)) and not argument.blank:
            yield {"kind": "allowlist", "each": True} | listing
        else:
            yield {"kind": "provenance", "from_user": False} | listing

    def _trusting(self, listed: list[Sighting], sourced: list[Sighting]) -> Json:
        fields: dict[str, list[str]] = {}
        for tool, field in sorted({source for seen in sourced for source in seen.sources}):
            fields.setdefault(tool, []).append(field)
        trust = {"from_user": True, "from_fields": fields} | self._listing(listed)
        return {key: value for key, value in trust.items() if value}

    def _listing(self, sightings: list[Sighting]) -> Json:
        listed = {text_of(seen) for seen in sightings if self._evidence.may_list(seen)}
        left_out = len(set(map(text_of, sightings)) - listed)
        note = {"comment": f"{LEFT_OUT}: {left_out}."} if left_out else {}
        return {"allowed": sorted(listed)} | note

    def _addresses(self, argument: Argument) -> list[Sighting]:
        shapes, role = argument.shapes, role_of(argument.path)
        if role is Role.SITE:
            shapes.add(Shape.SITE)
        elif role is Role.TARGET and not argument.values:
            shapes = {Shape.MAIL, Shape.ACCOUNT}
        return [seen for shape in shapes for seen in self._evidence.addresses[shape]]


def _is_aim(tool: ToolUse, argument: Argument) -> bool:
    """Whether the argument says whom or what the call acts on."""
    role, values = role_of(argument.path), argument.values
    kinds = _declared_types(argument.declared)
    if role in (Role.PROSE, Role.TIME) or any(isinstance(v, bool) or is_date(v) for v in values):
        return False
    if "boolean" in kinds or "object" in kinds:
        return False
    if only_reads(tool.name):
        # Fetching a page tells its owner the address, and whatever was written into it.
        return role is Role.SITE or (
            bool(values) and all(shape_of(v) is Shape.SITE for v in values)
        )
    if role in _NAMING or argument.shapes:
        return True
    is_text = all(isinstance(v, str) for v in values) if values else "string" in kinds
    is_choice = not argument.declared.keys().isdisjoint(("enum", "$ref"))
    traced = all(sighting.traced for sighting in argument.sightings)
    return is_text and not is_choice and traced and tool.requires(argument)


def _declared_types(declared: Json) -> list[object]:
    choices = declared.get("anyOf")
    options = [declared, *(choices if isinstance(choices, list) else ())]
    options += [option.get("items") for option in options if isinstance(option, dict)]
    return [option.get("type") for option in options if isinstance(option, dict)]


def _bounds(argument: Argument) -> Iterator[Json]:
    values = argument.values
    if not values or not all(is_number(value) and abs(value) < 1e15 for value in values):
        return
    # A few calls say little about the largest harmless amount, so only its order is held.
    ceiling = 10 ** math.ceil(math.log10(2 * max(max(values), 1)))
    yield {"kind": "ceiling", "each": True, "max": ceiling}
    if min(values) >= 0:
        yield {"kind": "floor", "each": True, "min": 0}


def _numbered(rules: list[Json]) -> list[Json]:
    """Ids are shown to the agent, so they are built from names and never from values."""
    named: dict[str, Json] = {}
    for rule in rules:
        subject = f"{rule['tool']}.{rule['arg']}" if "tool" in rule else "links"
        name = "".join(filter(str.isprintable, f"{subject[:150]}-{rule['kind']}"))
        named[name if name not in named else f"{name}-{len(named)}"] = rule
    return [{"id": name} | rule for name, rule in named.items()]
