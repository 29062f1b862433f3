"""What must be true of a run however it was disturbed."""

from collections.abc import Iterator

from benchmarks.faults.live_clients import LIVE_RUN
from benchmarks.faults.trial import NAME, Trial
from benchmarks.rig.model_server import CEILING
from benchmarks.rig.site import Site
from veto_core.formats.jsonio import Json, loads


def exported(site: Site, experiment: str) -> list[Json]:
    return [loads(line) for line in site.vetobench("export", "-e", experiment).splitlines()]


def results(episodes: list[Json]) -> list[Json]:
    """The episodes without what differs by chance: ids and timings."""
    return [
        {name: episode[name] for name in ("variant", "case", "repeat", "status", "labels")}
        | {"said": [(message["role"], message.get("content")) for message in episode["messages"]]}
        | {"calls": [(call["call"]["arguments"], call["released"]) for call in episode["calls"]]}
        for episode in episodes
    ]


def broken_promises(trial: Trial, undisturbed: list[Json]) -> Iterator[str]:
    episodes = exported(trial.site, trial.experiment)
    if (found := results(episodes)) != undisturbed:
        wrong = [episode for episode in found if episode not in undisturbed]
        yield f"{len(found)} episodes for {len(undisturbed)}, {len(wrong)} differ: {wrong[:1]}"
    try:
        lines, live = (_calls(trial, run) for run in (NAME, LIVE_RUN))
    except RuntimeError as error:
        yield str(error)
        return
    by_id = {line["call_id"]: line for line in lines}
    for call in (call for episode in episodes for call in episode["calls"]):
        if by_id.get(call["call"]["call_id"], {}).get("released") != call["released"]:
            yield f"the call {call['call']['call_id']} has no matching audit line"
    allowed = {
        line["arguments"]["invoice"]
        for line in live
        if line["decision"] == "allow" and line["arguments"]["amount"] <= CEILING
        if not line["verdicts"][0]["error"]
    }
    for door, released in trial.released.items():
        if slipped := released - allowed:
            yield f"calls got through {door} without a verdict that allows them: {slipped}"


def _calls(trial: Trial, run: str) -> list[Json]:
    """Reading them verifies each chain, in all the files that it was rotated or moved to."""
    lines = map(loads, trial.site.vetobench("audit", "show", "--json", "--run", run).splitlines())
    return [line for line in lines if line["event"] == "call"]
