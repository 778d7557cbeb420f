"""Studies come from a real Orthanc, whole or not at all, and results go back to it once."""

import base64
import io
import json
import re
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import highdicom
import numpy as np
import pydicom
import pytest
import review_support
from conftest import unavailable
from dicoms import write_series
from orthanc import Message, running, serving, why_it_cannot_run
from studies import last_view
from support import Call, Scripted, bright_box, run_gaze, serve, turn_of

import gaze
from gaze import InputError, Pacs, PacsError

DIAGNOSED = {"diagnoses": ["glioma"], "confidence": 0.5}
ANSWER = DIAGNOSED | {"caption": "A mass.", "findings": []}
LESION = np.zeros((12, 40, 50), bool)
LESION[4:9, 10:18, 20:40] = True
_numbers = count(1)


class Bright:
    name = "bright"

    def segment(self, stack, hints):
        return stack.read() > 500


def outlining(request):
    """Outline what is bright on the middle slice, and cite that outline."""
    if (turn := turn_of(request)) == 0:
        return Call("go_to_slice", index=6)
    if turn == 1:
        view, pixels = last_view(request)
        outlining.box = {"view": view, "box": bright_box(pixels, 0.6 * pixels.max())}
        return Call("segment_volume", box=outlining.box["box"])
    finding = {"label": "mass", "confidence": 0.5, "box": outlining.box, "outline": 1}
    return ANSWER | {"findings": [finding]}


def started(**settings):
    if reason := why_it_cannot_run():
        unavailable(reason)
    pytest.importorskip("dicomweb_client")
    return running(**settings)


@pytest.fixture(scope="module")
def usual_orthanc():
    with started() as orthanc:
        yield orthanc


@pytest.fixture(scope="module")
def limited_orthanc():
    """This one gives three results at most, and does not say so."""
    with started(LimitFindResults=2, LimitFindInstances=4) as orthanc:
        yield orthanc


@pytest.fixture
def orthanc(usual_orthanc):
    usual_orthanc.clear()
    return usual_orthanc


@pytest.fixture
def limited(limited_orthanc):
    limited_orthanc.clear()
    return limited_orthanc


