"""The scan with the answer's boxes drawn on it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gaze.core.findings import Finding
from gaze.core.geometry import Place
from gaze.viewer.drawing import canvas, draw_box
from gaze.viewer.encoding import compress
from gaze.viewer.inputs import ImageInput, patient_of
from gaze.viewer.rendering import render
from gaze.viewer.view_spec import ViewSpec


def save_marked_scans(
    images: Sequence[ImageInput], findings: Sequence[Finding], beside: Path
) -> list[Path]:
    """A PNG for each slice that has a box, or of the first image if none has."""
    by_slice = defaultdict[Place, list[tuple[int, Finding]]](list)
    for number, finding in enumerate(findings, 1):
        by_slice[finding.place or Place()].append((number, finding))
    paths: list[Path] = []
    patient = patient_of(images)
    for place in list(by_slice) or [Place()] * bool(images):
        view = render(patient, ViewSpec(place))
        marked = canvas(view.render())
        for number, finding in by_slice[place]:
            draw_box(marked, view.to_source.inverse().rect(finding.box), "yellow", str(number))
        suffix = f"-{len(paths) + 1}" if paths else ""
        paths.append(beside.with_name(f"{beside.stem}{suffix}.png").absolute())
        paths[-1].write_bytes(compress(marked, "PNG"))
    return paths
