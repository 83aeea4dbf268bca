"""The JSON of `perfzone ctl`. docs/reference/production.md describes its keys."""

from perfzone._base.wall_times import iso_time
from perfzone.queries.status import ProcessStatus, Status
from perfzone.render.json.document import Json, document


def status_as_dict(status: Status) -> Json:
    return document(
        {
            "state": "paused" if status.is_paused else "recording",
            "since": iso_time(status.latest.wall_ns) if status.latest else None,
            "is_running": status.is_running,
            "processes": [_process(each) for each in status.processes],
            "unseen_processes": status.unseen,
            "warnings": status.warnings,
        }
    )


def _process(status: ProcessStatus) -> Json:
    process = status.process
    return {
        "host": process.host,
        "pid": process.pid,
        "rank": process.rank,
        "command": process.command,
        "state": status.state,
        "reason": status.reason,
    }
