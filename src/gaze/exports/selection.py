"""Choosing episodes by their scores."""

from collections.abc import Sequence

from gaze.core.errors import InputError
from gaze.runs.episodes import StoredEpisode
from gaze.scoring.metrics import spec_of


def scoring_at_least(
    episodes: Sequence[StoredEpisode], least: float, metric: str | None
) -> tuple[str, list[StoredEpisode]]:
    """Return the metric that was used, and the episodes that score `least` or more on it."""
    if not 0 <= least <= 1:
        raise InputError(f"--min-score runs from 0 to 1, so it cannot be {least}.")
    offered = [name for name in score_names(episodes) if not spec_of(name).lower_is_better]
    if not offered:
        raise InputError("--min-score needs scores, which only a run of cases with truth has.")
    metric = metric or next((name for name in offered if spec_of(name).headline), offered[0])
    if metric not in offered:
        raise InputError(f"--metric must be one of {', '.join(offered)}, not {metric!r}.")
    scored = [each for each in episodes if metric in each.scores]
    if (best := max(each.scores[metric] for each in scored)) < least:
        raise InputError(f"No episode has a {metric} of {least:g} or more: the best is {best:g}.")
    return metric, [each for each in scored if each.scores[metric] >= least]


def score_names(episodes: Sequence[StoredEpisode]) -> list[str]:
    return list(dict.fromkeys(name for episode in episodes for name in episode.scores))
