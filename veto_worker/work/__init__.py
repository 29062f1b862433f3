"""What workers do with a message. `veto_worker.tasks` only names these for Celery."""
