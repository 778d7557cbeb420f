"""These are TorchXRayVision's classifier and its segmenter of anatomy, for frontal chest films."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from gaze.core.errors import import_extra
from gaze.core.mask import Voxels
from gaze.scans.pixels import resized
from gaze.scans.window import Pixels
from gaze.specialists.protocol import CHEST_FILM, Opinion, Slices, displayed
from gaze.specialists.shipped.common import digest_of

_PLAINER = {
    "effusion": "pleural effusion",
    "infiltration": "infiltrate",
    "facies diaphragmatica": "diaphragm",
    "weasand": "trachea",
}


class _Network:
    reads = CHEST_FILM

    def __init__(self, network: Any) -> None:
        self._torch = import_extra("torch", "chest")
        self._device = "cuda" if self._torch.cuda.is_available() else "cpu"
        self._network = network.eval().to(self._device)
        self.revision = digest_of(Path(network.weights_filename_local))

    def _outputs(self, film: Pixels) -> dict[str, Any]:
        """Return each output by name. Weights that lack a class leave its name empty."""
        with self._torch.inference_mode():
            batch = self._torch.from_numpy(film.astype(np.float32))[None].to(self._device)
            outputs = self._network(batch)[0].cpu().numpy()
        names = (name.lower().replace("_", " ") for name in self._network.targets)
        return {_PLAINER.get(n, n): each for n, each in zip(names, outputs, strict=True) if n}


class ChestClassifier(_Network):
    """Score a frontal chest film for common findings. 0.5 is each one's operating point; the
    scores are not probabilities, and say nothing of where a finding is."""

    name = "chest-classifier"

    def __init__(self, weights: str = "densenet121-res224-all") -> None:
        super().__init__(_library().models.get_model(weights))

    def run(self, stack: Slices) -> Opinion:
        datasets = _library().datasets
        resize = datasets.XRayResizer(self._network.input_resolution)
        return Opinion(scores=self._outputs(resize(datasets.XRayCenterCrop()(_film(stack)))))


class ChestAnatomy(_Network):
    """Outline the lungs, heart and other structures of a frontal chest film, and give the
    cardiothoracic ratio. An AP film magnifies the heart."""

    name = "chest-anatomy"

    def __init__(self) -> None:
        super().__init__(_library().baseline_models.chestx_det.PSPNet())

    def run(self, stack: Slices) -> Opinion:
        # A square crop could cut off the ribs, and so narrow the chest.
        logits = self._outputs(_library().datasets.XRayResizer(512)(_film(stack)))
        masks = {name: resized(each, stack.shape[:0:-1]) > 0 for name, each in logits.items()}
        heart, *lungs = (_columns(masks[name]) for name in ("heart", "left lung", "right lung"))
        if not all(each.size for each in (heart, *lungs)):
            return Opinion(declined="it did not find a heart and two lungs")
        ratio = (np.ptp(heart) + 1) / (np.ptp(np.concatenate(lungs)) + 1)
        return Opinion(anatomy=masks, measurements={"cardiothoracic_ratio": round(ratio, 3)})


def _library() -> Any:
    with warnings.catch_warnings():  # Importing it would silence every warning of the process.
        return import_extra("torchxrayvision", "chest")


def _film(stack: Slices) -> Pixels:
    """Return the film from -1024 for black to 1024 for white, as the networks were trained."""
    return np.asarray((displayed(stack) * 2 - 1) * 1024)


def _columns(mask: Voxels) -> Pixels:
    """Return the columns of a mask's largest part, so that a stray speck widens nothing."""
    parts = ndimage.label(mask)[0]
    largest = np.bincount(parts[mask], minlength=1).argmax()
    return np.flatnonzero((mask & (parts == largest)).any(axis=0))
