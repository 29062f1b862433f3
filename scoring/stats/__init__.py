"""Intervals and tests. Nothing here knows of episodes, and no result depends on their order."""
