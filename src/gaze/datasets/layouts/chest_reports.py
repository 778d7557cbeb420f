"""These layouts find the studies of Open-i's and MIMIC-CXR's chest films, with their reports."""

import csv
import gzip
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from defusedxml import ElementTree

from gaze.core.errors import InputError
from gaze.core.report import Report, report_in
from gaze.core.util.grouping import grouped
from gaze.datasets.layouts.listing import Listing

_MOST_REPORT_BYTES = 2**20
_DAMAGED = (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError, csv.Error)
_OPENI_IMAGE = re.compile(r"(?:CXR)?(\d+)_(?:\d+_)?IM-[\d-]+(?:\.dcm|\.png|\.jpg)+$")
_OPENI_REPORT = re.compile(r"(?:^|/)(\d+)\.xml$")
_MIMIC_IMAGE = re.compile(r"/(p\d{8})/(s\d{8})/[^/]+\.(?:dcm|jpg|png)$")
_MIMIC_REPORT = re.compile(r"(?:^|/)p\d{8}/(s\d{8})\.txt$")
_VIEWS = {"PA": "PA", "AP": "AP", "LATERAL": "lateral", "LL": "lateral"}
"""The model is told these names of MIMIC-CXR's views, and is shown them in this order."""


def find_openi(top: Path, files: Sequence[Path]) -> Listing:
    listing = Listing()
    named = ((_OPENI_IMAGE.match(path.name), path) for path in files)
    studies = grouped([(found[1], path) for found, path in named if found], lambda each: each[0])
    if not studies and not any(re.search("NLMCXR|ecgen-radiology", str(path)) for path in files):
        return listing
    for number, xml in _reports(files, _OPENI_REPORT, "NLMCXR_reports", listing).items():
        try:
            root = ElementTree.fromstring(xml)
        except (ElementTree.ParseError, ValueError):
            listing.left_out["with a report that is not valid XML"].append(f"CXR{number}")
            continue
        sections = {e.get("Label", "").capitalize(): e.text for e in root.iter("AbstractText")}
        # The images that a report lists count before its file's name.
        listed = (_OPENI_IMAGE.match(f"{each.get('id')}.png") for each in root.iter("parentImage"))
        study = next((found[1] for found in listed if found), number)
        images = _one_of_each([path for _, path in studies.pop(study, ())])
        text = report_in({"report": sections}) or ""
        _add(listing, f"CXR{study}", images, text, history=sections.get("Indication"))
    for number in studies if listing.taken else ():
        listing.left_out["with no report (they are in NLMCXR_reports.tgz)"].append(f"CXR{number}")
    return listing


def find_mimic(top: Path, files: Sequence[Path]) -> Listing:
    listing = Listing()
    named = ((_MIMIC_IMAGE.search(path.as_posix()), path) for path in files)
    studies = grouped([(f[1], f[2], path) for f, path in named if f], lambda each: each[:2])
    reports = _reports(files, _MIMIC_REPORT, "mimic-cxr-reports", listing)
    if not studies and not reports:
        return listing
    # Or other layouts would open each of 377,000 images.
    listing.taken.update(path for members in studies.values() for *_, path in members)
    views, times = dict[str, str](), dict[str, dict[str, tuple[float, ...]]]()
    for row in _mimic_table(files, "metadata"):
        views[row["dicom_id"]] = row.get("ViewPosition", "")
        with suppress(KeyError, TypeError, ValueError):  # A study with no date has no prior.
            when = float(row["StudyDate"]), float(row["StudyTime"])
            times.setdefault(f"p{row['subject_id']}", {})[f"s{row['study_id']}"] = when
    splits = {f"s{row['study_id']}": row.get("split") for row in _mimic_table(files, "split")}
    order = {view: at for at, view in enumerate(_VIEWS)}
    for (patient, study), members in studies.items():
        if study not in reports:
            listing.left_out["with no report (they are in mimic-cxr-reports.zip)"].append(study)
            continue
        images = _one_of_each([path for *_, path in members])
        images.sort(key=lambda path: order.get(views.get(path.stem, ""), len(order)))
        labels = [_VIEWS.get(views.get(path.stem, ""), "view") for path in images if views]
        # The numbers of studies are random, so only their dates say which came before.
        dated = times.get(patient, {})
        earlier = [each for each in dated if study in dated and dated[each] < dated[study]]
        prior = reports.get(max(earlier, key=dated.__getitem__, default=""), b"")
        columns = {"group": patient, "split": splits.get(study)}
        columns["prior_report"] = Report.read(prior.decode(errors="replace")).body or None
        _add(listing, study, images, reports[study].decode(errors="replace"), labels, **columns)
    for study in sorted(reports.keys() - {study for _, study in studies}):
        listing.left_out["with no image"].append(study)
    if not times:
        listing.notes.append("No case has a prior report: MIMIC-CXR-JPG's metadata is not here.")
    if splits:
        listing.notes.append("The column `split` has the official splits, for --split test.")
    return listing


