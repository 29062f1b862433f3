"""The names of the queues and of the tasks on them."""

from judges.layer import Layer
from judges.registry import JudgeRegistry

EPISODES = "episodes"
SCORING = "scoring"
ALL_JUDGES = "judges"
"""No queue. Among a worker's, it stands for each judge's queue, those of a later reload too."""

RULE_CALL = "judges.rule"
RUN_EPISODE = "episodes.run"
STORE_FINISHED = "scoring.store_finished"
LABEL_EPISODE = "scoring.label"
REPLAY_EPISODE = "scoring.replay"
WRITE_REPORT = "scoring.report"
# Only the runs of an earlier release send these two.
STORE_EPISODE = "scoring.store"
TALLY_CHORD = "scoring.tally"


def judge_queue(layer: Layer) -> str:
    return f"judge.{layer.judge.queue}"


def is_judge_queue(name: str) -> bool:
    return name.startswith("judge.")


def judge_queues(judges: JudgeRegistry) -> list[str]:
    return sorted({judge_queue(layer) for layer in judges.layers.values() if layer.judge.queue})
