"""The work of the `policy` commands."""
