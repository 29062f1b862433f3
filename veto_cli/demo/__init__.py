"""The demo: built-in cases and a stand-in model on the real stack."""
