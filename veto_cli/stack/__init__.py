"""Redis, the proxy and workers as child processes of one command."""
