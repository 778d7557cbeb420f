"""What the name of a file says about it.

A model is told only names from the list here, so no word of a file's name can give the truth away.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

_VOLUME = re.compile(r"\.(nii(\.gz)?|nrrd|nhdr|mha|mhd|hdr)$", re.IGNORECASE)
_PICTURE = re.compile(r"\.(png|jpe?g|tiff?|bmp|webp|dcm)$", re.IGNORECASE)

_SPELLINGS = {
    "FLAIR": "flair t2f t2flair",
    "T1": "t1 t1w t1n t1pre mprage",
    "T1ce": "t1ce t1c t1gd t1wce t1post t1wks cet1",
    "T2": "t2 t2w hrt2",
    "T2*": "t2star t2starw",
    "PD": "pd pdw dp",
    "DWI": "dwi trace",
    "CT": "ct ncct",
    "PET": "pet suv",
    "MR": "mr mri",
    "MRA": "mra angio tof",
    "Tmax": "tmax",
    **{name: name.lower() for name in ("ADC", "SWI", "STIR", "DIR", "PSIR", "UNIT1", "FLASH")},
    **{name: name.lower() for name in ("CTA", "CTP", "CBF", "CBV", "MTT", "ASL", "DCE", "FA")},
}
SEQUENCES = {word: name for name, spellings in _SPELLINGS.items() for word in spellings.split()}

MASK_WORDS = frozenset(
    {"mask", "masks", "msk", "seg", "segs", "segm", "dseg", "segmentation", "segmentations"}
    | {"label", "labels", "labelmap", "lbl", "gt", "gts", "truth", "groundtruth", "gold"}
    | {"annotation", "annotations", "anno", "lesionmask", "tumormask", "tumourmask"}
)
LESION_WORDS = frozenset({"lesion", "lesions", "tumor", "tumour", "gtv", "roi", "consensus"})
DERIVED_WORDS = frozenset(
    {"pred", "preds", "prediction", "predictions", "predicted", "prob", "probseg", "brainmask"}
    | {"preview", "previews", "overlay", "overlays", "snp", "snapshot", "thumb", "thumbnail"}
    | {"thumbnails", "superpixels"}
)
"""Of files that are neither a scan nor its truth."""


def is_volume(path: Path) -> bool:
    return _VOLUME.search(path.name) is not None


def is_picture(path: Path) -> bool:
    return _PICTURE.search(path.name) is not None


def is_scan(path: Path) -> bool:
    return is_volume(path) or is_picture(path)


def stem(path: Path) -> str:
    return (_VOLUME if is_volume(path) else _PICTURE).sub("", path.name)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def sequence_in(text: str) -> str | None:
    """The sequence or modality that a name speaks of."""
    said = words(text)
    named = [SEQUENCES[word] for word in said if word in SEQUENCES]
    named = [name for name in named if name != "MR"] or named
    if named[:2] in (["T2", "FLAIR"], ["DWI", "ADC"]):
        return named[1]
    if named[:1] == ["T1"] and {"ce", "gd", "gad", "post", "contrast"} & set(said):
        return "T1ce"
    return named[0] if named else None


def labels_for(names: Sequence[str | None]) -> list[str]:
    """A different label for each image, or none if nothing is known of any."""
    if not any(names):
        return []
    known = [name or "image" for name in names]
    counts = Counter(known)
    return [
        name if counts[name] == 1 else f"{name} {known[: index + 1].count(name)}"
        for index, name in enumerate(known)
    ]
