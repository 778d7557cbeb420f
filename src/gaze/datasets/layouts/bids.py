"""In BIDS, a mask's images are those of its subject and session that lie in its space."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gaze.core.util.grouping import grouped
from gaze.datasets.layouts import names
from gaze.datasets.layouts.listing import Listing, files_in, natural
from gaze.scans.masks.label_names import Label

_RAW = ("rawdata", "raw_data", "raw")
_NOT_ANATOMY = ("func", "fmap", "sourcedata")
_HEALTHY = frozenset[str](names.FILE_WORDS["bids"]["healthy"])
_RULES_OUT = (_HEALTHY | names.DERIVED_WORDS) - {"brain", "head"}
_TEMPLATE = re.compile("|".join(names.FILE_WORDS["bids"]["templates"]), re.IGNORECASE)
_WHAT = re.compile(rf"_label-[^_]+|({'|'.join(names.LESION_WORDS)})-?\d+", re.IGNORECASE)


@dataclass(frozen=True)
class _BidsFile:
    path: Path
    entities: dict[str, str]
    suffix: str
    said: frozenset[str]
    """These are the words of its name and its pipeline's, without subject, session and space."""
    derived: bool

    @property
    def space(self) -> str | None:
        return None if (space := self.entities.get("space")) in ("orig", "native") else space

    @property
    def is_mask(self) -> bool:
        words = {*names.words(self.suffix)}
        return "label" in self.entities or bool(words & (names.MASK_WORDS | names.LESION_WORDS))

    @property
    def is_of_a_lesion(self) -> bool:
        names_one = any(lesion in word for word in self.said for lesion in names.LESION_WORDS)
        label = self.entities.get("label", "")
        return names_one or label == "L" or Label(label).kind == "lesion"

    @property
    def is_healthy(self) -> bool:
        told = (Label(self.entities.get(key, "")) for key in ("label", "desc"))
        return bool(self.said & _HEALTHY) or any(each.kind == "other" for each in told)

    @property
    def sequence(self) -> str | None:
        if self.is_mask or self.said & names.DERIVED_WORDS:
            return None
        return names.sequence_in(self.suffix + (" ce" if "ce" in self.entities else ""))


def find(top: Path, files: Sequence[Path]) -> Listing:
    listing = Listing()
    for root, within in grouped(filter(_is_bids, files), _root_of).items():
        paths = within if root.is_relative_to(top) else _whole_subjects(root, within)
        usable = [path for path in paths if not {*path.relative_to(root).parts} & {*_NOT_ANATOMY}]
        subjects = grouped((_parse(path, root) for path in usable), lambda f: f.entities["sub"])
        wanted = set(within)
        for subject in sorted(subjects, key=natural):
            _add_subject(subjects[subject], wanted, listing)
        if listing.rows:
            listing.taken.update(path for path in files if path.is_relative_to(root))
    return listing


def _whole_subjects(root: Path, some: list[Path]) -> list[Path]:
    """Return all files of these subjects, as the folder given may hold only scans or only masks."""
    subjects = {path.name.partition("_")[0] for path in some}
    holders = [root, *(root / name for name in _RAW), root / "derivatives"]
    holders += (each for each in root.glob("derivatives/*") if not each.name.startswith("sub-"))
    folders = (holder / subject for subject in sorted(subjects) for holder in holders)
    found = (path for folder in folders if folder.is_dir() for path in files_in(folder))
    return list(dict.fromkeys([*filter(_is_bids, found), *some]))


def _add_subject(members: list[_BidsFile], wanted: set[Path], listing: Listing) -> None:
    sessions = grouped(members, lambda file: file.entities.get("ses"))
    subject = f"sub-{members[0].entities['sub']}"
    several = len(sessions.keys() - {None}) > 1
    for session, own in sessions.items() if several else [(None, members)]:
        if wanted.isdisjoint(file.path for file in own):
            continue
        name = f"{subject}_ses-{session}" if session else subject
        masks = [file for file in own if file.is_mask and not file.said & names.DERIVED_WORDS]
        lesions = [file for file in masks if file.is_of_a_lesion]
        masks = lesions or [file for file in masks if not file.is_healthy]
        usable = [(mask, images) for mask in masks if (images := _images_for(mask, own))]
        if not usable:
            reason = "with no scan in the mask's space" if masks else "with no lesion mask"
            listing.left_out[reason].append(name)
            continue
        mask, images = min(usable, key=lambda each: _rank(each[0]))
        parts = [each for each, shown in usable if shown == images and _are_parts(each, mask)]
        for other in (each for each in masks if each not in parts):
            listing.left_out["as their case has another mask"].append(other.path.name)
        labels = names.labels_for([file.sequence for file in images])
        group = subject if several else None
        paths, drawn = [file.path for file in images], [file.path for file in parts]
        listing.add(name, paths, labels, drawn, group=group, challenge="isles")


def _are_parts(one: _BidsFile, other: _BidsFile) -> bool:
    """Say whether two masks differ only in what they outline, and not in who drew them or when."""
    first, second = (_WHAT.sub("", file.path.name) for file in (one, other))
    return first == second and one.path.parent == other.path.parent


def _rank(mask: _BidsFile) -> tuple[bool, bool]:
    return mask.space is not None, "consensus" not in mask.said


def _images_for(mask: _BidsFile, files: list[_BidsFile]) -> list[_BidsFile]:
    scans = [file for file in files if file.sequence]
    alike = [file for file in scans if file.space == mask.space]
    if not alike and not _TEMPLATE.search(mask.space or ""):
        # Any other space, such as space-T1w, is that of the patient's own scans.
        alike = [file for file in scans if file.space is None]
    raw = [file for file in alike if not file.derived]
    return raw or [file for file in alike if file.path.parent == mask.path.parent] or alike


def _is_bids(path: Path) -> bool:
    return bool(re.match(r"sub-[^_]+_", path.name)) and names.is_volume(path)


def _root_of(path: Path) -> Path:
    """Return the folder that holds both the scans and `derivatives`."""
    subject = next((each for each in path.parents[:3] if each.name.startswith("sub-")), path)
    derivatives = next((e for e in subject.parents[:3] if e.name == "derivatives"), None)
    if derivatives:
        return derivatives.parent
    holder = subject.parent
    holds_only_scans = holder.name in _RAW and not (holder / "derivatives").exists()
    return holder.parent if holds_only_scans else holder


def _parse(path: Path, root: Path) -> _BidsFile:
    *pairs, last = names.stem(path).split("_")
    entities = {key: value for key, _, value in (pair.partition("-") for pair in pairs) if value}
    suffix = " ".join([*(pair for pair in pairs if "-" not in pair), last])
    folders = path.relative_to(root).parts[:-1]
    told = [value for key, value in entities.items() if key not in ("sub", "ses", "space")]
    pipeline = [name for name in folders if not name.startswith(("sub-", "ses-"))]
    # A pipeline called "lesions" may hold a brain mask too, so its name can only rule a file out.
    against = _RULES_OUT.intersection(names.words(" ".join(pipeline)))
    said = frozenset(names.words(" ".join([suffix, *told]))) | against
    return _BidsFile(path, entities, suffix, said, "derivatives" in folders)