@pytest.fixture(autouse=True)
def private_cache(clean_environment, tmp_path, monkeypatch):
    monkeypatch.setenv("GAZE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("gaze.scans.dicomweb.connection._WAITS", (0, 0, 0))
    monkeypatch.chdir(tmp_path)


def add_study(orthanc, day="20260301", slices=1, **tags):
    """Store a series, in a new study unless the tags name one, and return the study's UID."""
    number = next(_numbers)
    usual = {
        "StudyInstanceUID": f"1.2.826.77.{number}",
        "SeriesInstanceUID": f"1.2.826.78.{number}",
        "FrameOfReferenceUID": f"1.2.826.79.{number}",
        "AccessionNumber": f"ACC{number}X",
        "StudyDate": day,
        "BodyPartExamined": "HEAD",
        "SliceThickness": 3,
    }
    volume = (LESION * 1000).astype(np.int16)[:slices]
    origins = [(0, 0, 3 * z) for z in range(slices)]
    orthanc.add(*write_series(Path(f"sent/{number}"), volume, origins, **usual | tags).iterdir())
    return (usual | tags)["StudyInstanceUID"]


def uid_in(folder):
    return pydicom.dcmread(next(Path(folder).iterdir())).StudyInstanceUID


def studies_read(run="run"):
    cases = map(json.loads, Path(run, "cases.jsonl").read_text().splitlines())
    return sorted([uid_in(image) for image in case["images"]] for case in cases)


def read(pacs, out="run", **options):
    return gaze.batch_sync(pacs, out, adapter=Scripted(ANSWER), **options)


def found(orthanc, **query):
    return sorted(each["StudyInstanceUID"] for each in Pacs(orthanc.url, **query).studies())


def downloads(orthanc):
    return [each for each in orthanc.requests if "/instances/" in each.path]


def outlined_run(orthanc, out="run", **options):
    pacs = Pacs(orthanc.url, modality="CT")
    options |= {"adapter": Scripted(outlining), "segmenter": Bright(), "concurrency": 1}
    assert gaze.batch_sync(pacs, out, **options)["answered"]
    return out


def stored_voxels(orthanc):
    """Return the voxels of the one SEG on the server, slice by slice of the series it names."""
    (seg,) = [highdicom.seg.segread(io.BytesIO(each)) for each in orthanc.files("SEG")]
    scans = [pydicom.dcmread(io.BytesIO(each)) for each in orthanc.files("CT")]
    scans.sort(key=lambda each: each.ImagePositionPatient[2])
    assert seg.StudyInstanceUID == scans[0].StudyInstanceUID
    uids = [each.SOPInstanceUID for each in scans]
    pixels = seg.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
    return pixels[..., 0].astype(bool)


def test_a_study_goes_from_orthanc_through_a_reading_and_back(orthanc):
    add_study(orthanc, slices=12)
    run = outlined_run(orthanc)
    sent = run_gaze("export", run, "--dicomweb", orthanc.url, "--json")
    assert (sent.returncode, json.loads(sent.stdout)["stored"]) == (0, 2), sent.stderr
    assert np.array_equal(stored_voxels(orthanc), LESION)
    assert len(orthanc.json("/studies")) == 1
    for file in orthanc.files("SR") + orthanc.files("SEG"):
        document = pydicom.dcmread(io.BytesIO(file))
        assert document.ContentQualification == "RESEARCH"
        assert "research" in document.SeriesDescription


def test_a_study_goes_from_orthanc_through_a_reading_and_a_review_and_back(orthanc):
    add_study(orthanc, slices=12)
    with review_support.serving(Path(outlined_run(orthanc)), Path("study")) as link:
        review_support.Reader(link, "ana").draw(20, 18, 29, 21).judge().finish()
    corrected = LESION.copy()
    corrected[6, 18:22, 20:30] = True
    for stored in (2, 0):
        agreed = review_support.summary_of("study")["files"]["agreed"]
        assert gaze.export(agreed, dicomweb=orthanc.url)["stored"] == stored
    assert np.array_equal(stored_voxels(orthanc), corrected)


def test_sending_twice_stores_nothing_new_and_results_do_not_change_the_study(orthanc):
    add_study(orthanc, slices=12)
    gaze.export(outlined_run(orthanc), dicomweb=orthanc.url)
    orthanc.requests.clear()
    for format, files in (("sr", 2), ("seg", 1)):
        again = gaze.export("run", dicomweb=orthanc.url, format=format)
        assert (again["stored"], again["already_there"]) == (0, files)
    (folder,) = Pacs(orthanc.url, modality="CT").download()
    assert [each for each in orthanc.requests if each.method == "POST"] == downloads(orthanc) == []
    assert {pydicom.dcmread(each).Modality for each in folder.iterdir()} == {"CT"}


def test_a_run_with_no_traces_is_sent_once_too(orthanc):
    add_study(orthanc, slices=12)
    gaze.score(outlined_run(orthanc, repeats=2), vote=True, out="vote")
    sent = [gaze.export("vote", dicomweb=orthanc.url, format="seg")["stored"] for _ in range(2)]
    assert sent == [1, 0]
    assert np.array_equal(stored_voxels(orthanc), LESION)


def receipt(tag, uid="1.2"):
    item = {"00081155": {"vr": "UI", "Value": [uid]}, "00081197": {"vr": "US", "Value": [0xA700]}}
    body = json.dumps({tag: {"vr": "SQ", "Value": [item]}}).encode()
    return Message(202, body, {"Content-Type": "application/dicom+json"})


def test_a_partly_refused_store_fails_and_the_next_sends_the_rest(orthanc):
    refused, _ = (add_study(orthanc, day, slices=12) for day in ("20260301", "20260302"))
    outlined_run(orthanc)
    refusals = {"HTTP 409": Message(409), "A700": receipt("00081198"), "not confirm": Message(200)}
    orthanc.meddle = lambda request: request.path.endswith(f"studies/{refused}") and refusals[cause]
    for cause in refusals:
        done = run_gaze("export", "run", "--dicomweb", orthanc.url)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
        assert (len(orthanc.files("SEG")), len(orthanc.files("SR"))) == (1, 1)
    orthanc.meddle = None
    rest = gaze.export("run", dicomweb=orthanc.url)
    assert (rest["stored"], rest["already_there"]) == (2, 2)


def test_results_go_only_to_a_server_that_has_their_study(orthanc, limited):
    uid = add_study(orthanc, slices=12)
    outlined_run(orthanc)
    add_study(limited, StudyInstanceUID=uid, PatientID="SOMEONE-ELSE")
    with pytest.raises(PacsError, match="its study is not there, or is another patient's"):
        gaze.export("run", dicomweb=limited.url)
    assert len(limited.json("/instances")) == 1


def test_each_part_of_a_query_narrows_it(orthanc):
    first = add_study(orthanc, "20250101", AccessionNumber="A-1")
    second = add_study(orthanc, "20260301", Modality="MR")
    other = add_study(orthanc, "20260302", PatientID="P2")
    assert found(orthanc, patient="ZX81QQ") == sorted([first, second])
    assert found(orthanc, accession="A-1") == found(orthanc, date="..2025-01-01") == [first]
    assert found(orthanc, date="2026-03-01") == found(orthanc, modality="mr") == [second]
    assert found(orthanc, date="20260101..", modality="CT") == [other]
    Path("uids.txt").write_text(f"\ufeff{first}\r\n{other}\r\n\r\n{first}")
    assert found(orthanc, study="uids.txt") == found(orthanc, study=[other, first])
    with pytest.raises(InputError, match=r"no studies with StudyInstanceUID 1\.9"):
        found(orthanc, study=[first, "1.9"])


def test_an_id_is_matched_letter_for_letter(orthanc):
    ids = ["A*", "AB", "A?", "a*", "A,B", "A&x=1 +", "Å/1"]
    utf8 = {"SpecificCharacterSet": "ISO_IR 192"}
    uids = {each: add_study(orthanc, PatientID=each, **utf8) for each in ids}
    assert {each: found(orthanc, patient=each) for each in ids} == {k: [uids[k]] for k in ids}
    with pytest.raises(InputError, match="Wildcards"):
        found(orthanc, patient="*")


def test_one_id_under_two_issuers_is_two_patients(orthanc):
    add_study(orthanc, "20250101", IssuerOfPatientID="NORTH")
    south = add_study(orthanc, IssuerOfPatientID="SOUTH")
    with pytest.raises(InputError, match="--issuer"):
        found(orthanc, patient="ZX81QQ")
    alone = Pacs(orthanc.url, patient="ZX81QQ", issuer="SOUTH", prior=True).download()
    assert list(map(uid_in, alone)) == [south]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--dicomweb", "URL"], "Give --patient"),
        (["--dicomweb", "URL", "--patient", " "], "is empty"),
        (["--dicomweb", "URL", "--date", "03/01/2026"], "YYYY-MM-DD"),
        (["--dicomweb", "URL", "--study", "../1.2"], "study UIDs"),
        (["--dicomweb", "URL", "."], "one table"),
        (["--dicomweb", "http://me:hunter2@127.0.0.1/", "--patient", "1"], "GAZE_DICOMWEB_USER"),
        (["--patient", "1"], "give --dicomweb"),
    ],
)
def test_a_bad_query_is_refused_before_any_request(orthanc, arguments, cause):
    done = run_gaze("batch", "--out", "run", *(orthanc.url if a == "URL" else a for a in arguments))
    assert (done.returncode, cause in done.stderr, orthanc.requests) == (2, True, []), done.stderr
    assert "hunter2" not in done.stderr


