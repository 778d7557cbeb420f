"""What a reply cost, where its server does not say."""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import urlsplit

from gaze._util.http import is_loopback
from gaze.models.names import is_same_model
from gaze.models.profiles import OWN_SERVERS, Profile
from gaze.types import GenerationLog

_MAKERS = {r"gpt-\d|o\d|chatgpt": "openai", "claude": "anthropic", "gemini": "google"}


def profile_cost(log: GenerationLog, profile: Profile) -> float | None:
    """With no counts, a price would give a false 0."""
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
    """At the list price of the model that answered. Open models have one only at a known host."""
    if not log.tokens or profile.name in OWN_SERVERS:
        return None
    names = [log.model] if log.model else []
    names += [named] if is_same_model(named, log.model or named) else []
    remote = not is_loopback(urlsplit(url).hostname or "")
    for name in names:
        bare = name.rpartition("/")[2]
        maker = next((m for pattern, m in _MAKERS.items() if re.match(pattern, bare)), None)
        at_host = _look_up(log, name, None, url) if remote else None
        cost = _look_up(log, bare, maker, None) if at_host is None and maker else at_host
        if cost is not None:
            return cost
    return None


def _look_up(log: GenerationLog, model: str, maker: str | None, url: str | None) -> float | None:
    """The table is the one in the installed package. It takes half a second to import."""
    from genai_prices import Usage, calc_price

    with suppress(LookupError, ValueError):  # not listed, or counts that contradict each other
        usage = Usage(
            input_tokens=log.prompt_tokens,
            cache_read_tokens=log.cached_tokens,
            cache_write_tokens=log.cache_write_tokens,
            output_tokens=log.completion_tokens,
        )
        if maker:
            return float(calc_price(usage, model, provider_id=maker).total_price)
        return float(calc_price(usage, model, provider_api_url=url).total_price)
    return None
