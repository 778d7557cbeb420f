"""The scan with the answer's boxes drawn on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gaze._util.values import Json
from gaze.imaging.drawing import canvas, draw_box
from gaze.imaging.encoding import compress
from gaze.imaging.inputs import ImageInput
from gaze.imaging.view import Display, View


def save_marked_scans(
    images: Sequence[ImageInput], regions: Sequence[Json], beside: Path
) -> list[Path]:
    """A PNG for each slice that has a box, or of the first image if none has."""
    by_slice: dict[tuple[int, str | None, int | None, int], list[tuple[int, Json]]]
    by_slice = defaultdict(list)
    for number, region in enumerate(regions, 1):
        place = region["image"], region["plane"], region["slice"], region["frame"] or 0
        by_slice[place].append((number, region))
    paths: list[Path] = []
    for image, plane, index, frame in list(by_slice) or [(0, None, None, 0)]:
        if not images or (source := images[image].source) is None:
            continue
        view = View.of(source.slice(plane, index, frame), Display())
        marked = canvas(view.render())
        for number, region in by_slice[image, plane, index, frame]:
            draw_box(marked, view.to_source.inverse().rect(region["box"]), "yellow", str(number))
        suffix = f"-{len(paths) + 1}" if paths else ""
        paths.append(beside.with_name(f"{beside.stem}{suffix}.png").absolute())
        paths[-1].write_bytes(compress(marked, "PNG"))
    return paths
