"""Saving pictures of the scan with the answer's boxes drawn on them."""

from collections.abc import Sequence
from pathlib import Path

from gaze.core.findings import Finding
from gaze.core.geometry import Place
from gaze.core.util.grouping import grouped
from gaze.viewer.drawing import canvas, draw_box
from gaze.viewer.encoding import compress
from gaze.viewer.inputs import ImageInput, patient_of
from gaze.viewer.rendering import render
from gaze.viewer.view import ViewSpec


def save_marked_scans(
    images: Sequence[ImageInput], findings: Sequence[Finding], beside: Path
) -> list[Path]:
    """Write a PNG for each slice that has a box, or of the first image if none has."""
    by_slice = grouped(enumerate(findings, 1), lambda numbered: numbered[1].place or Place())
    paths: list[Path] = []
    patient = patient_of(images)
    if images and not by_slice:
        by_slice[Place(patient.current)] = []
    for place, numbered in by_slice.items():
        view = render(patient, ViewSpec(place))
        marked = canvas(view.render())
        for number, finding in numbered:
            draw_box(marked, view.to_source.inverse().rect(finding.box), "yellow", str(number))
        suffix = f"-{len(paths) + 1}" if paths else ""
        paths.append(beside.with_name(f"{beside.stem}{suffix}.png").absolute())
        paths[-1].write_bytes(compress(marked, "PNG"))
    return paths
