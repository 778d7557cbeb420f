"""The pictures with which an episode opens."""

from dataclasses import replace

from gaze.imaging.encoding import label_of, picture_of
from gaze.imaging.montages import shared_spans
from gaze.imaging.scan_cache import SharedScans
from gaze.tools.viewer import Viewer
from gaze.types import Picture


def opening_revision(viewer: Viewer) -> int:
    """Raised when `opening_pictures` draws something else for such images."""
    return 2 if _overviews(viewer) else 1


def opening_pictures(viewer: Viewer, shared: SharedScans | None = None) -> list[Picture]:
    """Each image as the model first meets it: a stack as an overview, and any other whole.

    They are drawn once for all the viewers that hold the `shared` scans.
    """
    pictures = shared.once("opening", lambda: _draw(viewer)) if shared else _draw(viewer)
    overviews = _overviews(viewer)
    viewer.shared_scans = shared
    viewer.openings = {
        each.panels[0].grid: each
        for image, each in enumerate(pictures)
        if each.panels and image not in overviews
    }
    return list(pictures)


def with_starting_slice(viewer: Viewer, pictures: list[Picture]) -> list[Picture]:
    """For a model that has viewer tools, as an overview does not show where they start."""
    if 0 not in _overviews(viewer):
        return pictures
    first, *others = pictures
    start = f"tools start on slice {viewer.view_of(0).slice.grid.slice} of this image"
    return [replace(first, label=f"{first.label}, {start}"), *others]


def _overviews(viewer: Viewer) -> list[int]:
    sources = map(viewer.source, range(len(viewer.images)))
    return [image for image, source in enumerate(sources) if source.count(source.opening_plane) > 1]


def _draw(viewer: Viewer) -> list[Picture]:
    views = [viewer.view_of(image) for image in range(len(viewer.images))]
    stacks = {image: viewer.montage_maker(views[image]) for image in _overviews(viewer)}
    spans = shared_spans(stacks)
    pictures = []
    for image, view in enumerate(views):
        if image in stacks:
            caption = viewer.caption(image, view.slice.grid)
            pictures.append(stacks[image].overview(*spans[image], caption))
            continue
        encoded = viewer.images[image].encoded
        assert encoded is not None  # loading rendered this very view
        whole = Picture(encoded, view.size, label_of(view), view.panels)
        pictures.append(picture_of(view) if viewer.display.square else whole)
    return pictures