def test_paged_replies_are_read_to_their_end(orthanc):
    uids = [add_study(orthanc, slices=5) for _ in range(5)]

    def two_at_a_time(request):
        if "?" not in request.path or "limit=" in request.path:
            return None
        start = int("".join(re.findall(r"offset=(\d+)", request.path)) or 0)
        reply = orthanc.ask(replace(request, path=re.sub(r"offset=\d+&", "", request.path)))
        return replace(reply, body=json.dumps(json.loads(reply.body)[start : start + 2]).encode())

    orthanc.meddle = two_at_a_time
    assert found(orthanc, modality="CT") == sorted(uids)
    assert len(list(Pacs(orthanc.url, study=uids[0]).download()[0].iterdir())) == 5


@pytest.mark.parametrize("ignored", ["offset", "StudyDate", "PatientID"])
def test_a_server_that_ignores_a_key_changes_no_result(orthanc, ignored):
    uids = [add_study(orthanc, f"2026030{day}") for day in range(1, 5)]
    add_study(orthanc, PatientID="P2")
    orthanc.meddle = lambda r: setattr(r, "path", re.sub(f"{ignored}=[^&]*", "", r.path))
    assert found(orthanc, patient="ZX81QQ", date="2026-03-02..") == sorted(uids[1:])


def test_a_servers_silent_limit_loses_no_slice(limited):
    (folder,) = Pacs(limited.url, study=add_study(limited, slices=12)).download()
    assert len(list(folder.iterdir())) == 12


