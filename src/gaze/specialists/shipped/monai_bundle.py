"""This runs a MONAI bundle that segments or classifies one series, with its own transforms."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gaze.core.errors import InputError, import_extra
from gaze.core.util.files import read_json_object
from gaze.specialists.protocol import Opinion, Slices
from gaze.specialists.shipped.common import (
    as_nifti,
    digest_of,
    from_nifti,
    masks_in,
    sorted_by_name,
)


class MonaiBundle:
    def __init__(self, folder: str = "") -> None:
        self._monai, self._torch = (import_extra(each, "monai") for each in ("monai", "torch"))
        root = Path(folder).expanduser().resolve()
        weights, metadata = root / "models/model.pt", root / "configs/metadata.json"
        config = min(root.glob("configs/inference.[jy]*"), default=None)
        if not (config and weights.is_file() and metadata.is_file()):
            raise InputError(
                f"{root} is no MONAI bundle. Give monai:FOLDER, where the folder holds "
                "configs/inference.json or .yaml, configs/metadata.json and models/model.pt."
            )
        about = read_json_object(metadata)
        form = about["network_data_format"]
        takes, gives = (next(iter(form[side].values())) for side in ("inputs", "outputs"))
        if len(form["inputs"]) > 1 or takes.get("num_channels", 1) != 1:
            raise InputError(f"The bundle {root.name} takes several channels, and is given one.")
        self.name, self.revision = root.name, digest_of(config, metadata, weights)
        self.description = about.get("description")
        self.reads = None if takes.get("modality", "n/a").lower() == "n/a" else takes["modality"]
        self._dimensions = len(takes["spatial_shape"])
        self._names = {int(number): name for number, name in gives["channel_def"].items()}

        sys.path.append(str(root))  # A bundle may name classes in its own `scripts`.
        parser = self._monai.bundle.ConfigParser()
        parser.read_config(str(config))
        parser["bundle_root"] = str(root)
        parts = map(parser.get_parsed_content, ("network", "inferer", "preprocessing", "device"))
        self._network, self._inferer, self._before, self._device = parts
        after = parser.get_parsed_content("postprocessing").transforms
        self._after = [step for step in after if "Save" not in type(step).__name__]
        state = self._torch.load(weights, map_location="cpu", weights_only=True)
        self._network.load_state_dict(state.get("model", state))
        self._network.eval()

    def run(self, stack: Slices) -> Opinion:
        if self._dimensions == 3 and not (stack.grid.in_patient and stack.shape[0] > 1):
            return Opinion(declined="it needs a volume whose file says how it lies in the patient")
        if self._dimensions == 2 and stack.series.is_stack:
            return Opinion(declined="it reads a single picture, and this image has several slices")
        with TemporaryDirectory() as folder, self._torch.no_grad():
            (scan := as_nifti(stack)).to_filename(path := Path(folder, "scan.nii"))
            data = self._before({"image": str(path)})
            batch = self._monai.data.list_data_collate([data])["image"].to(self._device)
            data["pred"] = self._monai.data.decollate_batch(self._inferer(batch, self._network))[0]
            for step in self._after:
                data = step(data)
        if (made := data["pred"]).ndim == 1:
            return Opinion(scores=dict(zip(self._names.values(), made.tolist(), strict=True)))
        return sorted_by_name(self._masks(made, scan, stack))

    def _masks(self, made: Any, scan: Any, stack: Slices) -> dict[str, Any]:
        # Not every bundle undoes its own resampling.
        onto_scan = self._monai.transforms.SpatialResample(mode="nearest", padding_mode="zeros")
        channels = onto_scan(made, self._torch.tensor(scan.affine), scan.shape).cpu().numpy()
        if (channels != np.rint(channels)).any():
            raise InputError(
                "The bundle's postprocessing must end in labels, as AsDiscreted gives."
            )
        names = {n: name for n, name in self._names.items() if name.lower() != "background"}
        if len(channels) == 1 and 0 not in names:
            return masks_in(from_nifti(channels[0].astype(np.uint16), stack), names, stack)
        if len(channels) != len(self._names):
            raise InputError("The bundle's channel_def does not name the labels that it gives.")
        return {name: from_nifti(channels[n] > 0, stack) for n, name in names.items()}
