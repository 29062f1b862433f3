"""Drafting a least-privilege policy from calls that are known to be harmless."""
