"""One contract for every reader, on real files and on made-up awkward ones."""

import gzip
import json
import shutil
import tracemalloc
import zipfile

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from conftest import DATA
from dicoms import IDENTITY, write_dicom, write_series
from PIL import Image
from support import DONE, Call, Scripted, pictures_in, run_gaze

import gaze

LISTING = DATA / "imaging/expected.jsonl"
ENTRIES = (
    [json.loads(line) for line in LISTING.read_text().splitlines()] if LISTING.exists() else []
)


def source_of(path):
    return gaze.ImageInput(path).load().source


@pytest.fixture(autouse=True)
def with_their_text():
    """These tests compare every pixel with the file's."""
    image = gaze.ImageProcessingConfig(keep_burned_in_text=True)
    gaze.set_config(gaze.GazeConfig(image=image))
    yield
    gaze.reset_config()


def shown(path):
    return np.asarray(gaze.ImageInput(path).load().pil_image).astype(float)


def test_all_the_samples_are_listed(data):
    assert len(ENTRIES) == 55


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["path"])
def test_each_sample_is_read_or_refused_as_listed(entry, data):
    path = data / "imaging" / entry["path"]
    if entry["expect"] == "refuse":
        with pytest.raises(ValueError, match=entry["cause"].replace(": ", ".*")):
            source_of(path)
        return
    source = source_of(path)
    lossy = (
        entry.get("transfer_syntax", "").endswith((".4.50", ".4.51", ".4.91"))
        or path.suffix == ".jpg"
    )
    expected = {name: entry[name] for name in ("min", "max", "mean")}
    if entry["path"] == "series/ct_head_tilt_uneven":  # The list counts its padding of -1500.
        values = np.stack([source.slice("axial", at).values for at in range(6)])
        expected["mean"] = values[values != -1500].mean(dtype=float)
    assert source.statistics() == pytest.approx(expected, abs=0.5 if lossy else 1e-3)
    assert (list(source.shape), source.modality) == (entry["shape"], entry["modality"])
    assert source.spacing_mm == (
        entry["spacing_mm"] and pytest.approx(entry["spacing_mm"], abs=1e-3)
    )
    assert np.ptp(shown(path)) > 100
    if "slice_means" in entry:
        means = [source.slice("axial", at).values.mean() for at in range(source.count("axial"))]
        assert means == pytest.approx(entry["slice_means"], abs=0.01)
    if "mean_left_half" in entry:
        sides = [source.slice("sagittal", at).values for at in range(source.count("sagittal"))]
        halves = np.nanmean(sides[-(len(sides) // 2) :]), np.nanmean(sides[: len(sides) // 2])
        assert (halves[0] > halves[1]) == (entry["mean_left_half"] > entry["mean_right_half"])
    if "quadrant_means" in entry:
        values = source.slice().values
        y, x = values.shape[0] // 2, values.shape[1] // 2
        quadrants = values[:y, :x], values[:y, x:], values[y:, :x], values[y:, x:]
        assert [each.mean() for each in quadrants] == pytest.approx(
            entry["quadrant_means"], abs=0.5
        )


@pytest.mark.parametrize("name", ["derived_chest_16bit.png", "16bit.MM.cropped.tif"])
def test_a_16_bit_image_does_not_turn_white(name, data):
    pixels = shown(data / "imaging/raster" / name)
    assert (pixels == 255).mean() < 0.02
    assert len(np.unique(pixels)) > 100


def test_a_radiograph_is_inverted_once_after_its_window(data):
    chest = shown(data / "imaging/dicom/RG1_J2KI.dcm")
    assert chest[600:900, 350:600].mean() < chest[1100:1400, 850:1000].mean() - 30  # lung, spine
    twice_tagged = data / "imaging/dicom/dx_image.dcm"
    stored = pydicom.dcmread(twice_tagged).pixel_array
    assert np.corrcoef(stored.ravel(), shown(twice_tagged).ravel())[0, 1] < -0.99


@pytest.mark.parametrize("name", ["MR_small.dcm", "vlut_04.dcm", "MR2_J2KI.dcm"])
def test_the_files_own_window_is_applied_as_pydicom_applies_it(name, data):
    dataset = pydicom.dcmread(data / "imaging/dicom" / name)
    real = pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset)
    expected = pydicom.pixels.apply_voi_lut(real, dataset).astype(float)
    black, white = pydicom.pixels.apply_voi_lut(np.array([-(10**6), 10**6]), dataset).astype(float)
    assert (
        np.abs(
            shown(data / "imaging/dicom" / name) - (expected - black) / (white - black) * 255
        ).max()
        <= 1
    )


def test_left_and_right_survive_the_storage_order(data):
    nifti = data / "imaging/nifti"
    assert np.array_equal(
        shown(nifti / "anatomical.nii"), shown(nifti / "derived_anatomical_RAS.nii")
    )
    stroke = source_of(nifti / "M2208_T2w.nii.gz").slice("axial", 100).values > 130
    assert stroke[:, 100:].sum() > 2 * stroke[:, :48].sum()


def test_hounsfield_units_are_not_rescaled_twice(data):
    tiff, dicom = (
        data / "imaging" / name for name in ("raster/derived_ct_hu_int16.tif", "dicom/CT_small.dcm")
    )
    assert np.array_equal(source_of(tiff).slice().values, source_of(dicom).slice().values)


@pytest.mark.parametrize(
    ("turned", "upright"),
    [
        ("Landscape_2.jpg", "Landscape_1.jpg"),
        ("Landscape_6.jpg", "Landscape_1.jpg"),
        ("derived_chest_exif6.jpg", "derived_chest_16bit.png"),
    ],
)
def test_a_photo_is_never_sideways(turned, upright, data):
    one, other = (shown(data / "imaging/raster" / name).ravel() for name in (turned, upright))
    assert np.corrcoef(one, other)[0, 1] > 0.97


@pytest.mark.filterwarnings("ignore:Expected .* VR")
@pytest.mark.parametrize("implicit", [True, False])
def test_pixels_are_found_in_a_file_that_misstates_its_encoding(implicit, tmp_path):
    pixels = np.arange(100 * 90, dtype=np.uint16).reshape(100, 90)  # Their length reads as a VR.
    dataset = pydicom.dcmread(path := write_dicom(tmp_path / "a.dcm", pixels))
    syntaxes = pydicom.uid.ImplicitVRLittleEndian, pydicom.uid.ExplicitVRLittleEndian
    dataset.file_meta.TransferSyntaxUID = syntaxes[implicit]
    pydicom.dcmwrite(path, dataset, implicit_vr=implicit, little_endian=True, force_encoding=True)
    assert np.array_equal(gaze.ImageInput(path).load().source.voxels[0, 0], pixels)


def test_padding_does_not_stretch_the_first_window(tmp_path):
    pixels = np.full((64, 64), -30000, np.int16)
    pixels[16:48] = np.arange(64) * 2
    path = write_dicom(tmp_path / "padded", pixels)
    dataset = pydicom.dcmread(path)
    dataset.add_new("PixelPaddingValue", "SS", -30000)
    dataset.save_as(path)
    assert shown(path)[32, [0, 32, 63]].tolist() == pytest.approx([0, 129, 255], abs=2)


def stack(count=4, value=0):
    return [np.full((12, 16), value + index, np.int16) for index in range(count)]


def along_z(count=4):
    return [(0, 0, 2 * index) for index in range(count)]


async def test_a_zip_of_several_series_gives_labelled_images(tmp_path):
    for number, name in ((2, "FLAIR"), (1, "T1")):
        tags = {
            "SeriesNumber": number,
            "SeriesDescription": name,
            "SeriesInstanceUID": f"1.{number}",
        }
        write_series(tmp_path / "study" / name, stack(), along_z(), **tags)
    shutil.copy(tmp_path / "study/T1/IM0", tmp_path / "study/T1/IM0 - Copy")
    (tmp_path / "study/README.txt").write_text("Insert the disc.")
    (tmp_path / "study/._IM0.dcm").write_bytes(b"\0\5\x16\7")
    archive = shutil.make_archive(tmp_path / "study", "zip", tmp_path / "study")
    for path in (archive, tmp_path / "study"):
        result = await gaze.analyze(path, adapter=Scripted(DONE))
        images = result.trace.events[0]["images"]
        assert [(each["label"], each["shape"]) for each in images] == [
            ("T1", [4, 12, 16]),
            ("FLAIR", [4, 12, 16]),
        ]


def test_positions_that_recur_are_time_points_and_each_slice_has_its_own_rescale(tmp_path):
    for time in range(2):
        for index, pixels in enumerate(stack()):
            tags = {
                "InstanceNumber": 4 * time + index,
                "RescaleSlope": 2,
                "RescaleIntercept": 100 * time + index,
            }
            geometry = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1]}
            write_dicom(
                tmp_path / f"{time}{index}",
                pixels,
                ImagePositionPatient=[0, 0, index],
                **geometry,
                **tags,
            )
    source = source_of(tmp_path)
    assert source.shape == (2, 4, 12, 16)
    assert source.slice("coronal", 0, frame=1).values[:, 0].tolist() == [109, 106, 103, 100]


