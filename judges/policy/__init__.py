"""Value-gate policies: reading them, ruling by them and drafting them."""
