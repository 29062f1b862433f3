"""A summary in, text and pictures out. No figure is computed here."""
