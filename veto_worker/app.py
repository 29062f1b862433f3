"""The Celery app of a worker, and of Flower: `celery -A veto_worker.app flower`."""

import os

from veto_core.config import load_config
from veto_worker.broker import Broker
from veto_worker.celery_setup import REDIS_URL_VARIABLE

# Flower needs Redis alone, and so no configuration where the variable is set.
broker = (
    Broker(url) if (url := os.environ.get(REDIS_URL_VARIABLE)) else Broker.for_config(load_config())
)
app = broker.celery
app.set_default()
