"""Episodes that read the same images share the decoded scans."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from gaze.core.config import ImageProcessingConfig
from gaze.core.description import ImageDescription
from gaze.core.types import Display
from gaze.scans.patient import Patient
from gaze.scans.readers.parts import file_states
from gaze.scans.registration import registered
from gaze.viewer import inputs, recorded

T = TypeVar("T")

_KEPT = 2


class SharedScans:
    """These are the images of one task. They stay in the cache for as long as this is held."""

    def __init__(self) -> None:
        self.images: Sequence[inputs.ImageInput] = ()
        self.patient = Patient()
        self.described: Sequence[ImageDescription] = ()
        self.lock = threading.Lock()
        self._made: dict[Hashable, object] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return something that depends only on the images, making it for the first who asks."""
        with self.lock:
            if key not in self._made:
                self._made[key] = make()
            return cast(T, self._made[key])

    def blank(self, display: Display) -> "SharedScans":
        """Return images that have the size and the place of these, but nothing in them."""
        blank = SharedScans()
        blank.images = [inputs.blanked(image, display) for image in self.images]
        blank.patient = inputs.patient_of(blank.images)
        return blank

    @property
    def bytes(self) -> int:
        return sum(i.source.voxels.nbytes + i.width * i.height for i in self.images if i.source)


class ScanCache:
    """Scans in use are always shared. The two used last are kept too, if they fit the budget."""

    def __init__(self, budget: int = 0) -> None:
        self._budget, self._lock = budget, threading.Lock()
        self._in_use: WeakValueDictionary[Hashable, SharedScans] = WeakValueDictionary()
        self._latest: list[SharedScans] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return ScanCache, (self._budget,)

    def load(
        self,
        images: inputs.Images,
        labels: Sequence[str] | None,
        config: ImageProcessingConfig,
        display: Display,
    ) -> SharedScans:
        """Load images as `load_images` does. Callers who want the same ones share one reading."""
        given = inputs.as_inputs(images, config)
        named = None if labels is None else repr(labels)
        key = tuple(map(_identity, given)), named, config, display
        with self._lock:
            scans = self._in_use.setdefault(key, SharedScans())
        with scans.lock:
            if not scans.images:
                loaded = inputs.load_images(given, labels, config, display)
                scans.patient = registered(inputs.patient_of(loaded), config.registration)
                scans.described = recorded.describe_images(loaded, scans.patient)
                scans.images = loaded
        with self._lock:
            self._latest = [scans, *(each for each in self._latest if each is not scans)][:_KEPT]
            while sum(each.bytes for each in self._latest) > self._budget:
                self._latest.pop()
        return scans

    def clear(self) -> None:
        self._latest = []


def _identity(image: inputs.ImageInput) -> Hashable:
    """Return a key that is equal for two inputs only if they are read alike."""
    name = image.path, repr((image.label, image.visit))
    if (source := image.source) is None:
        return name, image.encoded, file_states(image.path)
    facts = [getattr(source, each.name) for each in fields(source) if each.repr][1:]
    rest = repr(facts) if source.position is None else source  # A grid has no exact `repr`.
    return name, source.digest, source.study, source.identity, source.voxels.dtype, rest
