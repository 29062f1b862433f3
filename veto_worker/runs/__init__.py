"""Coordinating a run: plan, subtract what is stored, send the rest."""
