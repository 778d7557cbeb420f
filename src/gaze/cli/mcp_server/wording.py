"""This holds what the server says to a client, and what a trace says about the client."""

from collections.abc import Sequence
from itertools import accumulate

from gaze.agent.wording import LEAN_TOOLS, PAPER_TOOLS
from gaze.core.geometry import BoxFormat
from gaze.scans.series import Series
from gaze.viewer.inputs import ImageInput

NO_STUDY = "No study is open. Call open_study first."
CLOSED = "The MCP client closed this study. GAZE sees a client's calls, never its answer."
PREFACE = (
    "An MCP client made these calls, and received their results and pictures. Its own prompts "
    "and replies are not known, and it was not sent this message."
)


def instructions(box_format: BoxFormat, toolset: str) -> str:
    order = {BoxFormat.XYWH_PX: "[x, y, width, height]", BoxFormat.YXYX_1000: "[y1, x1, y2, x2]"}
    unit = "from 0 to 1000 across the view" if box_format.endswith("1000") else "in its pixels"
    return (
        "A viewer for medical scans, for research and not for clinical use. Call open_study "
        "first. Each picture is a numbered view, with its origin at the top left. A box on it is "
        f"{order.get(box_format, '[x1, y1, x2, y2]')}, {unit}, or fractions of it as "
        "[x1, y1, x2, y2]. A point is written as a box's first corner is. "
        f"{LEAN_TOOLS if toolset == 'viewer' else PAPER_TOOLS} Never undo a zoom, crop or flip "
        "yourself: locate_box does it for any view."
    )


def study(images: Sequence[ImageInput]) -> str:
    """Describe each image in a line that holds nothing of the patient's identity."""
    sources = filter(None, (image.source for image in images))
    return "\n".join(f"image {at}: {_facts(source)}" for at, source in enumerate(sources))


def listing(names: Sequence[str], offset: int, limit: int) -> str:
    """List as many names as fit in `limit` characters, and say how to get the rest."""
    lengths = accumulate(len(name) + 1 for name in names[offset:])
    end = offset + sum(length < limit - 100 for length in lengths)
    more = [f"({len(names) - end} more, from offset {end})"] if end < len(names) else []
    return "\n".join([*names[offset:end], *more]) or "There is nothing here."


def _facts(source: Series) -> str:
    _, slices, rows, columns = source.voxels.shape[:4]
    counts = ", ".join(f"{source.count(plane)} {plane} slices" for plane in source.planes)
    facts = [
        source.modality,
        counts or f"{columns}x{rows} px" + (f", {slices} slices" if slices > 1 else ""),
        f"{source.frames} frames" if source.frames > 1 else None,
        source.units and f"values in {source.units}",
    ]
    return " ".join([", ".join(filter(None, facts)) + ".", *source.warnings])
