"""What a run's traces show besides its scores: who answered, what it cost, and what looks wrong."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from gaze.core.types import Usage
from gaze.core.util.values import Json
from gaze.models.names import is_same_model
from gaze.runs.attempts import retried_usage, usage_in
from gaze.runs.run import Run
from gaze.scoring.prediction import Row

_NO_CALLS = (
    "Tools were offered, but no tool was ever called. If the server does not show this model its "
    "tools, set native_tools to false in the profile."
)
_NO_VARIETY = (
    "The repeats are sampled at temperature 0, so they will hardly differ, and their agreement "
    "says little. Set --temperature, to 0.7 for example."
)


def observations(run: Run, rows: Sequence[Row], earlier: Sequence[str]) -> Json:
    """The summary's `usage`, `answered_by` and `warnings`."""
    earlier = [*earlier, *(run.stored.origin.warnings if run.stored.origin else ())]
    if not run.has_traces:
        spent = sum((row.usage for row in rows), Usage())
        return {"usage": _totals(spent), "answered_by": {}, "warnings": earlier}
    usage, offered = retried_usage(run.path), False
    models, warnings = Counter[str](), dict[str, None]()
    for row in rows:
        if not (ends := run.ends(row.case.id, row.repeat)):
            usage += usage_in(run.trace_path(row.case.id, row.repeat))
            continue
        start, outcome = ends
        usage += outcome.usage
        offered |= bool(outcome.turns and start.task and start.task.tools)
        models.update(outcome.models or ())
        warnings |= dict.fromkeys(outcome.warnings or ())
    notes = [*earlier, *warnings, *sampling_warnings(run.stored.settings)]
    notes += [
        f"Replies in {count:,} episode(s) came from {name}, and not from {run.settings.model}."
        for name, count in models.most_common()
        if not is_same_model(run.settings.model, name)
    ]
    if offered and not any(row.tools for row in rows):
        notes.append(_NO_CALLS)
    return {"usage": _totals(usage), "answered_by": dict(models.most_common()), "warnings": notes}


def sampling_warnings(settings: Json) -> list[str]:
    sent = (settings.get("profile") or {}).get("sends_temperature", True)
    return (
        [_NO_VARIETY]
        if settings["repeats"] > 1 and settings.get("temperature") == 0 and sent
        else []
    )


def _totals(usage: Usage) -> Json:
    return asdict(usage) | {"total_tokens": usage.total_tokens}
