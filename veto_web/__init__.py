"""HTTP: the proxy, the experiments API and the dashboard."""
