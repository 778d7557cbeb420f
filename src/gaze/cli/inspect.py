import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json, say, warn_of
from gaze.core.errors import InputError


def command(
    given: Annotated[str, Argument(metavar="PATH", help="A file, or a DICOM folder or zip.")],
    png: Annotated[Path | None, Option(help="Save what a model would see.")] = None,
    plane: Annotated[str | None, Option(help="axial, coronal or sagittal.")] = None,
    index: Annotated[
        int | None, Option("--slice", help="Counted from 0. The default is the middle.")
    ] = None,
    frame: Annotated[int, Option(help="The time point of a 4D volume.")] = 0,
    image: Annotated[int, Option(help="The series to show, if there are several.")] = 0,
    mask_path: Annotated[
        str | None,
        Option("--mask", metavar="PATH", help="Outline a mask, on the slice where it is largest."),
    ] = None,
    mask_labels: Annotated[
        list[str] | None,
        Option(help="Outline only these labels or structures, by number or name, as in 1,4."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check what a model will be shown, before paying for a run."""
    from gaze.core.config import get_config
    from gaze.core.geometry import Place
    from gaze.core.mask import largest_slice
    from gaze.core.types import Display
    from gaze.core.util.files import input_path
    from gaze.scans.masks import read_mask
    from gaze.viewer.encoding import compress, label_of
    from gaze.viewer.inputs import load_images, patient_of
    from gaze.viewer.mask_outline import count_components, outlined
    from gaze.viewer.rendering import render
    from gaze.viewer.view_spec import ViewSpec

    path, config = input_path(given), get_config().image
    patient = patient_of(load_images(path, None, config, Display()))
    if not 0 <= image < len(patient.series):
        raise InputError(f"--image must be from 0 to {len(patient.series) - 1}.")
    inputs = [path] if mask_path is None else [path, input_path(mask_path)]
    if png and png.exists() and any(each.exists() and png.samefile(each) for each in inputs):
        raise InputError("--png names the input itself, which it would overwrite.")
    if mask_labels and mask_path is None:
        raise InputError("--mask-labels needs --mask.")
    source, mask = patient[image], None
    if mask_path is not None:
        sources = [source, *(each for each in patient.series if each is not source)]
        select = [name for each in mask_labels or () for name in re.split("[,|]", each) if name]
        mask = read_mask(inputs[1], sources, config, select)
        voxels = source.plane(plane).turn(mask.on(source.grid))
        if index is None and (index := largest_slice(voxels)) is None:
            say(
                f"Warning: The mask {'is on no slice of this image' if mask.count else 'is empty'}."
            )
    view = render(patient, ViewSpec(Place(image, plane, index, frame)))
    facts: dict[str, Any] = {
        "shape": source.shape,
        **source.statistics(),
        "spacing_mm": source.spacing_mm,
        "modality": source.modality,
        "units": source.units,
        "window": (view.window.low, view.window.high),
        "slices": {name: source.count(name) for name in sorted(source.planes)} or None,
        "view": ", ".join(filter(None, ("{}x{} px".format(*view.size), label_of(view)))),
        "images": list(patient.labels),
        "warnings": source.warnings,
    }
    if mask is not None:
        facts["mask"] = {
            "volume_ml": None if mask.volume_ml is None else round(mask.volume_ml, 6),
            "lesions": count_components(mask),
            "voxels": mask.count,
            "slice": view.slice.grid.slice,
        }
    warn_of([each.warnings for each in patient.series])
    if png is not None:
        png.parent.mkdir(parents=True, exist_ok=True)
        png.write_bytes(compress(view.render() if mask is None else outlined(view, mask), "PNG"))
    (emit_json if as_json else _emit_facts)(facts)


def _emit_facts(facts: dict[str, Any]) -> None:
    hidden = ("warnings", "mask") if len(facts["images"]) > 1 else ("warnings", "mask", "images")
    for name in (name for name in facts if name not in hidden):
        emit(f"{name:12}{_shown(facts[name])}")
    if mask := facts.get("mask"):
        volume = "" if mask["volume_ml"] is None else f"{mask['volume_ml']:.4g} ml, "
        lesions = f"{mask['lesions']} lesion{'s' * (mask['lesions'] != 1)}"
        emit(f"{'mask':12}{volume}{mask['voxels']:,} voxels, {lesions}")


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count} {name}" for name, count in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    return "unknown" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
