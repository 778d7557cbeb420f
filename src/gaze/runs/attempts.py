"""Count what a run spent on attempts that gave no result.

A case that is run again gets a new trace. If the old one holds a reply, it is first moved to
`retried/`, in one step, so that its tokens count once however the process ends.
"""

from itertools import count, takewhile
from pathlib import Path

from gaze.agent.trace import Trace
from gaze.agent.trace.chain import read_ends
from gaze.core.errors import InputError
from gaze.core.types import Usage

RETRIED = "retried"


def usage_in(trace: Path) -> Usage:
    """Return the usage in a trace, which may be sealed, cut off, unreadable or missing."""
    try:
        ends = read_ends(trace)
        return ends[1].usage if ends else Trace.read(trace).record.usage
    except (InputError, FileNotFoundError):
        return Usage()


def earlier_attempts(trace: Path) -> list[Path]:
    return list(takewhile(Path.exists, (_attempt(trace, number) for number in count(1))))


def keep_attempt(trace: Path) -> None:
    """Move a trace that spent tokens to `retried/`. Call this before its case is run again."""
    if usage_in(trace) != Usage():
        target = _attempt(trace, len(earlier_attempts(trace)) + 1)
        target.parent.mkdir(exist_ok=True)
        trace.rename(target)


def retried_usage(run: Path) -> Usage:
    return sum(map(usage_in, sorted((run / RETRIED).glob("*.jsonl"))), Usage())


def _attempt(trace: Path, number: int) -> Path:
    return trace.parent.parent / RETRIED / f"{trace.stem}.{number}.jsonl"
