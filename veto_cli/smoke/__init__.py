"""The checks of `vetobench smoke`."""
