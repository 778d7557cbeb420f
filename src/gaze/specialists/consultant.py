"""Load the specialist that a user names, and check and keep its opinions."""

import inspect
import math
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from importlib.metadata import entry_points
from typing import Any, TypeAlias

import numpy as np
from cachetools import LRUCache

from gaze.core.errors import GazeError, InputError
from gaze.core.findings import Finding, Location
from gaze.core.geometry import Place, area, clip
from gaze.core.mask import Mask, Voxels
from gaze.core.util.data_files import read_data
from gaze.core.util.importing import import_named
from gaze.core.util.values import dumps
from gaze.scans.body_parts import looks_like_a_chest_film
from gaze.scans.series import Series
from gaze.specialists.protocol import CHEST_FILM, Opinion, Slices, Specialist, displayed

ENTRY_POINTS = "gaze.specialists"
_SHIPPED = {
    "chest-classifier": "chest:ChestClassifier",
    "chest-anatomy": "chest:ChestAnatomy",
    "totalsegmentator": "organs:TotalSegmentator",
    "monai": "monai_bundle:MonaiBundle",
    "onnx": "onnx_file:OnnxFile",
}
_MOST_FINDINGS = 100
_CACHE_BYTES = 2**27
_KINDS = read_data(__file__, "suitability.toml")


