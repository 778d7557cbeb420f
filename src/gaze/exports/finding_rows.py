"""The CSV's rows for single findings: each with its slices, its side and its millimetres."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np

from gaze.agent.trace.chain import read_ends
from gaze.agent.trace.events import Answered
from gaze.core.findings import Finding, holder_of
from gaze.core.geometry import Place, Region
from gaze.core.util.values import Json
from gaze.runs.episodes import StoredEpisode

_CORNERS = ("x1", "y1", "x2", "y2")
_LENGTHS = ("width_mm", "height_mm", "depth_mm")
_CENTRE = ("centre_l_mm", "centre_p_mm", "centre_s_mm")
COLUMNS = (
    *("finding", "label", "confidence", "image", "image_label", "plane", "slice", "frame"),
    *("first_slice", "last_slice", "side", *_CORNERS, *_LENGTHS, *_CENTRE, "volume_ml", "verdict"),
)
_SAID_BY_COLUMNS = ("first_slice", "last_slice", "outline")


def finding_rows(episode: StoredEpisode) -> Iterator[tuple[Json, Json]]:
    """For each finding, its `COLUMNS` and the other fields that the answer has beside its box."""
    if (said := episode.row.prediction) is None:
        return
    claims = said.match.claims if said.match and episode.row.case.lesions is not None else ()
    labels = episode.row.case.labels
    regions = _regions(episode)[: len(said.findings)] if said.findings else ()
    for at, (finding, region) in enumerate(zip_longest(said.findings, regions)):
        place = finding.place or Place()
        known = {
            "finding": at + 1,
            "label": finding.label,
            "confidence": finding.score,
            **place._asdict(),
            "image_label": labels[place.image] if place.image < len(labels) else None,
            **dict(zip(_CORNERS, finding.box, strict=True)),
            **_measurements(finding, region),
            "verdict": claims[at].kind if len(claims) == len(said.findings) else None,
        }
        beside = holder_of(said.raw or {}, region.path) if region else {}
        left_out = (region.path.rpartition("/")[2], *_SAID_BY_COLUMNS) if region else ()
        fields = {name: value for name, value in beside.items() if name not in left_out}
        yield {name: known.get(name) for name in COLUMNS}, fields


def _measurements(finding: Finding, region: Region | None) -> Json:
    extent, lengths = finding.extent, region and region.size_mm
    centre = np.mean(region.patient_mm, axis=0) if region and region.patient_mm else np.array(())
    found: Json = {"volume_ml": finding.mask and finding.mask.volume_ml}
    if extent:
        found |= {name: getattr(extent, name) for name in ("first_slice", "last_slice", "side")}
    if extent and extent.mm:
        centre = np.add(extent.corner, np.sum(extent.edges, axis=0) / 2)
    found |= dict(zip(_LENGTHS, (extent and extent.mm) or lengths or (), strict=False))
    return found | dict(zip(_CENTRE, centre.round(2).tolist(), strict=False))


def _regions(episode: StoredEpisode) -> Sequence[Region]:
    """Only a trace has the millimetres of a box on a single picture."""
    if not episode.in_run:
        return episode.trace().record.regions
    ends = read_ends(episode.path) if episode.path else None
    return ends[1].regions if ends and isinstance(ends[1], Answered) else ()
