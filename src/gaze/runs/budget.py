"""Count what a run has spent, and keep it within the caps, which episodes and the judge share.

The count comes from the traces, and includes attempts that gave no result. A case that is run again
gets a new trace. If the old one holds a reply, it is first moved to `retried/`, in one step, so
that its tokens count once however the process ends.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path

from gaze.agent.trace import Trace
from gaze.agent.trace.chain import read_outcome
from gaze.core.errors import InputError
from gaze.core.types import Usage
from gaze.core.util.values import Json

RETRIED = "retried"
JUDGE_TRACES = "judgements"


def usage_in(trace: Path) -> Usage:
    """Return the usage in a trace, which may be sealed, cut off, unreadable or missing."""
    try:
        return (read_outcome(trace) or Trace.read(trace).record).usage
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


def usage_under(*folders: Path) -> Usage:
    traces = (trace for folder in folders for trace in sorted(folder.glob("*.jsonl")))
    return sum(map(usage_in, traces), Usage())


def spending(run: Path) -> tuple[Usage, Usage]:
    """Return what a run has spent on its episodes, and on its judges."""
    return usage_under(run / RETRIED, run / "traces"), usage_under(run / JUDGE_TRACES)


def spent_in_all(episodes: Usage, judges: Usage) -> Json:
    """Return the summary's `spent`, which is what counts towards the caps."""
    total = episodes.with_estimate() + judges.with_estimate()
    is_priced = all(part.cost is not None for part in (episodes, judges) if part.total_tokens)
    cost = total.cost if is_priced else None
    counts = {"tokens": total.total_tokens, "cost": cost, "unanswered": total.unanswered}
    return counts | {"judge": judges.to_json()}


def _attempt(trace: Path, number: int) -> Path:
    return trace.parent.parent / RETRIED / f"{trace.stem}.{number}.jsonl"


@dataclass(frozen=True)
class Caps:
    cost: float | None = None
    tokens: int | None = None
    elsewhere: Usage = field(default_factory=Usage)
    """What other work under the same caps has spent."""

    def after(self, usage: Usage) -> Caps:
        """Return the caps for further work, once this much has been spent too."""
        return replace(self, elsewhere=self.elsewhere + usage.with_estimate())

    def reached(self, usage: Usage) -> str | None:
        usage = self.after(usage).elsewhere
        if self.tokens is not None and usage.total_tokens >= self.tokens:
            return f"the cap of {self.tokens:,} tokens was reached. Raise it to go on."
        if self.cost is not None and (usage.cost or 0) >= self.cost:
            return f"the cap of ${self.cost:g} was reached. Raise it to go on."
        return None

    def cannot_count(self, usage: Usage) -> str | None:
        """Return what a cap needs to know of some replies, if their server does not report it."""
        unpriced = self.cost is not None and usage.cost is None
        if not usage.replies or not (unpriced or self.tokens is not None):
            return None
        return "usage" if not usage.total_tokens else "cost" if unpriced else None


class Budget:
    """A budget says when another job may start. A job is an episode or a question to the judge.

    A job's cost is known only when it ends. So under a cap the first job runs alone, and after that
    a job starts only if those in flight, at the mean cost so far, would leave some of the cap.
    However many jobs run at once, the cap is then passed by about the cost of one.
    """

    def __init__(self, caps: Caps, spent: Usage, advice: str) -> None:
        """`advice` says what to do about a server that reports no cost."""
        self._caps, self.spent, self._advice = caps, spent, advice
        self._in_flight = self._paid_jobs = 0
        self._paid = Usage()
        self._uncounted: str | None = None
        self._ended = asyncio.Event()

    async def reason_to_stop(self, must_wait: Callable[[], bool] = lambda: False) -> str | None:
        """Wait until a job may start, or return why none may."""
        while self._in_flight and (must_wait() or not self._has_room()):
            self._ended.clear()
            await self._ended.wait()
        return self._caps.reached(self.spent) or self._uncounted

    def started(self) -> None:
        self._in_flight += 1

    def ended(self, usage: Usage) -> None:
        self._in_flight -= 1
        self._ended.set()
        self.spent += usage
        if usage.replies:
            self._paid, self._paid_jobs = self._paid + usage, self._paid_jobs + 1
        if missing := self._caps.cannot_count(usage):
            advice = self._advice if missing == "cost" else "Run without a cap."
            self._uncounted = f"the server reports no {missing} to cap. {advice}"

    def _has_room(self) -> bool:
        if not self._paid_jobs:
            return self._caps.cost is None and self._caps.tokens is None
        expected = self._paid.times(self._in_flight / self._paid_jobs)
        return not self._caps.after(expected).reached(self.spent)
