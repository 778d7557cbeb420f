"""What differs between servers and between model families, as data."""

from __future__ import annotations

from dataclasses import dataclass

from gaze.geometry import BoxFormat


@dataclass(frozen=True)
class Profile:
    """How to talk to one model on one server."""

    name: str = "generic"
    box_format: str = BoxFormat.XYXY_PX
    size_multiple: int = 1
    """Views are rendered at multiples of this, so that the model's own resize moves nothing."""
    max_images: int | None = None
    """The most pictures in one request. Past it the oldest are dropped, but never the scan."""
