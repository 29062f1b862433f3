"""The experiments API, and the OpenAPI document of all of /api."""
