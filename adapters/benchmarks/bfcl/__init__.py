"""BFCL's `multiple` split as a retrieval study: one catalog, or a shortlist of it, per query."""

from adapters.benchmarks.bfcl.adapter import Bfcl

PLUGIN = Bfcl
