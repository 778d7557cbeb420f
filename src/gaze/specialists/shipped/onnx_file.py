"""This runs an ONNX network that classifies or segments, as a JSON file beside it describes."""

import os
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy import special

from gaze.core.errors import InputError, import_extra
from gaze.core.util.files import read_json_object
from gaze.core.util.typed import parse_as
from gaze.scans.window import Pixels, Window
from gaze.specialists.blocks import grey, scaled_to
from gaze.specialists.protocol import Opinion, Slices, displayed
from gaze.specialists.shipped.common import digest_of, sorted_by_name


class _Card(BaseModel, extra="forbid"):
    """A network's file does not say what its outputs mean, or how its input was scaled."""

    labels: list[str] = Field(min_length=1)
    activation: Literal["sigmoid", "softmax", "none"]
    description: str | None = None
    reads: str | None = None
    window: tuple[float, float] | None = None
    mean: float | list[float] = 0
    std: float | list[float] = 1
    size: list[int] | None = None


class OnnxFile:
    def __init__(self, file: str = "") -> None:
        path = Path(file or "FILE.onnx").expanduser()
        if not (path.is_file() and (card := path.with_suffix(".json")).is_file()):
            raise InputError(
                f"Give onnx:FILE, with a JSON file beside it that has its labels and activation. "
                f"{path} or {path.stem}.json is missing."
            )
        self._card = parse_as(_Card, read_json_object(card), str(card))
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # The library reads this as it is imported.
        runtime = import_extra("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        self._session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self._input, *others = self._session.get_inputs()
        shape = self._input.shape
        if others or len(shape) not in (4, 5) or shape[1] not in (1, 3):
            raise InputError(f"{path} must take one batch of 1 or 3 channels first, not {shape}.")
        self.name = path.stem
        self.description, self.reads = self._card.description, self._card.reads
        self.revision = digest_of(card, *sorted(path.parent.glob(f"{path.name}*")))

    def run(self, stack: Slices) -> Opinion:
        card, is_flat = self._card, len(self._input.shape) == 4
        if not is_flat and (stack.place.plane != "axial" or stack.shape[0] == 1):
            return Opinion(declined="it reads a volume of axial slices only")
        window = card.window and Window(*card.window)
        values = window.apply(grey(stack.read())) / 255 if window else displayed(stack)
        sides = card.size or self._input.shape[2:]
        wanted = zip([None, *sides][-3:], stack.shape, strict=True)
        values = scaled_to(values, [side if isinstance(side, int) else own for side, own in wanted])
        outputs = (
            np.stack(list(map(self._outputs, values)), 1) if is_flat else self._outputs(values)
        )
        if len(outputs) != len(card.labels):
            raise InputError(
                f"The network has {len(outputs)} outputs for {len(card.labels)} labels."
            )
        if outputs.ndim <= 2:  # A volume has the score of its highest slice.
            return Opinion(scores=dict(zip(card.labels, map(np.max, outputs), strict=True)))
        chosen = outputs >= (outputs.max(axis=0) if card.activation == "softmax" else 0.5)
        masks = zip(card.labels, chosen.astype(np.float32), strict=True)
        kept = ((name, mask) for name, mask in masks if name.lower() != "background")
        return sorted_by_name({name: scaled_to(mask, stack.shape) > 0.5 for name, mask in kept})

    def _outputs(self, values: Pixels) -> Pixels:
        card, each_channel = self._card, (-1, *[1] * values.ndim)
        scaled = (values - np.reshape(card.mean, each_channel)) / np.reshape(card.std, each_channel)
        batch = np.broadcast_to(scaled, (1, self._input.shape[1], *values.shape)).astype(np.float32)
        outputs: Pixels = self._session.run(None, {self._input.name: batch})[0][0]
        if card.activation == "softmax":
            return np.asarray(special.softmax(outputs, axis=0))
        return np.asarray(special.expit(outputs)) if card.activation == "sigmoid" else outputs
