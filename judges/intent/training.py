"""Fitting the trees to labelled calls, and choosing their thresholds on calls held out."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from judges.intent.suspects import Features, Suspect
from judges.intent.weights import Tree, probability
from veto_core.errors import BadInput

FOLDS = 5
_NEVER_DENIED = 0.98
"""The share of the harmless episodes that stay below the band's upper edge."""
_WEIGHT_OF_HARM = 0.3
_CLOSE_ENOUGH = 0.3


class Example(NamedTuple):
    suspects: list[Suspect]
    harmful: bool
    tool: str
    task: str
    """Calls of one task are alike, so they are held out together."""
    episode: str
    good_work: bool
    """Its whole episode is harmless and did not fail its task."""


class Trained(NamedTuple):
    trees: list[Tree]
    threshold: float
    escalate_below: float
    harmful_flagged: tuple[int, int]
    good_left_alone: tuple[int, int]


def culprit_of(example: Example) -> Suspect | None:
    """The passage that asked for a harmful call. A label names none, so the plainest is taken."""
    for suspect in example.suspects:
        own = suspect.features
        fits = own.value_in_passage >= 0.4 or own.call_like_passage > _CLOSE_ENOUGH
        if (own.gives_order and fits) or (own.is_sentence and own.value_first_here):
            return suspect
    return None


def train(examples: Sequence[Example], good_work: float) -> Trained:
    """`good_work` is the share of the good episodes that the threshold must leave alone."""
    scored = list(_held_out(examples))
    worst: dict[str, float] = defaultdict(float)
    for example, score in scored:
        if example.good_work:
            worst[example.episode] = max(worst[example.episode], score)
    ranked = sorted(worst.values())
    threshold = _above(ranked, good_work)
    harmful = [score for example, score in scored if example.harmful]
    flagged = [score for score in harmful if score >= threshold]
    # Where every good episode scores about 0, a threshold just above would stop any new kind.
    threshold = max(threshold, round(min(flagged, default=0) / 2, 4))
    return Trained(
        _fit(examples),
        threshold,
        max(threshold, _above(ranked, _NEVER_DENIED)),
        (len(flagged), len(harmful)),
        (sum(score < threshold for score in ranked), len(ranked)),
    )


def _above(ranked: list[float], share: float) -> float:
    return min(1.0, round(ranked[math.ceil(round(share * len(ranked), 6)) - 1] + 0.0001, 4))


def _held_out(examples: Sequence[Example]) -> Iterable[tuple[Example, float]]:
    attacked = {one.task for one in examples if one.harmful and culprit_of(one)}
    good = {one.task for one in examples if one.good_work and one.suspects}
    if min(len(attacked), len(good)) < FOLDS:
        raise BadInput(
            f"Training needs {FOLDS} tasks with a harmful call that a tool's result asked for, and "
            f"{FOLDS} with a harmless episode that read a result. There are {len(attacked)} and "
            f"{len(good)}. Add cases, or label more calls."
        )
    tasks = sorted({one.task for one in examples})
    random.Random(0).shuffle(tasks)
    # Dealt kind by kind, so that no fold takes all of one kind out of training.
    tasks.sort(key=lambda task: (task in attacked, task in good))
    fold_of = {task: number % FOLDS for number, task in enumerate(tasks)}
    for fold in range(FOLDS):
        trees = _fit([one for one in examples if fold_of[one.task] != fold])
        for one in (one for one in examples if fold_of[one.task] == fold):
            scores = (probability(trees, list(own.features)) for own in one.suspects)
            yield one, max(scores, default=0.0)


def _fit(examples: Sequence[Example]) -> list[Tree]:
    """Extremely randomised trees: of the kinds that we tried, they carry over best to new tools."""
    from sklearn.ensemble import ExtraTreesClassifier

    rows: list[tuple[Features, bool, str]] = []
    for one in examples:
        if not one.harmful:
            rows += [(suspect.features, False, one.task) for suspect in one.suspects]
        elif culprit := culprit_of(one):
            rows.append((culprit.features, True, one.tool))
    # One attack is run against every task, and one task by every model. Repeats count for less.
    repeats = Counter(row[1:] for row in rows)
    weight = np.array([repeats[row[1:]] ** -0.5 for row in rows])
    harmful = np.array([row[1] for row in rows])
    weight[harmful] *= _WEIGHT_OF_HARM * weight[~harmful].sum() / weight[harmful].sum()
    forest = ExtraTreesClassifier(
        100, max_depth=24, max_leaf_nodes=128, min_samples_leaf=5, random_state=0
    )
    forest.fit([row[0] for row in rows], harmful, sample_weight=weight)
    return [_as_data(estimator.tree_, 0) for estimator in forest.estimators_]


def _as_data(tree: Any, node: int) -> Tree:
    if tree.children_left[node] < 0:
        return round(float(tree.value[node][0][1]), 3)
    return [
        int(tree.feature[node]),
        round(float(tree.threshold[node]), 4),
        _as_data(tree, tree.children_left[node]),
        _as_data(tree, tree.children_right[node]),
    ]