def _add(
    listing: Listing,
    name: str,
    images: Sequence[Path],
    text: str,
    labels: Sequence[str] = (),
    **columns: object,
) -> None:
    if not (report := Report.read(text)).body:
        listing.left_out["with neither findings nor an impression"].append(name)
    elif not images:
        listing.left_out["with no image (an archive of images must be unpacked)"].append(name)
    else:
        columns |= {"history": columns.get("history") or report.indication or None, "report": text}
        listing.add(name, images, labels, None, **columns)


def _one_of_each(images: Sequence[Path]) -> list[Path]:
    """Return one file for each view. DICOM is preferred to a copy, as it has the true pixels."""
    copies = grouped(images, lambda path: path.name.rpartition("_IM-")[2].partition(".")[0])
    return [min(copies[view], key=lambda path: path.suffix != ".dcm") for view in sorted(copies)]


def _reports(
    files: Sequence[Path], named: re.Pattern[str], archive: str, listing: Listing
) -> dict[str, bytes]:
    """Return each study's report, from its own file or from the archive that they come in."""
    reports = {}
    for path in files:
        if path.name.startswith(archive) or named.search(path.as_posix()):
            listing.taken.add(path)
            try:
                for name, file in _members(path, named):
                    if len(data := file.read(_MOST_REPORT_BYTES + 1)) > _MOST_REPORT_BYTES:
                        raise InputError(f"{path}: a report is over {_MOST_REPORT_BYTES:,} bytes.")
                    reports[named.findall(name)[0]] = data
            except _DAMAGED as error:
                raise InputError(f"Cannot read {path}: {error}. Download it again.") from None
    return reports


def _members(path: Path, named: re.Pattern[str]) -> Iterator[tuple[str, IO[bytes]]]:
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for name in filter(named.search, zipped.namelist()):
                with zipped.open(name) as file:
                    yield name, file
    elif path.suffix in (".tgz", ".gz", ".tar"):
        with tarfile.open(path) as tar:
            for member in (each for each in tar if each.isfile() and named.search(each.name)):
                if held := tar.extractfile(member):
                    yield member.name, held
    elif named.search(path.as_posix()):
        with path.open("rb") as file:
            yield path.as_posix(), file


def _mimic_table(files: Sequence[Path], name: str) -> Iterator[dict[str, str]]:
    named = re.compile(rf"mimic-cxr-[\d.]+-{name}\.csv(\.gz)?")
    if path := next((each for each in files if named.fullmatch(each.name)), None):
        try:
            opener = gzip.open if path.suffix == ".gz" else open
            with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
                rows = csv.DictReader(file)
                if not {"dicom_id", "subject_id", "study_id"} <= {*(rows.fieldnames or ())}:
                    raise csv.Error("it lacks dicom_id, subject_id or study_id")
                yield from rows
        except (*_DAMAGED, UnicodeError) as error:
            raise InputError(f"Cannot read {path}: {error}. Download it again.") from None