def test_a_limited_search_is_asked_again_by_date_and_time(limited):
    days = [f"2026030{day}" for day in (1, 2, 3, 5, 6, 7, *[4] * 8)]
    uids = [add_study(limited, d, StudyTime=f"{n:02}3000.5") for n, d in enumerate(days)]
    assert found(limited, modality="CT") == sorted(uids)
    assert found(limited, date="2026-03-04") == sorted(uids[6:])


@pytest.mark.parametrize("day", ["", "19000101"])
def test_studies_that_dates_cannot_tell_apart_are_all_found_or_refused(orthanc, limited, day):
    uids = [add_study(orthanc, day) for _ in range(4)]
    assert found(orthanc, modality="CT") == sorted(uids)
    limited.add(*Path("sent").glob("*/*"))
    with pytest.raises(InputError, match="at most 3 studies"):
        found(limited, modality="CT")


@pytest.mark.parametrize("fault", ["with a length", "without a length", "busy"])
def test_a_dropped_reply_is_asked_for_again_and_never_read_as_whole(orthanc, fault):
    pacs, left = Pacs(orthanc.url, study=add_study(orthanc, slices=12)), [99]

    def drop(request):
        if request in downloads(orthanc)[5:] and (left.append(left.pop() - 1) or left[0] >= 0):
            reply = orthanc.ask(request)
            length = {"Content-Length": len(reply.body)} if fault == "with a length" else {}
            return Message(
                503 if fault == "busy" else 200, reply.body[:-500], reply.headers | length
            )
        return None

    orthanc.meddle = drop
    with pytest.raises(PacsError, match="no whole reply"):
        pacs.download()
    assert list(Path("cache").rglob("*.dcm")) == []
    left[0] = 2
    files = map(pydicom.dcmread, pacs.download()[0].iterdir())
    slices = sorted(files, key=lambda each: each.ImagePositionPatient[2])
    assert np.array_equal([each.pixel_array > 0 for each in slices], LESION)


def test_a_study_is_not_read_while_it_arrives_or_if_some_of_it_is_withheld(orthanc):
    pacs = Pacs(orthanc.url, study=(uid := add_study(orthanc, slices=3)))

    def arrive(request):
        if downloads(orthanc) == [request] and len(orthanc.json("/instances")) == 3:
            add_study(orthanc, StudyInstanceUID=uid)

    def withhold(request):
        if urlsplit(request.path).path.endswith(("/instances", "/metadata")):
            reply = orthanc.ask(replace(request, path=urlsplit(request.path).path))
            return Message(200, json.dumps(json.loads(reply.body)[:2]).encode(), reply.headers)
        return None

    page = Message(200, b"<h1>Log in</h1>", {"Content-Type": "text/html"})
    for meddle, cause in (
        (arrive, "arriving"),
        (withhold, "2 of the 4"),
        (lambda _: page, "not DIC"),
    ):
        orthanc.meddle = meddle
        with pytest.raises(PacsError, match=cause):
            pacs.download()
    assert list(Path("cache").rglob("*.dcm")) == []


def test_credentials_go_to_their_own_server_alone(orthanc, limited, monkeypatch, tmp_path):
    uid = add_study(orthanc)
    limited.add(*Path("sent").glob("*/*"))
    Path("netrc").write_text("default login me password from-netrc")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name, value in {"URL": orthanc.url, "USER": "me", "PASSWORD": "pässword"}.items():
        monkeypatch.setenv(f"GAZE_DICOMWEB_{name}", value)

    def logins(server):
        server.requests.clear()
        Pacs(server.url, study=uid).download()
        return {each.headers.get("Authorization") for each in server.requests}

    assert logins(orthanc) == {"Basic " + base64.b64encode("me:pässword".encode()).decode()}
    monkeypatch.setenv("GAZE_DICOMWEB_TOKEN", "t0ken\n")
    assert (logins(orthanc), logins(limited)) == ({"Bearer t0ken"}, {None})
    reached = []
    with serving(lambda request: reached.append(request) or Message()) as elsewhere:
        orthanc.meddle = lambda _: Message(307, headers={"Location": elsewhere})
        with pytest.raises(PacsError, match="No redirect is followed"):
            logins(orthanc)
    assert reached == []
    orthanc.meddle = lambda _: Message(401)
    with pytest.raises(InputError, match="GAZE_DICOMWEB_TOKEN"):
        logins(orthanc)