def test_spacing_that_a_file_does_not_give_stays_unknown(tmp_path):
    tifffile.imwrite(tmp_path / "pages.tif", np.array(stack(5)), photometric="minisblack")
    image = nibabel.Nifti1Image(np.zeros((6, 5, 4), np.int16), None)
    data = bytearray(image.to_bytes())
    data[80:92] = bytes(12)  # pixdim, which nibabel would write as 1
    (tmp_path / "bare.nii").write_bytes(data)
    pages, bare = source_of(tmp_path / "pages.tif"), source_of(tmp_path / "bare.nii")
    assert (pages.shape, pages.spacing_mm, pages.slice(index=3).values[0, 0]) == (
        (5, 12, 16),
        None,
        3,
    )
    assert (bare.spacing_mm, bare.planes, bare.slice().grid.spacing_mm) == (None, {}, None)


def claiming_nifti(path, shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    path.write_bytes(gzip.compress(header.binaryblock + bytes(2000)))


def claiming_dicom(path, **tags):
    write_dicom(path, stack()[0], **tags)


def claiming_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.dcm", b"tiny")
        archive.getinfo("a.dcm").file_size = 2**40


def cut_series(path):
    victim = write_series(path, stack(), along_z()) / "IM2"
    victim.write_bytes(victim.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: claiming_nifti(path, (4000, 4000, 4000)), "max_input_bytes"),
        (lambda path: claiming_nifti(path, (1000, 1000, 500)), "truncated"),
        (lambda path: claiming_dicom(path, Rows=60000, Columns=60000), "max_image_dimension"),
        (
            lambda path: claiming_dicom(path, Rows=4000, Columns=4000, NumberOfFrames=9000),
            "max_input_bytes",
        ),
        (
            lambda path: claiming_dicom(path, Rows=8000, Columns=8000, NumberOfFrames=20),
            "truncated",
        ),
        (lambda path: claiming_dicom(path, NumberOfFrames=5), "truncated"),
        (claiming_zip, "max_input_bytes"),
        (cut_series, "IM2: it is truncated"),
        (lambda path: path.mkdir(), "no DICOM image"),
    ],
)
def test_false_claims_are_refused_by_cause_with_no_large_allocation(make, cause, tmp_path):
    make(tmp_path / "input")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            source_of(tmp_path / "input")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "name",
    [
        "dicom/CT_small.dcm",
        "dicom/JPEG-LL.dcm",
        "dicom/examples_ybr_color.dcm",
        "dicom/image_dfl.dcm",
        "nifti/anatomical.nii",
        "nifti/example4d.nii.gz",
    ],
)
@pytest.mark.parametrize("kept", [0.02, 0.7])
def test_a_truncated_real_file_is_refused(name, kept, data, tmp_path):
    whole = (data / "imaging" / name).read_bytes()
    (tmp_path / "cut").write_bytes(whole[: max(360, int(len(whole) * kept))])
    with pytest.raises(ValueError, match="truncated"):
        source_of(tmp_path / "cut")


