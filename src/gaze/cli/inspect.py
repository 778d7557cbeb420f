"""`gaze inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json, warn_of


def command(
    given: Annotated[str, Argument(metavar="PATH", help="A file, or a DICOM folder or zip.")],
    png: Annotated[Path | None, Option(help="Save what a model would see.")] = None,
    plane: Annotated[str | None, Option(help="axial, coronal or sagittal.")] = None,
    index: Annotated[int | None, Option("--slice", help="From 0; by default the middle.")] = None,
    frame: Annotated[int, Option(help="The time point of a 4D volume.")] = 0,
    image: Annotated[int, Option(help="Which series, where there are several.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Check what a model will be shown, before paying for a run."""
    from gaze._util.files import input_path
    from gaze.config import get_config
    from gaze.exceptions import InputError
    from gaze.imaging.encoding import compress, label_of
    from gaze.imaging.inputs import load_images
    from gaze.imaging.view import Display
    from gaze.tools.viewer import Viewer

    path, config = input_path(given), get_config().image
    viewer = Viewer(load_images(path, None, config, Display()), config)
    if not 0 <= image < len(viewer.images):
        raise InputError(f"--image must be from 0 to {len(viewer.images) - 1}.")
    if png is not None and png.exists() and png.samefile(path):
        raise InputError("--png names the input itself, which it would overwrite.")
    source, view = viewer.source(image), viewer.view_of(image, plane, index, frame)
    facts: dict[str, Any] = {
        "shape": source.shape,
        **source.statistics(),
        "spacing_mm": source.spacing_mm,
        "modality": source.modality,
        "units": source.units,
        "window": (view.window.low, view.window.high),
        "slices": {name: source.count(name) for name in sorted(source.planes)} or None,
        "view": ", ".join(filter(None, ("{}x{} px".format(*view.size), label_of(view)))),
        "images": [each.label for each in viewer.images],
        "warnings": source.warnings,
    }
    warn_of([viewer.source(each).warnings for each in range(len(viewer.images))])
    if png is not None:
        png.parent.mkdir(parents=True, exist_ok=True)
        png.write_bytes(compress(view.render(), "PNG"))
    if as_json:
        emit_json(facts)
        return
    hidden = ("warnings",) if len(viewer.images) > 1 else ("warnings", "images")
    for name in (name for name in facts if name not in hidden):
        emit(f"{name:12}{_shown(facts[name])}")


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count} {name}" for name, count in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    return "unknown" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