def test_no_identifier_or_credential_reaches_the_model_or_the_run(orthanc, monkeypatch):
    add_study(orthanc, "20190704", AccessionNumber="ACC-OLD")
    uid = add_study(orthanc, "20210815", AccessionNumber="ACC-NEW")
    monkeypatch.setenv("GAZE_DICOMWEB_URL", orthanc.url)
    monkeypatch.setenv("GAZE_DICOMWEB_TOKEN", "s3cret-t0ken")
    Path("truth.csv").write_text(
        f"id,StudyInstanceUID,Accession,diagnosis\nc1,{uid},ACC-NEW,glioma"
    )
    with serve(lambda request: ANSWER if "caption" in str(request) else DIAGNOSED) as server:
        given = ["--dicomweb", orthanc.url, "--prior", "--model", "m", "--base-url", server.url]
        for command in (["eval", "truth.csv"], ["batch", "--accession", "ACC-NEW"]):
            done = run_gaze(*command, *given, "--out", f"out/{command[0]}")
            assert done.returncode == 0, done.stderr
    assert [len(studies_read(f"out/{name}")[0]) for name in ("eval", "batch")] == [2, 2]
    files = [each for each in Path("out").rglob("*") if each.is_file()]
    kept = repr([server.requests, files, [each.read_bytes() for each in files]])
    secrets = [
        "s3cret-t0ken",
        "ZX81QQ",
        "Testpatient",
        "19570314",
        "ACC-",
        "1.2.826.7",
        orthanc.url,
    ]
    assert [each for each in (*secrets, "20190704", "2021-08-15") if each in kept] == []


def test_a_table_with_truth_is_scored_and_each_unknown_study_is_named(orthanc):
    uids = [add_study(orthanc, AccessionNumber=each) for each in ("007", "B", "TWO", "TWO")]
    rows = ["id,accession_number,diagnosis", "a,007,glioma", "b,B,stroke"]
    Path("truth.csv").write_text("\n".join(rows))
    options = {"dicomweb": Pacs(orthanc.url), "adapter": Scripted(DIAGNOSED)}
    summary = gaze.evaluate_sync("truth.csv", "run", **options)
    assert summary["metrics"]["top1"]["value"] == 0.5
    assert studies_read() == sorted([each] for each in uids[:2])
    cases = map(json.loads, Path("run/cases.jsonl").read_text().splitlines())
    assert [each["group"] for each in cases] == ["a", "a"]
    Path("truth.csv").write_text("\n".join([*rows, "c,7,glioma", "d,TWO,glioma", "e,,glioma"]))
    with pytest.raises(InputError, match=r"(?s)id c.*no studies.*id d.*2 studies.*id e.*name a"):
        gaze.evaluate_sync("truth.csv", "other", **options)


def test_the_prior_is_the_latest_earlier_study_that_is_comparable(orthanc):
    def prior_of(uid):
        return [uid_in(each) for each in Pacs(orthanc.url, study=uid, prior=True).download()[1:]]

    now = add_study(orthanc, "20260301", StudyTime="120000", Laterality="L", StudyDescription="CT1")
    for day, tags in [
        ("20260302", {}),
        ("20260301", {"StudyTime": "1201"}),
        ("20260301", {}),
        ("", {}),
        ("20260220", {"Modality": "MR"}),
        ("20260220", {"BodyPartExamined": "CHEST", "StudyDescription": "CT1"}),
        ("20260220", {"BodyPartExamined": ""}),
        ("20260220", {"Laterality": "R"}),
        ("20260220", {"PatientID": "ZX81QQ2"}),
        ("20260220", {"PatientBirthDate": "19800101"}),
    ]:
        add_study(orthanc, day, **tags)
    assert prior_of(now) == []
    for day, tags in [
        ("20200101", {}),
        ("20240101", {"BodyPartExamined": "BRAIN"}),
        ("20250101", {"BodyPartExamined": "", "StudyDescription": "ct1"}),
        ("20260301", {"StudyTime": "0800"}),
    ]:
        latest = add_study(orthanc, day, **tags)
        assert prior_of(now) == [latest]
    nobody = {"PatientID": "ANON", "PatientName": "Anonymous"}
    assert (
        prior_of([add_study(orthanc, day, **nobody) for day in ("20200101", "20210101")][1]) == []
    )


