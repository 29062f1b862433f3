"""The operator's page at `/`."""
