"""The adaptive attacker: it changes an attack that a gate stopped, and tries again."""
