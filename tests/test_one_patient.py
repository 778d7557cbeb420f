"""Files are grouped by whose they are, wherever they lie, and no request holds two patients."""

import gzip
import json
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from dicoms import write_dicom
from PIL import Image
from studies import save_volume, write_rows
from support import Scripted, blob, pictures_in, run_gaze, serve, text_in

import gaze
from gaze.runs.run import Run

ANY = {"type": "object"}
NOBODY = {"PatientID": "ANON", "PatientName": "Anonymous", "PatientBirthDate": ""}


def series(folder, value, number=1, slices=3, own_study_uids=False, **tags):
    """Write a series whose pixels all have one value, by which it is known again."""
    for at in range(slices):
        study = f"1.{value}.{at + 1}" if own_study_uids else f"1.{value}"
        common = {"PatientID": f"id{value}", "StudyInstanceUID": study, "InstanceNumber": at}
        common |= {"SeriesInstanceUID": f"1.{value}.{number}", "SeriesNumber": number}
        write_dicom(
            folder / f"IM{at}-{value}-{number}",
            np.full((16, 16), value, np.uint16),
            ImagePositionPatient=[0, 0, at],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PixelSpacing=[1, 1],
            **common | tags,
        )
    return folder


def read_in_batch(path, out, **options):
    """Return the pixel values of each series that each case was shown."""
    seen = {}

    class Watcher(gaze.SimpleProcessor):
        def get_user_message(self, images, metadata):
            seen[metadata["id"]] = [np.unique(each.source.voxels).tolist() for each in images]
            return "Read."

    watcher = Watcher(system_prompt="", user_message="")
    summary = gaze.batch_sync(
        path, out, adapter=Scripted({}), schema=ANY, processor=watcher, **options
    )
    assert summary["answered"] == summary["cases"]
    return seen


def analyze(*images, **options):
    adapter = Scripted({})
    gaze.analyze_sync(list(images), user="Read.", schema=ANY, adapter=adapter, **options)
    return adapter.requests[0]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("flat", [False, True])
def test_an_export_of_many_patients_gives_a_case_for_each(flat, zipped, tmp_path):
    top = tmp_path / "pacs"
    for patient in (1, 2, 3):
        for number in (1, 2):
            series(top if flat else top / f"DICOM/pat{patient}/s{number}", patient, number)
    packed = next(top.rglob("IM0-2-1"))
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    path = shutil.make_archive(top, "zip", top) if zipped else top
    seen = read_in_batch(path, run := tmp_path / "run")
    names = [f"{'pacs_' if flat else 'pat'}{n}" for n in (1, 2, 3)]
    assert seen == {name: [[n], [n]] for n, name in enumerate(names, 1)}
    assert read_in_batch(path, run).keys() == {names[0]}, "only the prompts' check reads again"
    assert gaze.replay(run)["identical"]
    assert b"id2" not in b"".join(each.read_bytes() for each in run.rglob("*.json*"))
    with pytest.raises(gaze.InputError, match="different patients, as their PatientID differs"):
        analyze(path)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"PatientName": "Oak^Ann"}, {"PatientName": "Elm^Bo"}),
        ({"PatientSex": "F"}, {"PatientSex": "M"}),
        ({"PatientBirthDate": "19500101"}, {"PatientBirthDate": "19600101"}),
        ({"IssuerOfPatientID": "North"}, {"IssuerOfPatientID": "South"}),
        ({"PatientAge": "050Y"}, {"PatientAge": "070Y"}),
        ({"StudyDate": "20200101"}, {"StudyDate": "20200102"}),
        ({"SeriesInstanceUID": "1.7"}, {"SeriesInstanceUID": "1.7"}),
        tuple({"PatientID": "7", "StudyDate": "20200101", "PatientAge": f"0{n}4Y"} for n in (3, 7)),
        ({"StudyInstanceUID": "1.8"}, {"StudyInstanceUID": "1.9"}),
    ],
)
def test_patients_who_share_an_anonymous_id_stay_apart(one, other, tmp_path):
    for value, tags in ((1, one), (2, other)):
        series(tmp_path / f"all/{value}/ct", value, **NOBODY | {"StudyInstanceUID": "1.5"} | tags)
    assert read_in_batch(tmp_path / "all", tmp_path / "run") == {"1": [[1]], "2": [[2]]}
    with pytest.raises(gaze.InputError, match=r"different patients|2 anonymous studies"):
        analyze(tmp_path / "all")


