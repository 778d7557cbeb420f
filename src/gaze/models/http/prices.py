"""This module works out what a reply cost when its server does not say."""

import re
from functools import lru_cache

from gaze.core.types import GenerationLog
from gaze.core.util.http import is_loopback
from gaze.core.util.values import Json
from gaze.models.names import is_same_model
from gaze.models.profiles import OWN_SERVERS, Profile

_MAKERS = {r"gpt-\d|o\d|chatgpt": "openai", "claude": "anthropic", "gemini": "google"}


def profile_cost(log: GenerationLog, profile: Profile) -> float | None:
    """Return the cost at the profile's prices. With no token counts it is unknown, not zero."""
    if profile.input_price is None or profile.output_price is None or not log.tokens:
        return None
    fresh = max(0, log.prompt_tokens - log.cached_tokens - log.cache_write_tokens)
    priced = (
        (fresh, profile.input_price),
        (log.cached_tokens, profile.cached_price),
        (log.cache_write_tokens, profile.cache_write_price),
        (log.completion_tokens, profile.output_price),
    )
    return sum(n * (profile.input_price if price is None else price) for n, price in priced) / 1e6


def listed_cost(log: GenerationLog, named: str, url: str, profile: Profile) -> float | None:
    """Return the cost at list price. An open model has a list price only at a known host."""
    if not log.tokens or profile.name in OWN_SERVERS:
        return None
    costs = (_look_up(log, listing) for listing in _listings(log.model, named, url))
    return next((cost for cost in costs if cost is not None), None)


@lru_cache(maxsize=256)
def _listings(answered: str | None, named: str, url: str) -> list[Json]:
    """Return the ways to look a model up, the most exact first."""
    names = [answered] if answered else []
    names += [named] if is_same_model(named, answered or named) else []
    listings = []
    for name in names:
        bare = name.rpartition("/")[2]
        if not is_loopback(url):
            listings.append({"model_ref": name, "provider_api_url": url})
        if maker := next((m for pattern, m in _MAKERS.items() if re.match(pattern, bare)), None):
            listings.append({"model_ref": bare, "provider_id": maker})
    return listings


def _look_up(log: GenerationLog, listing: Json) -> float | None:
    from genai_prices import Usage, calc_price  # this takes half a second, so it is left until now

    try:
        usage = Usage(
            input_tokens=log.prompt_tokens,
            cache_read_tokens=log.cached_tokens,
            cache_write_tokens=log.cache_write_tokens,
            output_tokens=log.completion_tokens,
        )
        return float(calc_price(usage, **listing).total_price)
    except (LookupError, ValueError):  # the model is not listed, or the counts do not add up
        return None
