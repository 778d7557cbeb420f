"""An episode opens with these pictures, and with notes on how its images are related."""

from collections.abc import Sequence
from dataclasses import replace

from gaze.core.geometry import PixelRect, Place
from gaze.core.types import Picture
from gaze.core.util.grouping import grouped
from gaze.scans.patient import Patient
from gaze.scans.window import Window
from gaze.viewer.encoding import label_of, noting, picture_of
from gaze.viewer.inputs import ImageInput
from gaze.viewer.montages import MontageMaker
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual.tiles import side_by_side
from gaze.viewer.view import View

_MASKED = "printed text was masked with plain boxes, which are not anatomy"
_UNORDERED = (
    "The images are of {count} studies, and nothing says which came first. Do not assume an order."
)


def opening_pictures(
    viewer: Viewer, images: Sequence[ImageInput], room: int | None = None
) -> list[Picture]:
    """Return each image as the model first meets it: a stack as an overview, and any other whole.

    The further windows that a CT needs come last, as far as there is `room` for pictures. All are
    drawn once for the viewers that share their scans.
    """
    if not images:
        return []
    shared, focus = viewer.scans, viewer.focus
    pictures = (
        shared.once("opening", lambda: _draw(viewer, images)) if shared else _draw(viewer, images)
    )
    flat = (number for number, series in enumerate(focus.patient.series) if series.count() == 1)
    viewer.openings = {focus.latest(number).spec: pictures[number] for number in flat}
    further = _further_windows(viewer)
    needed = len(pictures) - len(further)
    further = further[: room and max(0, room - needed)]
    for number, (view, _) in enumerate(further, needed):
        viewer.windows |= {view.grid.image: view.slice.window, number: view.window}
    return pictures[: needed + len(further)]


def with_starting_slice(viewer: Viewer, pictures: list[Picture]) -> list[Picture]:
    """Tell a model that has viewer tools where they start, which an overview does not show."""
    if not pictures or viewer.focus.series.count() == 1:
        return pictures
    at, start = viewer.focus.image, viewer.focus.view.grid.slice
    noted = noting(pictures[at], f"tools start on slice {start} of this image")
    return [*pictures[:at], noted, *pictures[at + 1 :]]


def _draw(viewer: Viewer, images: Sequence[ImageInput]) -> list[Picture]:
    patient = viewer.focus.patient
    views = [viewer.focus.fresh(Place(number)) for number in range(len(images))]
    grids = [(replace(v.grid, image=0, frame=None), patient[v.grid.image].count()) for v in views]
    stacks, pictures = dict[int, MontageMaker](), []
    for (_, count), numbers in grouped(range(len(views)), grids.__getitem__).items():
        alike, found = [views[n] for n in numbers], dict[int, PixelRect | None]()
        stacks |= {n: MontageMaker(patient, views[n], alike, found) for n in numbers if count > 1}
    for number, (view, image) in enumerate(zip(views, images, strict=True)):
        if number in stacks:
            pictures.append(stacks[number].overview(*stacks[number].bulk()))
        elif image.encoded and not viewer.display.square:  # Loading rendered this very view.
            pictures.append(Picture(image.encoded, view.size, label_of(view), view.panels))
        else:
            pictures.append(picture_of(view))
        if patient[number].masked:
            pictures[-1] = noting(pictures[-1], _MASKED)
    pictures += _prior_beside_current(viewer, views)
    for view, name in _further_windows(viewer):
        number = view.grid.image
        span, maker = patient[number].ct_windows[name], MontageMaker(patient, view)
        again = maker.overview(*span) if number in stacks else picture_of(view)
        pictures.append(noting(again, f"the image of view {number} again, in the window {name}"))
    return pictures


def _further_windows(viewer: Viewer) -> list[tuple[View, str]]:
    """Return a view in each preset that a CT needs, unless its opening window serves for that."""
    found = []
    for number, series in enumerate(viewer.focus.patient.series):
        for name in series.ct_windows:
            view, window = viewer.focus.fresh(Place(number)), Window.of_preset(name)
            found += [] if view.window.serves_as(window) else [(view.changed(window=window), name)]
    return found


def _prior_beside_current(viewer: Viewer, views: Sequence[View]) -> list[Picture]:
    """Show the first flat picture of the last two visits side by side, the prior on the left."""
    patient = viewer.focus.patient
    flat = ([n for n in each.series if not patient[n].is_stack] for each in patient.visits[-2:])
    pair = [views[numbers[0]] for numbers in flat if numbers]
    if len(pair) < 2 or not patient.visits[-1].role:
        return []
    return [side_by_side(viewer.focus, pair, View.render)]


def visit_notes(patient: Patient) -> str:
    """Return what a model is told before its task. With one visit and one space it is nothing."""
    notes = []
    if patient.visits[1:] and patient.visits[-1].role:
        *priors, current = patient.visits
        notes.append(f"The current visit, which you are to read, is {_listed(current.series)}.")
        notes += (
            f"For comparison: {_listed(visit.series)} ({patient.when(visit.series[0])})."
            for visit in reversed(priors)
        )
    elif patient.visits[1:]:
        notes.append(_UNORDERED.format(count=len(patient.visits)))
    for made in dict.fromkeys(zip(patient.spaces, patient.registrations, strict=True)):
        if (registration := made[1]) is not None:
            own = _listed([n for n, space in enumerate(patient.spaces) if space == made[0]])
            notes.append(
                f"GAZE has registered {own} to image {registration.reference}, but each keeps its "
                "own slice numbers."
                if registration.matrix
                else f"GAZE could not register {own} to image {registration.reference}: they may "
                "show different parts of the body, and cannot be linked or subtracted."
            )
    return " ".join(notes)


def _listed(numbers: Sequence[int]) -> str:
    return f"image{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