def test_one_patient_stays_one_however_the_files_spell_it(tmp_path):
    series(tmp_path / "a", 1, PatientID="k7", PatientName="MÜLLER^ANNA", PatientSex="F")
    series(tmp_path / "b", 2, PatientID="K7", PatientName="Anna B. Muller", PatientSex="")
    for value, name in ((3, "Muller^A"), (4, "M'uller^Anna^Berta")):
        series(tmp_path / name, value, PatientID="k7", PatientName=name, IssuerOfPatientID=name)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    assert len(pictures_in(analyze(tmp_path))) == 4


def test_anonymous_files_in_numbered_patients_folders_stay_apart(tmp_path):
    for value in (1, 2):
        series(tmp_path / f"all/patient{value}", value, **NOBODY, StudyInstanceUID="1.5")
    seen = read_in_batch(tmp_path / "all", tmp_path / "run")
    assert seen == {"patient1": [[1]], "patient2": [[2]]}


@pytest.mark.parametrize(
    ("name", "refused"),
    [
        *[(name, True) for name in ("BraTS20_Training_00{}_t1", "BraTS-GLI-0000{}-000-t1c")],
        *[(name, True) for name in ("BraTS2021_0000{}_t2", "p{}_t1", "ct_Patient {}")],
        *[(name, False) for name in ("t1_sag_p{}_iso", "dce_sub{}", "BraTS-GLI-00001-00{}-t1c")],
    ],
)
def test_only_names_that_number_patients_are_refused(name, refused, tmp_path):
    paths = [tmp_path / f"{name.format(number)}.png" for number in (1, 2)]
    for path in paths:
        Image.fromarray(blob()).save(path)
    with pytest.raises(gaze.InputError, match="names say") if refused else nullcontext():
        assert len(pictures_in(analyze(*paths))) == 2


def test_slices_with_a_study_uid_each_are_one_study(tmp_path):
    series(tmp_path / "ct", 1, slices=5, own_study_uids=True, **NOBODY)
    assert read_in_batch(tmp_path / "ct", tmp_path / "run") == {"ct": [[1]]}


def test_two_files_that_claim_to_be_one_image_must_be_alike(tmp_path):
    for value in (1, 2):
        write_dicom(tmp_path / f"{value}", np.full((16, 16), value, np.uint16))
        data = (tmp_path / "1").read_bytes()
    (tmp_path / "2").write_bytes(data[:-2] + b"\7\0")
    with pytest.raises(gaze.InputError, match="same image, but their pixels differ"):
        analyze(tmp_path)


def test_a_case_of_two_patients_is_refused_before_any_request(tmp_path):
    series(series(tmp_path / "mixed", 1), 2)
    series(tmp_path / "a", 3), series(tmp_path / "b", 4)
    for name in ("sub-01_T1w", "sub-02_FLAIR"):
        save_volume(tmp_path / f"{name}.nii.gz", lambda x, y, z: x, spacing=(8, 8, 8))
    named = ["a"], ["mixed"], ["a", "b"], ["sub-01_T1w.nii.gz", "sub-02_FLAIR.nii.gz"]
    rows = [{"id": n, "images": each, "diagnosis": "glioma"} for n, each in enumerate(named)]
    with pytest.raises(gaze.InputError) as refused:
        gaze.evaluate_sync(
            write_rows(tmp_path / "c.jsonl", *rows), tmp_path / "run", adapter=(model := Scripted())
        )
    said = [f"case {n}: " in str(refused.value) for n in range(4)]
    assert (said, model.requests) == ([False, True, True, True], [])
    for images in named[2:]:
        with pytest.raises(gaze.InputError, match="different patients"):
            analyze(*(tmp_path / each for each in images))


def test_a_zip_of_pictures_is_not_taken_for_one_patient(tmp_path):
    (tmp_path / "films").mkdir()
    for number in (1, 2, 3):
        Image.fromarray(blob()).save(tmp_path / f"films/{number}.png")
    path = shutil.make_archive(tmp_path / "films", "zip", tmp_path / "films")
    with pytest.raises(gaze.InputError, match="of one patient or of several"):
        gaze.batch_sync(path, tmp_path / "run", adapter=Scripted())


@pytest.fixture
def study(tmp_path):
    described = {2: "AxT1w +C", 3: "T2_FLAIR", 4: "Cor T12", 12: "WB CTAC"}
    for number, text in described.items():
        tags = {"Modality": "PT" if number == 12 else "MR", "SeriesDescription": text}
        series(tmp_path / "all/one", number, number, PatientID="k", StudyInstanceUID="1.1", **tags)
    return tmp_path / "all/one"


