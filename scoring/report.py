"""Writing a run's report, in every format."""

import json

from scoring.render.markdown import markdown
from scoring.summary import summarise
from veto_core.experiment import Filters
from veto_core.files import write_whole
from veto_core.jsonio import Json
from veto_core.store import RunStore


def write_report(store: RunStore, filters: Filters | None = None) -> Json:
    """Write the report's files into the run's directory, and return the summary."""
    summary = summarise(store, filters or Filters())
    write_whole(store.directory / "report.md", markdown(summary))
    write_whole(store.directory / "summary.json", json.dumps(summary, indent=1, allow_nan=False))
    return summary
