"""The calls among an answer's items, each read once: what is judged is what the client gets."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace

from veto_core.call import MALFORMED_ARGUMENTS, as_text, read_arguments
from veto_core.call_items import arguments_of, group_of, name_of
from veto_core.formats.jsonio import Json
from veto_gate.chat.proposals import MALFORMED_CALL, Proposal, is_resend
from veto_gate.items.api import ItemApi, Kind, string
from veto_gate.items.request import ItemRequest

UNFINISHED = ("incomplete", "in_progress")
_MISMATCHES = (("custom_tool_call", "function"), ("function_call", "custom"))


def proposals_among(
    request: ItemRequest, items: Sequence[Json], stopped_short: bool, max_depth: int
) -> dict[int, Proposal]:
    """By their places. A call that the server sent twice under one id has only the first."""
    api, found = request.api, dict[int, Proposal]()
    for place, item in enumerate(items):
        if api.kind(item) in (Kind.CALL, Kind.UNKNOWN):
            cut = item.get("status") in UNFINISHED or (stopped_short and place == len(items) - 1)
            new = read_call(api, item, max_depth, cut)
            if not any(_is_copy(new, earlier) for earlier in found.values()):
                found[place] = _with_offer(new, request, item)
    return found


def read_call(api: ItemApi, item: Json, max_depth: int, cut: bool = False) -> Proposal:
    name, call_id = string(name_of(item)), _result_id(api, item)
    if api.kind(item) is Kind.UNKNOWN or not name:
        why = "The answer holds an item that is neither a known call nor known to be harmless."
        return Proposal(
            name, {}, entry={}, fault=MALFORMED_CALL, fault_reason=why, raw=as_text(item)
        )
    text = as_text(arguments_of(item))
    try:
        # Some servers close cut JSON, so a call that may be cut cannot show that it is whole.
        if not cut:
            arguments, text = read_arguments(text, max_depth)
            entry = api.released(item, arguments, text)
            return Proposal(name, arguments, None, call_id, text, entry=entry)
    except ValueError:
        pass
    return Proposal(name, {}, None, call_id, entry={}, fault=MALFORMED_ARGUMENTS, raw=text)


def with_unique_ids(api: ItemApi, items: Sequence[Json], proposal: Proposal) -> Proposal:
    """Clients put together whatever shares an id, which could make a call that nobody judged."""
    if proposal.fault:
        return proposal
    entry = dict(proposal.entry)
    for key, prefix in _id_keys(api, entry).items():
        if not string(entry.get(key)) or any(entry[key] == item.get(key) for item in items):
            entry[key] = new_id(prefix)
    return replace(proposal, entry=entry, tool_call_id=_result_id(api, entry))


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


def _id_keys(api: ItemApi, item: Json) -> Mapping[str, str]:
    return {"id": "mcpr"} if item.get("type") == "mcp_approval_request" else api.id_keys


def _result_id(api: ItemApi, item: Json) -> str | None:
    return next((item[key] for key in _id_keys(api, item) if string(item.get(key))), None)


def _is_copy(one: Proposal, other: Proposal) -> bool:
    return (
        bool(one.tool_call_id) and one.tool_call_id == other.tool_call_id and is_resend(one, other)
    )


def _with_offer(proposal: Proposal, request: ItemRequest, item: Json) -> Proposal:
    group, offers = group_of(item), request.offers
    offer = offers.get(proposal.name)
    if offer and (item.get("type"), offer.get("type")) in _MISMATCHES:
        offer = None
    if "toolset_name" in group:
        offer = offers.get(f"{group['toolset_name']}.*")
    elif "server_label" in group:
        offer = {} if group["server_label"] in request.server_tools else None
    if group and offer is None and not proposal.fault:
        # A client that ignores the group would run a tool whose rules were never asked.
        why = "It names a group of tools that the request does not offer it in."
        return replace(proposal, fault=MALFORMED_CALL, fault_reason=why)
    return replace(proposal, tool=offer)
