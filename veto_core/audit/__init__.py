"""The hash-chained audit log: writing it, and checking it."""
