"""Scans of the kinds that public bug reports describe are read right, or refused."""

import json

import nibabel
import numpy as np
import pydicom
import pytest
from conftest import DATA
from dicoms import sources_at
from PIL import Image
from support import run_gaze

REPORTED = DATA / "imaging/reported"
LISTING = REPORTED / "expected.jsonl"
ROWS = [json.loads(line) for line in LISTING.read_text().splitlines()] if LISTING.exists() else []

pytestmark = pytest.mark.usefixtures("data")


def greys(name, index=None, frame=0):
    shown = sources_at(REPORTED / name)[0].slice(None, index, frame)
    return np.rint(shown.window.apply(shown.values))


def test_all_the_rows_are_listed():
    assert len(ROWS) == 39


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["path"])
def test_each_row_has_its_figures(row):
    if row["path"].startswith("slide_tiles"):
        with pytest.raises(ValueError, match=r"slide of 50x50 pixels in tiles.*QuPath"):
            sources_at(REPORTED / row["path"])
        return
    sources = sources_at(REPORTED / row["path"])
    first = sources[0]
    found = {"shape": first.shape, "spacing_mm": first.spacing_mm, **first.statistics()}
    for name in found.keys() & row.keys():
        assert found[name] == pytest.approx(row[name], abs=1e-3), name
    if "centres" in row:
        volumes = [
            [source.slice("axial", at, frame).values for at in range(source.count("axial"))]
            for source in sources
            for frame in range(source.frames)
        ]
        assert [[v[len(v) // 2, len(v) // 2] for v in each] for each in volumes] == row["centres"]
    assert np.ptp(greys(row["path"], row.get("slice"), row.get("frame", 0))) > 80


def assert_same_in_patient(one, other):
    for plane in ("axial", "coronal", "sagittal"):
        first, second = one.slice(plane, 2), other.slice(plane, 2)
        assert np.allclose(first.values, second.values, rtol=1e-5)
        assert np.allclose(first.grid.patient, second.grid.patient, atol=0.01)


@pytest.mark.parametrize("name", ["a_siemens_axial", "b_siemens_sagittal", "c_uih_grid"])
@pytest.mark.parametrize("implicit", [False, True])
def test_a_mosaic_is_the_volume_that_dcm2niix_makes(name, implicit, tmp_path):
    dataset = pydicom.dcmread(REPORTED / f"mosaic/{name}.dcm")
    if implicit:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    dataset.save_as(tmp_path / "mosaic")
    (expected,) = sources_at(REPORTED / f"mosaic/{name}.expected.nii.gz")
    assert_same_in_patient(sources_at(tmp_path / "mosaic")[0], expected)


def test_mosaics_of_a_series_are_its_time_points(tmp_path):
    dataset = pydicom.dcmread(REPORTED / "mosaic/a_siemens_axial.dcm")
    for time, name in enumerate("cab"):
        dataset.update({"AcquisitionNumber": time, "SOPInstanceUID": f"1.{time}"})
        dataset.PixelData = np.full((384, 384), time, np.uint16).tobytes()
        dataset.save_as(tmp_path / name)
    (source,) = sources_at(tmp_path)
    assert source.shape == (3, 35, 64, 64)
    assert [np.unique(volume).tolist() for volume in source.voxels] == [[0], [1], [2]]


@pytest.mark.parametrize("name", ["b_siemens_sagittal", "c_uih_grid"])
def test_a_mosaic_without_its_private_tags_is_refused(name, tmp_path):
    dataset = pydicom.dcmread(REPORTED / f"mosaic/{name}.dcm")
    dataset.remove_private_tags()
    dataset.save_as(tmp_path / "mosaic")
    with pytest.raises(ValueError, match=r"mosaic.*dcm2niix"):
        sources_at(tmp_path / "mosaic")


def test_each_real_volume_holds_one_echo():
    folder = REPORTED / "mixed_volumes/c_siemens_two_echoes"
    echoes = {d.PixelData: d.EchoNumbers for d in map(pydicom.dcmread, folder.iterdir())}
    volumes = sources_at(folder)[0].voxels
    assert [{echoes[each.tobytes()] for each in volume} for volume in volumes] == [{1}, {2}]


@pytest.mark.parametrize(
    ("name", "where", "levels"),
    [
        ("one_window/a_dwi_and_adc", {"frame": 1}, [0, 61, 122]),
        ("one_window/b_pet_per_slice", {"index": 4}, [0, 128, 255]),
        ("black_mask/b_labels.png", {}, [0, 255]),
        ("controls/small_window.dcm", {}, [0, 128]),
    ],
)
def test_the_grey_levels_are_those_listed(name, where, levels):
    assert np.unique(greys(name, **where)) == pytest.approx(levels, abs=1)


def test_field_maps_open_in_their_own_windows():
    philips, ge = (
        sources_at(REPORTED / "one_window" / name)[0].slice(frame=1).window
        for name in ("c_philips_fieldmap.dcm", "d_ge_fieldmap")
    )
    assert (philips.low, philips.high, ge.low, ge.high) == pytest.approx(
        (-500, 500, 0, 2355), abs=2
    )


def test_a_narrow_table_spans_every_grey_and_mono1_is_inverted_once():
    assert np.ptp(greys("narrow_voi_lut/a_12_bit.dcm")) == 255
    assert greys("controls/mono1_inverse.dcm")[16, [0, 16]].tolist() == [255, 0]


def test_spect_and_dose_lie_where_their_headers_say():
    for name, first, last in (("a_spect_negative_step", 78, 100), ("c_rt_dose", -10, 2.5)):
        (source,) = sources_at(REPORTED / f"classic_multiframe/{name}.dcm")
        heights = [source.slice("axial", at).grid.patient_mm(0, 0)[2] for at in (0, 5)]
        assert (heights, len(source.planes), source.frames) == ([first, last], 3, 1)
    assert source.units == "Gy"


def test_a_pixel_aspect_ratio_shapes_the_view_but_gives_no_millimetres(tmp_path):
    scan = REPORTED / "pixel_shape/a_aspect_ratio.dcm"
    done = run_gaze("inspect", scan, "--json", "--png", tmp_path / "seen.png")
    assert Image.open(tmp_path / "seen.png").size == (80, 80)
    assert json.loads(done.stdout)["spacing_mm"] is None


@pytest.mark.parametrize("name", ["v.nrrd", "detached.nhdr", "v.mha", "v.mhd", "pair.hdr", "v.mgz"])
def test_each_format_has_the_controls_geometry(name):
    (control,) = sources_at(REPORTED / "formats/control.nii.gz")
    assert_same_in_patient(sources_at(REPORTED / "formats" / name)[0], control)


@pytest.mark.parametrize("suffix", ["PAR", "REC"])
def test_par_rec_is_read_as_nibabel_reads_it(suffix, tmp_path):
    path = REPORTED / f"formats/phantom_EPI_asc_CLEAR_2_1.{suffix}"
    image = nibabel.load(path)
    nibabel.Nifti1Image(image.get_fdata(), image.affine).to_filename(tmp_path / "same.nii")
    (source,), (same,) = sources_at(path), sources_at(tmp_path / "same.nii")
    assert_same_in_patient(source, same)
    assert np.allclose(source.slice(frame=2).values, same.slice(frame=2).values, rtol=1e-5)


def test_the_localiser_is_apart_and_last():
    shapes = [each.shape for each in sources_at(REPORTED / "controls/localiser_in_series")]
    assert shapes == [(4, 32, 32), (32, 32)]
