from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json, say


def command(
    given: Annotated[str, Argument(metavar="FOLDER", help="A data set, as it was published.")],
    out: Annotated[Path | None, Option(help="Save the rows as a cases file (.jsonl).")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the cases that a data set's folder holds, to check or edit them."""
    from gaze.core.util.files import input_path
    from gaze.datasets.layouts import find_layout, write_cases

    found = find_layout(folder := input_path(given))
    count = f"{len(found.rows):,} case{'s' * (len(found.rows) != 1)}"
    replaced = out is not None and out.exists()
    if out is not None:
        write_cases(found.rows, out)
    if as_json:
        emit_json(found.rows)
    elif out is None:
        emit("\n".join(line for row in found.rows for line in _lines(row, folder)))
    say(f"{found.layout}: {count}. {found.note or ''}".strip())
    if out is not None:
        say(f"{'Replaced' if replaced else 'Wrote'} {out}.")


def _lines(row: dict[str, Any], folder: Path) -> Iterator[str]:
    from gaze.core.util.values import json_text
    from gaze.datasets.layouts.listing import masks_in

    def within(name: str) -> str:
        return str(Path(name).relative_to(folder)) if folder in Path(name).parents else name

    yield row["id"]
    images, labels = row["images"], row.get("labels") or ["image"] * len(row["images"])
    labels = [", ".join(labels)] if len(images) == 1 else labels
    for label, image in zip(labels, images, strict=True):
        yield f"  {label:8} {within(image)}"
    for mask in masks_in(row):
        yield f"  {'mask':8} {within(mask)}"
    for column in ("mask_labels", "challenge", "boxes", "classes"):
        if column in row:
            value = row[column]
            yield f"  {column:8} {value if isinstance(value, str) else json_text(value)}"