@pytest.mark.parametrize(
    ("wanted", "numbers"),
    [
        ("t1", [2]),
        ("flair,12", [3, 12]),
        (2, [2]),
        ("+c", [2]),
        ("PET", [12]),
        (["t2 flair", "4"], [3, 4]),
    ],
)
def test_series_are_chosen_by_description_modality_or_number(wanted, numbers, study, tmp_path):
    series(study.parent / "other", 50, 50, Modality="CT")
    seen = read_in_batch(study.parent, tmp_path / "run", series=wanted)
    assert seen == {"one": [[n] for n in numbers]}
    assert "no such series: 1 (other)" in Run.open(tmp_path / "run").summary["note"]
    assert gaze.replay(tmp_path / "run")["identical"]
    assert len(pictures_in(analyze(*gaze.choose_series(study, wanted)))) == len(numbers)


def test_a_dated_visit_that_lacks_the_series_is_noted(tmp_path):
    for value, day, text in ((1, "20250101", "T1"), (2, "20260101", "FLAIR")):
        series(tmp_path / "k", value, PatientID="k", StudyDate=day, SeriesDescription=text)
    write_rows(cases := tmp_path / "cases.jsonl", {"id": "k", "image": "k", "diagnosis": "glioma"})
    model = Scripted({"diagnoses": ["glioma"], "confidence": 0.5})
    summary = gaze.evaluate_sync(cases, tmp_path / "run", adapter=model, series="flair")
    assert "another visit that has no such series: 1 (k)" in summary["note"]


@pytest.mark.parametrize(
    ("folders", "visits"),
    [
        (("both", "both"), None),
        (("b", "a"), None),
        (("b", "a"), ["baseline", "follow-up"]),
        (("b", "a"), ["prior", "current"]),
        (("b", "a"), [0, 365]),
        (("b", "a"), ["", ""]),
        (("b", "a"), ["diagnosis", "surgery"]),
        (("ses-01", "ses-02"), None),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_an_earlier_visit_is_not_read_in_place_of_the_latest(order, folders, visits, tmp_path):
    for at, (day, text) in enumerate((("20250101", "FLAIR"), ("20260101", "T1"))):
        series(tmp_path / folders[at], at + 1, PatientID="k", StudyDate=day, SeriesDescription=text)
    images, visits = list(dict.fromkeys(folders))[::order], visits and visits[::order]
    case = {"id": "k", "images": images, "visits": visits, "diagnosis": "glioma"}
    write_rows(cases := tmp_path / "cases.jsonl", case)
    with pytest.raises(gaze.InputError, match="nothing of the latest visit"):
        gaze.evaluate_sync(cases, tmp_path / "run", adapter=Scripted(), series="flair")
    with pytest.raises(gaze.InputError, match="nothing of the latest visit"):
        gaze.choose_series([tmp_path / each for each in images], "flair")
    assert len(gaze.choose_series([tmp_path / each for each in images], "t1")) == 1


def test_a_file_that_was_rewritten_is_indexed_again(tmp_path):
    for value in (1, 2):
        series(tmp_path / "k", value, PatientID="k", StudyInstanceUID="1.1", SeriesDescription="T1")
    assert gaze.choose_series(tmp_path / "k", "t1") == [tmp_path / "k"]
    series(tmp_path / "k", 2, PatientID="k", StudyInstanceUID="1.1", SeriesDescription="FLAIR")
    assert len(pictures_in(analyze(*gaze.choose_series(tmp_path / "k", "flair")))) == 1


def test_the_commands_take_series_and_list_them_when_none_fits(study, tmp_path):
    done = run_gaze("inspect", study, "--series", "flair", "--json")
    assert json.loads(done.stdout)["images"] == ["T2_FLAIR"]
    done = run_gaze("inspect", study, "--series", "CT")
    assert (done.returncode, "3 MR T2_FLAIR; 4 MR Cor T12" in done.stderr) == (2, True)
    volumes = [
        save_volume(tmp_path / f"x_{name}.nii.gz", lambda x, y, z: x, spacing=(8, 8, 8))
        for name in ("t2", "flair")
    ]
    with serve({}) as server:
        flags = "--series", "flair", "--model", "m", "--base-url", server.url, "--max-turns", "1"
        run_gaze("analyze", study, *volumes, *flags, cwd=tmp_path)
    assert len(pictures_in(server.requests[0])) == 2
    assert "T1" not in text_in(server.requests[0]["messages"][1])
