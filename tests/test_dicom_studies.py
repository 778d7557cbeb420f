"""Which files of a study are shown, in which volumes, and under which names."""

import json
import shutil

import numpy as np
import pytest
from dicoms import sources_at, write_dicom
from pydicom import uid
from pydicom.dataset import Dataset
from support import DONE, Scripted, run_gaze

import gaze

AXIAL = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1]}
PICTURE = np.arange(48, dtype=np.int16).reshape(6, 8)


def write_slices(folder, slices, **common):
    """Each is a value, a height and its own tags. The files' names are in no order."""
    names = np.random.default_rng(1).permutation(len(slices))
    for name, (value, z, tags) in zip(names, slices, strict=True):
        tags = {**AXIAL, "ImagePositionPatient": [0, 0, z], **common, **tags}
        write_dicom(folder / f"{name}.dcm", np.full((6, 8), value, np.int16), **tags)
    return folder


def values_in(path):
    """For each image, the value of each slice of each frame."""
    return [source.voxels[..., 0, 0].tolist() for source in sources_at(path)]


@pytest.mark.parametrize("zipped", [False, True])
async def test_what_tells_the_answer_is_left_out_and_named(zipped, tmp_path):
    study = write_slices(tmp_path / "study", [(5, z, {}) for z in range(3)], SeriesNumber=9)
    others = [
        {"SOPClassUID": uid.SegmentationStorage, "Modality": "OT"},
        {"Modality": "SEG", "NumberOfFrames": 99999},
        {"SOPClassUID": uid.RTStructureSetStorage},
        {"SOPClassUID": uid.GrayscaleSoftcopyPresentationStateStorage},
        {"SOPClassUID": uid.ComprehensiveSRStorage},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "SeriesDescription": "Dose Report"},
    ]
    for number, tags in enumerate(others):
        write_dicom(study / f"x{number}", PICTURE, SeriesInstanceUID=f"2.{number}", **tags)
    path = shutil.make_archive(study, "zip", study) if zipped else study
    result = await gaze.analyze(path, adapter=(model := Scripted(DONE)))
    (image,) = result.trace.events[0]["images"]
    named = "1 presentation state, 2 reports, 2 segmentations, 1 structure set"
    assert (image["shape"], named in image["warnings"][0]) == ([3, 6, 8], True)
    assert "Left out" not in json.dumps(model.requests, default=str)


def test_a_real_seg_is_left_out_and_the_user_is_told(data):
    done = run_gaze("inspect", data / "studies/dicom_seg/liver", "--json")
    facts = json.loads(done.stdout)
    assert (facts["modality"], len(facts["images"])) == ("CT", 1)
    assert "1 segmentation" in done.stderr
    with pytest.raises(ValueError, match="1 structure set"):
        sources_at(data / "studies/dicom_rtstruct/STS_002/MR_T1/mask")


