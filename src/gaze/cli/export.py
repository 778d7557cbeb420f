from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit_result, say


def command(
    target: Annotated[Path, Argument(help="A trace or a run.")],
    out: Annotated[
        Path | None, Option(help="The file to write; for a run's SR or masks, a folder.")
    ] = None,
    dicomweb: Annotated[
        str | None, Option(metavar="URL", help="Store SR and SEG on this PACS instead.")
    ] = None,
    format: Annotated[
        str | None,
        Option(
            help="coco, csv, chat, sr, nifti or seg. "
            "By default the suffix decides: .json, .csv, .jsonl, .dcm (sr) or .nii.gz."
        ),
    ] = None,
    min_score: Annotated[
        float | None, Option(help="Keep the episodes that score at least this, from 0 to 1.")
    ] = None,
    metric: Annotated[
        str | None, Option(help="The metric for --min-score; by default the run's first main one.")
    ] = None,
    images: Annotated[
        Path | None, Option(help="For sr and masks: a folder of the scans, if they have moved.")
    ] = None,
    rows: Annotated[str, Option(help="For csv: episodes or findings.")] = "episodes",
    outlines_only: Annotated[
        bool, Option("--outlines-only", help="For masks: leave out findings that have only a box.")
    ] = False,
    identifiers: Annotated[
        bool, Option("--identifiers", help="For csv: add the accession number and the study UID.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a trace or a run as COCO, CSV, chat data for fine-tuning, DICOM SR, or masks."""
    from gaze.exports import export

    done = export(
        target,
        out,
        dicomweb=dicomweb,
        format=format,
        min_score=min_score,
        metric=metric,
        images=images,
        rows=rows,
        outlines_only=outlines_only,
        identifiers=identifiers,
    )
    if done["metric"]:
        say(f"Left out {done['filtered']} episode(s) with {done['metric']} below {min_score:g}.")
    for reason, count in Counter(each["reason"] for each in done["skipped"]).items():
        say(f"Skipped {count} episode(s): {reason}.")
    if out is None:
        where = f"the PACS: {done['stored']} file(s) stored, {done['already_there']} already there"
    else:
        where = str(out) if out.is_dir() else " and ".join(done["files"])
    emit_result(done, f"Exported {done['exported']} episode(s) to {where}", as_json)
