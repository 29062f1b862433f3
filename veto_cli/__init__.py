"""The commands, and the local stack that they start."""