@pytest.mark.parametrize(
    "said", [{"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, {"SeriesDescription": "3Pl_Loc"}]
)
def test_localisers_come_last(said, tmp_path):
    scout = [(1, z, {"SeriesNumber": 1, "SeriesInstanceUID": "1.1", **said}) for z in range(3)]
    write_slices(tmp_path, scout + [(2, z, {"SeriesNumber": 2}) for z in range(3)])
    assert values_in(tmp_path) == [[[2] * 3], [[1] * 3]]


@pytest.mark.parametrize(
    ("description", "kept"),
    [
        ("T2 12-Mar-1961 12MAR1961 12_03_1961 b1961", "T2"),
        ("GARCIA JOSE ax FLAIR MUELLER LiWei 王伟 Schmidt 00417", "ax FLAIR"),
        ("T1 +C glioblastoma? left MCA stroke", "T1 +C left"),
        ("Dixon knee", "knee"),
        ("AxT2FLAIR 1.25mm b1000", "AxT2FLAIR 1.25mm b1000"),
        ("t2_tse_tra", "t2_tse_tra"),
        ("Abdomen portal venous phase", "Abdomen portal venous phase"),
        ("Jane Doe", None),
    ],
)
def test_only_radiology_words_of_a_description_are_kept(description, kept, tmp_path):
    tags = {"SpecificCharacterSet": "ISO_IR 192", "PatientBirthName": "Díxon"}
    path = write_dicom(tmp_path / "a", PICTURE, SeriesDescription=description, **tags)
    assert gaze.ImageInput(path).load().label == kept
    assert gaze.ImageInput(path, "Jane's glioma").load().label == "Jane's glioma"


@pytest.mark.parametrize("numbers", ["same", "shuffled"])
@pytest.mark.parametrize(
    "tell",
    [
        lambda v, z: {"EchoNumbers": v + 1},
        lambda v, z: {"EchoTime": 9 + 45 * v + z / 100},
        lambda v, z: {"TemporalPositionIdentifier": v + 1},
        lambda v, z: {"AcquisitionNumber": v + 8},
        lambda v, z: {"AcquisitionTime": f"12{v:02}{z:02}"},
        lambda v, z: {"TriggerTime": 60 * v + z},
        lambda v, z: {"DiffusionBValue": 500.0 * v},
        lambda v, z: {"InversionTime": 90 * (v + 1)},
    ],
)
def test_volumes_on_the_same_positions_are_told_apart(tell, numbers, tmp_path):
    order = iter(np.random.default_rng(2).permutation(12).tolist())
    slices = [
        (v, z, {**tell(v, z), "InstanceNumber": z if numbers == "same" else next(order)})
        for v in range(3)
        for z in range(4)
    ]
    assert values_in(write_slices(tmp_path, slices, Modality="MR")) == [[[v] * 4 for v in range(3)]]


def test_diffusion_volumes_keep_the_order_of_their_acquisition(tmp_path):
    slices = [
        (v, z, {"DiffusionBValue": b, "InstanceNumber": 3 * v + z})
        for v, b in enumerate((1000.0, 0.0, 1000.0))
        for z in range(3)
    ]
    assert values_in(write_slices(tmp_path, slices)) == [[[v] * 3 for v in range(3)]]


def test_volumes_that_nothing_tells_apart_come_with_a_warning(tmp_path):
    write_slices(tmp_path, [(v, z, {}) for v in range(2) for z in range(3)])
    assert "may be mixed" in sources_at(tmp_path)[0].warnings[0]


@pytest.mark.parametrize(
    ("second", "tell"),
    [
        ((2, 6, 10, 14), lambda v: {"AcquisitionNumber": v}),
        ((2, 6, 10, 14), lambda v: {"AcquisitionTime": f"120{v}00"}),
        ((2, 6, 10, 14), lambda v: {"SeriesInstanceUID": "", "SeriesNumber": v}),
        ((0, 4, 8, 12), lambda v: {"SeriesInstanceUID": None, "SeriesNumber": v}),
        ((0, 4, 8, 12), lambda v: {"SeriesInstanceUID": None, "SeriesDescription": f"T{v}"}),
        ((0, 4, 8), lambda v: {"AcquisitionNumber": v}),
        ((1, 5, 9, 13), lambda v: {}),
    ],
)
def test_two_acquisitions_are_not_woven_into_one(second, tell, tmp_path):
    heights = [(1, z) for z in (0, 4, 8, 12)] + [(2, z) for z in second]
    slices = [(v, z, {**tell(v), "InstanceNumber": n}) for n, (v, z) in enumerate(heights)]
    assert values_in(write_slices(tmp_path, slices)) == [[[1] * 4], [[2] * len(second)]]
    assert {each.spacing_mm[0] for each in sources_at(tmp_path)} == {4}


@pytest.mark.parametrize(
    ("tags", "warned"),
    [
        (lambda z: {"AcquisitionNumber": z}, False),
        (lambda z: {"AcquisitionNumber": z // 4}, False),
        (lambda z: {"Modality": "MR", "AcquisitionTime": f"12000{z % 3}"}, False),
        (lambda z: {"Modality": "MR", "AcquisitionNumber": z % 2}, True),
        (lambda z: {"SeriesInstanceUID": None}, False),
        (lambda z: {"SeriesInstanceUID": f"1.{z}", "SeriesNumber": 4}, False),
        (lambda z: {f"{each}InstanceUID": f"1.{z}" for each in ("Series", "Study")}, False),
        (lambda z: {"SeriesInstanceUID": f"1.{z}", "SeriesNumber": z}, False),
    ],
)
def test_one_volume_stays_one(tags, warned, tmp_path):
    write_slices(tmp_path, [(z, z, {**tags(z), "InstanceNumber": z}) for z in range(40)])
    (source,) = sources_at(tmp_path)
    assert (source.voxels[..., 0, 0].tolist(), bool(source.warnings)) == ([[*range(40)]], warned)


def test_series_with_a_uid_for_each_slice_stay_apart(tmp_path):
    slices = [
        (v, z, {"SeriesInstanceUID": f"1.{v}.{z}", "SeriesNumber": v})
        for v in (1, 2)
        for z in range(4)
    ]
    assert values_in(write_slices(tmp_path, slices)) == [[[1] * 4], [[2] * 4]]


def test_stations_side_by_side_are_not_time_points(tmp_path):
    slices = [
        (v, z, {"ImagePositionPatient": [0, 300 * v, z], "InstanceNumber": 3 * v + z})
        for v in range(2)
        for z in range(3)
    ]
    found = sources_at(write_slices(tmp_path, slices))
    assert [each.grid.origins[0][1] for each in found] == [0, 300]


def region(x=0.02, y=0.05, right=7, spatial=1):
    item = Dataset()
    item.update({"PhysicalDeltaX": x, "PhysicalDeltaY": y, "RegionSpatialFormat": spatial})
    item.update({"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3})
    item.update({"RegionLocationMaxX1": right, "RegionLocationMaxY1": 5})
    return item


@pytest.mark.parametrize(
    ("tags", "pixel_mm", "warned"),
    [
        ({"NominalScannedPixelSpacing": [0.3, 0.1]}, (0.1, 0.3), False),
        ({"PixelSpacing": [1, 1], "PixelAspectRatio": [2, 1]}, (1, 1), False),
        ({"SequenceOfUltrasoundRegions": [region(), region()]}, (0.2, 0.5), False),
        ({"SequenceOfUltrasoundRegions": [region(), region(spatial=3)]}, (0.2, 0.5), True),
        ({"SequenceOfUltrasoundRegions": [region(), region(x=0.04)]}, None, True),
        ({"SequenceOfUltrasoundRegions": [region(right=15)]}, None, False),
    ],
)
def test_millimetres_come_from_whichever_tag_holds_them(tags, pixel_mm, warned, tmp_path):
    (source,) = sources_at(write_dicom(tmp_path / "a", PICTURE, Modality="US", **tags))
    assert (source.slice().grid.spacing_mm, bool(source.warnings)) == (pixel_mm, warned)


def test_a_dose_with_absolute_falling_offsets(tmp_path):
    tags = {"GridFrameOffsetVector": [30, 28, 26], "DoseGridScaling": 0.5, "Modality": "RTDOSE"}
    doses = np.stack([PICTURE * 0 + value for value in (2, 4, 6)])
    write_dicom(tmp_path / "a", doses, ImagePositionPatient=[0, 0, 30], **AXIAL, **tags)
    lowest = sources_at(tmp_path / "a")[0].slice("axial", 0)
    assert (lowest.values[0, 0], lowest.grid.patient_mm(0, 0)[2]) == (3, 26)