async def test_no_identity_or_file_name_reaches_the_model(tmp_path):
    description = "T2 TESTPATIENT zed ZX81QQ 1957-03-14"
    folder = write_series(
        tmp_path / "Testpatient_folder", stack(), along_z(), SeriesDescription=description
    )
    Image.new("L", (20, 20)).save(tmp_path / "Testpatient_prior.png")
    calls = [
        Call("go_to_slice", index=99),
        Call("show_montage", first=0, last=3),
        Call("compare_images", first=0, second=1),
        Call("select_image", image=1),
    ]
    model = Scripted(calls, DONE)
    await gaze.analyze([folder, tmp_path / "Testpatient_prior.png"], adapter=model)
    assert "image 0 T2, CT, 1x1x" in pictures_in(model.requests[0])[0][0]
    sent = json.dumps(model.requests, default=str)
    words = [part for part in sent.split('"') if not part.startswith("data:image")]
    for secret in (*IDENTITY.values(), "testpatient", " zed", "1957", "IM0", tmp_path.name, ".png"):
        assert secret.lower() not in " ".join(words).lower()


def test_inspect_reports_the_file_and_saves_what_a_model_would_see(data, tmp_path):
    series = data / "imaging/series/ct_phantom_philips"
    done = run_gaze(
        "inspect",
        series,
        "--json",
        "--png",
        tmp_path / "c.png",
        "--plane",
        "coronal",
        "--slice",
        256,
    )
    facts = json.loads(done.stdout)
    assert (facts["shape"], facts["min"], facts["modality"]) == ([6, 512, 512], -1024, "CT")
    assert facts["spacing_mm"] == pytest.approx([5, 0.451172, 0.451172], abs=1e-4)
    assert Image.open(tmp_path / "c.png").size == (512, round(6 * 5 / 0.451172))
    refused = run_gaze("inspect", series, "--slice", 6)
    assert (refused.returncode, "from 0 to 5" in refused.stderr) == (2, True)
