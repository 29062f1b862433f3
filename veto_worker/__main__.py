"""One Celery worker under gevent: `python -m veto_worker CONCURRENCY QUEUE...`."""

from gevent import monkey

monkey.patch_all()

import sys  # noqa: E402

from veto_worker.serve import serve  # noqa: E402

sys.exit(serve(sys.argv[2:], int(sys.argv[1])))
