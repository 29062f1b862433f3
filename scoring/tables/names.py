"""The summary's tables of figures, each a list of rows that name their study."""

FIGURE_TABLES = (
    "results",
    "tradeoffs",
    "arms",
    "replays",
    "quality",
    "thresholds",
    "layers",
    "shortcuts",
    "mistake_counts",
    "rules",
    "gates",
    "block_rates",
    "disagreements",
    "disagreeing_calls",
    "adaptive",
    "adaptive_curve",
    "adaptive_strategies",
    "adaptive_attacks",
)