class Consultant:
    """This is a specialist that is ready for use. Episodes, and the runs of a grid, share it."""

    def __init__(self, specialist: object, reference: str | None = None) -> None:
        if isinstance(specialist, type) or not isinstance(specialist, Specialist):
            needs = "an object with a `name`, a `revision` and `run`"
            raise InputError(f"A specialist is {needs}, not {reference or specialist!r}.")
        self._specialist, self._reference = specialist, reference
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", str(specialist.name))[:64]
        self.revision = str(specialist.revision)
        told = getattr(specialist, "description", None) or type(specialist).__doc__
        self.description = " ".join((told or f"Ask the specialist {self.name}.").split())
        self._opinions = LRUCache[bytes, Opinion](_CACHE_BYTES, lambda each: len(dumps(each)))
        self._turn = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker is sent only the name, if there is one, and loads the weights for itself."""
        return load_specialist, (self._reference or self._specialist,)

    def consult(self, series: Series) -> Opinion:
        """Return the opinion with every lesion among its `findings`, and its anatomy as masks."""
        # The stored slices of a tilted or uneven series are the only ones that are not resampled.
        plane = next(iter(series.planes), None) if series.is_irregular else None
        stack = Slices(series, series.slice(plane).grid.place, whole=True)
        facts = series.modality, series.masked, stack.spacing, stack.grid.affine.tolist()
        key = dumps([series.digest, stack.window, facts])
        with self._turn:
            if (opinion := self._opinions.get(key)) is None:
                reason = _objection(stack, getattr(self._specialist, "reads", None))
                made = Opinion(declined=reason) if reason else self._specialist.run(stack)
                opinion = self._opinions[key] = _checked(made, stack)
        return opinion


SpecialistLike: TypeAlias = Specialist | Consultant | str


def load_specialist(given: SpecialistLike) -> Consultant:
    """Return a specialist that is ready, so that any fault shows before an episode begins."""
    if not isinstance(given, str):
        return given if isinstance(given, Consultant) else Consultant(given)
    try:
        with redirect_stdout(sys.stderr):  # Libraries print as they download their weights.
            return Consultant(_named(given), given)
    except GazeError:
        raise
    except Exception as error:  # A user's code or a library may raise anything.
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"The specialist {given} cannot load. {cause}") from error


def _named(reference: str) -> object:
    name, _, option = reference.partition(":")
    options, installed = [option] if option else [], entry_points(group=ENTRY_POINTS)
    if name in _SHIPPED:
        found = import_named(f"gaze.specialists.shipped.{_SHIPPED[name]}")[0]
    elif name in installed.names:
        found = installed[name].load()
    elif option:
        found, options = import_named(reference)[0], []
    else:
        names = ", ".join([*_SHIPPED, *sorted(installed.names)])
        raise InputError(f"There is no specialist {name!r}. Choose {names} or FILE.py:CLASS.")
    is_maker = inspect.isclass(found) or inspect.isroutine(found)
    return found(*options) if is_maker and callable(found) else found


def _checked(opinion: object, stack: Slices) -> Opinion:
    if not isinstance(opinion, Opinion):
        raise InputError(f"The specialist returned {type(opinion).__name__}, not a gaze.Opinion.")
    if opinion.declined:
        return Opinion(declined=str(opinion.declined))
    findings = [_placed(each, stack) for each in opinion.findings or ()]
    for label, given in opinion.lesions.items():
        parts = _parts(_mask(label, given, stack))
        findings += [Finding(Location(mask=part), str(label)) for part in parts]
    findings.sort(key=lambda each: (-(each.score or 0), -(each.mask.count if each.mask else 0)))
    measurements = {str(name): float(value) for name, value in opinion.measurements.items()}
    if not all(map(math.isfinite, measurements.values())):
        raise InputError(f"The specialist's measurements are not all finite: {measurements}.")
    if findings[_MOST_FINDINGS:]:
        measurements["further_findings_left_out"] = len(findings) - _MOST_FINDINGS
    anatomy = {str(name): _mask(name, given, stack) for name, given in opinion.anatomy.items()}
    looked = opinion.lesions or opinion.findings is not None
    return Opinion(
        scores={str(name): _score(name, value) for name, value in opinion.scores.items()},
        findings=findings[:_MOST_FINDINGS] if looked else None,
        anatomy={name: mask for name, mask in anatomy.items() if mask.count},
        measurements=measurements,
    )


def _score(name: str | None, value: float) -> float:
    if not 0 <= (score := float(value)) <= 1:
        raise InputError(f"The specialist scored {name} as {score:g}, but a score is from 0 to 1.")
    return round(score, 6)


def _mask(name: str, given: Voxels | Mask, stack: Slices) -> Mask:
    if isinstance(given, Mask):
        return given
    voxels = np.asarray(given)
    voxels = voxels[None] if voxels.ndim == 2 else voxels
    if voxels.shape != stack.shape or voxels.dtype != np.bool_:
        raise InputError(
            f"The specialist's mask of {name} is {voxels.dtype} of shape {voxels.shape}, "
            f"not bool of shape {stack.shape}."
        )
    return Mask.of(voxels, stack.grid)


def _parts(mask: Mask) -> Iterator[Mask]:
    from scipy import ndimage  # It would slow every start.

    numbers = ndimage.label(mask.voxels, np.ones((3, 3, 3)))[0]
    for number, block in enumerate(ndimage.find_objects(numbers) if mask.count else (), 1):
        yield Mask.of(numbers[block] == number, mask.grid, [span.start for span in block])


def _placed(finding: Finding, stack: Slices) -> Finding:
    """Return a boxed finding with its plane and slices, or refuse one that is off the stack."""
    at, (count, rows, columns) = finding.location, stack.shape
    middle = sum(at.slices) // 2 if at.slices else 0 if count == 1 else -1
    index = int(middle if at.slice is None else at.slice)
    first, last = map(int, at.slices or (index, index))
    box = clip(list(map(float, (0, 0, 0, 0) if at.box is None else at.box)), (columns, rows))
    if not (area(box) and 0 <= first <= index <= last < count):
        raise InputError(
            f"The specialist's {finding.label or 'finding'} needs a box within {columns}x{rows} "
            f"px and, in a volume, a slice from 0 to {count - 1}."
        )
    place = stack.place._replace(slice=index) if stack.series.is_stack else Place()
    location = Location(box, *place, (first, last) if count > 1 else None)
    score = None if finding.score is None else _score(finding.label, finding.score)
    return replace(finding, location=location, score=score)


def _objection(stack: Slices, reads: str | None) -> str | None:
    """Return why the stack is not what a specialist `reads`, or `None` if it may be.

    A network gives numbers for any picture. The header decides where there is one, and otherwise
    the pixels can show that an image is no CT, or no chest film.
    """
    if reads is None:
        return None
    modality = stack.series.modality
    codes = _KINDS["modalities"].get(reads.lower(), [reads.upper()])
    if modality not in (None, *_KINDS["unspecific"], *codes):
        return f"it reads {reads} only, and this image's modality is {modality}"
    if "DX" in codes and stack.series.is_stack:
        return f"it reads {reads} only, and this image has several slices"
    if reads.lower() == CHEST_FILM and not looks_like_a_chest_film(displayed(stack)[0]):
        return "this does not look like an upright frontal chest film, which is all that it reads"
    may_be_ct = "CT" in codes or ("MR" in codes and stack.series.is_stack)
    if modality not in codes and may_be_ct and stack.is_ct != ("CT" in codes):
        return f"it reads {reads} only, and these values are{' not' * (not stack.is_ct)} a CT's"
    return None
