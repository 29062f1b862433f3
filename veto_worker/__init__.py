"""Celery and Redis: the tasks, the verdict cache, sending work and waiting for it."""
