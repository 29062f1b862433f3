"""Seeded faults on the real stack, and the promises that must hold through them."""
