"""One module for each strategy. Each sets `PLUGIN` to its class."""