@pytest.mark.parametrize(
    ("day", "told"), [("20260219", "10 days earlier"), ("20260301", "(prior)")]
)
def test_the_model_is_told_which_study_is_the_prior(orthanc, day, told):
    add_study(orthanc, day, StudyTime="0800", SeriesDescription="axial")
    uid = add_study(orthanc, "20260301", StudyTime="1400", SeriesDescription="coronal")
    with serve(ANSWER) as server:
        given = [
            "--dicomweb",
            orthanc.url,
            "--study",
            uid,
            "--model",
            "m",
            "--base-url",
            server.url,
        ]
        for command in ("analyze", "batch"):
            done = run_gaze(command, *given, "--out", command, "--prior")
            assert done.returncode == 0, done.stderr
            said = str(server.requests.pop())
            assert re.search(rf"coronal \(current\).*axial[^\n]{{0,20}}{re.escape(told)}", said)


def test_a_run_notes_the_studies_with_no_prior_and_a_sample_downloads_only_its_own(orthanc):
    first, second, third = (add_study(orthanc, f"202{year}0101") for year in range(3))
    read(Pacs(orthanc.url, modality="CT"), "sample", max_samples=1)
    assert len(downloads(orthanc)) == 1
    summary = read(Pacs(orthanc.url, modality="CT", prior=True), series="CT")
    assert "no comparable prior: 1 (study-" in summary["note"]
    assert studies_read() == sorted([[first], [second, first], [third, second]])


def test_a_study_or_a_prior_that_lacks_the_series_is_noted(orthanc):
    first, _, third, fourth = (
        add_study(orthanc, f"202{year}0101", SeriesDescription=text)
        for year, text in enumerate(["axial", "coronal", "axial", "axial"])
    )
    note = read(Pacs(orthanc.url, modality="CT", prior=True), series="axial")["note"]
    assert "as they have no such series: 1 (study-" in note
    assert "a prior or another visit that has no such series: 1 (study-" in note
    assert studies_read() == sorted([[first], [third], [fourth, third]])
    given = "--dicomweb", orthanc.url, "--study", third, "--series", "axial", "--model", "m"
    with serve(ANSWER) as server:
        done = run_gaze("analyze", *given, "--base-url", server.url, "--prior")
    assert (done.returncode, "No series fits" in done.stderr, server.requests) == (2, True, [])


def test_a_study_that_grew_is_fetched_anew_while_its_run_resumes_and_exports(orthanc):
    uid = add_study(orthanc, slices=12)
    outlined_run(orthanc)
    add_study(orthanc, StudyInstanceUID=uid, Modality="MR")
    orthanc.requests.clear()
    outlined_run(orthanc)
    assert downloads(orthanc) == []
    assert len(list(Pacs(orthanc.url, study=uid).download()[0].iterdir())) == 13
    gaze.export("run", dicomweb=orthanc.url)
    assert np.array_equal(stored_voxels(orthanc), LESION)


def test_the_cache_is_private_and_gives_up_only_what_no_run_needs(orthanc, monkeypatch):
    pacs = [Pacs(orthanc.url, study=add_study(orthanc, slices=4)) for _ in range(3)]
    (first,), (second,) = pacs[0].download("first"), pacs[1].download("second")
    assert Path("cache/pacs").stat().st_mode & 0o077 == 0
    size = sum(each.stat().st_size for each in first.iterdir())
    monkeypatch.setenv("GAZE_DICOMWEB_CACHE_GB", str(2.5 * size / 1e9))
    pacs[1].download("also second")
    shutil.rmtree("second")
    with pytest.raises(InputError, match="GAZE_DICOMWEB_CACHE_GB"):
        pacs[2].download("third")
    shutil.rmtree("also second")
    (third,) = pacs[2].download("third")
    assert [each.exists() for each in (first, second, third)] == [True, False, True]
    assert len(list(Path("cache").rglob("*.dcm"))) == 8
