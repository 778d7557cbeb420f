"""Reader studies through the app's own requests: its guards, its saving, and what follows."""

import io
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import highdicom
import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
from PIL import Image
from review_support import (
    HEIGHTS,
    STRAY_BOX,
    TRUE_BOX,
    Reader,
    ct_run,
    fetch,
    flat_run,
    lesion,
    model,
    reviewing,
    serving,
    summary_of,
)
from studies import LESION, block, head, save_volume, write_rows
from support import blob, run_gaze

import gaze
from gaze.runs.run import Run

FLAT = (0, None, 0, None)


@pytest.fixture(scope="module", autouse=True)
def few_resamples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gaze.scoring.statistics._draws", lambda _: range(100))
        yield


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    return flat_run(tmp_path_factory.mktemp("flat"))


@pytest.fixture(scope="module")
def ct(tmp_path_factory):
    return ct_run(tmp_path_factory.mktemp("ct"), count=3)


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


def rescored(run, truth, **options):
    """Return the cases of a run with its new truth, and each one's scores."""
    out = Path(truth).with_name("rescored")
    gaze.score(run, truth=truth, out=out, **options)
    episodes = Run.open(out).episodes()
    return {e.row.case.id: e.row.case for e in episodes}, {
        e.row.case.id: e.scores for e in episodes
    }


def test_a_request_needs_the_token_a_loopback_host_and_the_apps_own_origin(flat, study):
    with serving(flat, study) as link:
        root, action = link.rsplit("/", 2)[0], f"{link}api/action?reader=a"
        rating = json.dumps({"part": "rating", "value": 3}).encode()
        refused = [
            fetch(f"{root}/"),
            fetch(f"{link[:-2]}/api/worklist?reader=a"),
            fetch(f"{root}/%C3%A9/main.js"),
            fetch(link, Host="rebound.example"),
            fetch(link, Host="localhost.example"),
            fetch(link, Origin="http://127.0.0.1:1"),
            fetch(action, rating),
            fetch(action, rating, Origin="null"),
        ]
        assert [status for status, *_ in refused] == [403] * len(refused)
        assert not (study / "readers").exists()
        assert fetch(f"{link}..%2Fserver.py")[0] == 404
        status, headers, _ = fetch(link)
        assert (status, headers["Content-Security-Policy"][:18]) == (200, "default-src 'none'")
        assert fetch(action, rating, Origin=root)[0] == 200


def test_bad_requests_are_refused_and_save_nothing(ct, study):
    off = {"place": [0, "axial", 6, None], "box": [900, 900, 950, 950]}
    with serving(ct, study) as link:
        ana = Reader(link, "../../Ana")
        replies = [
            *(ana.send("case", case=case) for case in (3, -1, "p0")),
            *(ana.send("picture", **q) for q in ({"slice": 12}, {"image": 1}, {"low": "nan"})),
            ana.send("action", {"part": "rating", "value": 6}),
            ana.send("action", {"part": "rating", "value": True}),
            ana.send("action", {"part": "rating", "value": 3, "side": 1}),
            ana.send("action", {"part": "preference", "value": 1}),
            ana.send("action", {"part": "finding", "key": "0", "boxing": off}),
            ana.send("action", {"part": "finding", "key": "7", "verdict": "accepted"}),
            ana.send("action", {"part": "comment", "value": "x" * 100_001}),
            ana.send("action", {"part": "done"}),
            Reader(link, "..").send("worklist"),
        ]
        assert all(400 <= status < 500 for status, *_ in replies), replies
        assert not list(study.glob("readers/*.jsonl"))
        ana.finish()
    assert [each.name for each in study.glob("readers/*.jsonl")] == ["ana.jsonl"]


def test_the_terminal_alone_learns_where_a_scan_should_be(tmp_path, study, caplog):
    run, moved = flat_run(tmp_path, count=1), tmp_path / "moved"
    moved.mkdir()
    (tmp_path / "secret-scan.png").rename(moved / "secret-scan.png")
    with serving(run, study) as link:
        status, _, text = Reader(link, "ana").send("case")
    assert (status, b"secret" in text, "--images" in caplog.text) == (422, False, True)
    with serving(run, study, images=moved) as link:
        picture = Reader(link, "ana").send("picture")[2]
    assert np.array_equal(Image.open(io.BytesIO(picture)), blob())


def test_burned_in_text_is_masked_as_it_was_for_the_model(data, tmp_path, study):
    scan, answer = data / "body/burned_in/burned_g01.dcm", {"caption": "A", "diagnoses": ["b"]}
    adapter = model(answer | {"findings": [], "confidence": 0.5})
    gaze.batch_sync([scan], tmp_path / "run", adapter=adapter, arm="structured")
    (image,) = gaze.Trace.read(next(tmp_path.glob("run/traces/*"))).record.start.images
    with serving(tmp_path / "run", study) as link:
        shown = np.asarray(Image.open(io.BytesIO(Reader(link, "ana").send("picture")[2])))
    assert image.masked
    for each in image.masked:
        x1, y1, x2, y2 = (round(edge * shown.shape[1] / image.size[0]) for edge in each.box)
        assert np.ptp(shown[y1 + 3 : y2 - 3, x1 + 3 : x2 - 3], axis=(0, 1)).max() == 0


def test_each_reader_has_an_order_of_their_own_which_the_seed_fixes(flat, tmp_path):
    def order(folder, name, seed):
        with serving(flat, tmp_path / folder, seed=seed) as link:
            return Reader(link, name).beds()

    first = order("one", "Ana Li", 7)
    assert sorted(first) == list(range(6))
    assert first == order("one", " ana  LI", None) == order("two", "Ana Li", 7)
    assert order("one", "Bo", 7) != first != order("three", "Ana Li", 8)


def test_a_kill_and_a_line_that_it_cut_short_lose_nothing_that_was_saved(flat, study):
    with reviewing(flat, "--out", study) as app:
        Reader(app.link, "ana").open(2).judge("accepted", "rejected").finish(5)
        app.kill()
    log = study / "readers/ana.jsonl"
    rating = next(line for line in log.read_bytes().splitlines() if b"rating" in line)
    for torn in (rating[:40], rating.replace(b'"value":5', b'"value":1')):
        log.write_bytes(before := log.read_bytes() + torn)
        with serving(flat, study) as link:
            state = Reader(link, "ana").open(2).do("comment", value="Later.").state
        assert (state["sides"][0]["rating"], state["done"], state["comment"]) == (5, True, "Later.")
        assert log.read_bytes().startswith(before)


def test_two_servers_and_two_readers_write_at_once(flat, study):
    def work(link, name, first):
        reader = Reader(link, name).open(0)
        for number in range(first, first + 15):
            boxing = {"place": FLAT, "box": [number, 1, number + 5, 9]}
            reader.do("finding", key=f"new-{number}", boxing=boxing)

    with serving(flat, study) as one, serving(flat, study) as other, ThreadPoolExecutor() as pool:
        list(pool.map(work, [one, other, one], ["ana", "ana", "bo"], [0, 15, 0]))
        seen = [Reader(link, n).open(0).get("case") for link, n in ((one, "ana"), (other, "bo"))]
    assert [len(each["state"]["sides"][0]["findings"]) for each in seen] == [32, 17]


def test_a_review_of_version_1_still_opens(tmp_path):
    stored = Path(shutil.copytree(Path(__file__).with_name("stored"), tmp_path / "stored"))
    found = summary_of(stored / "review-1")
    assert found["readers"].keys() == {"ana"}
    assert found["runs"][0]["metrics"]["findings_corrected"]["value"] == 0.5
    assert found["comments"][0]["comment"] == "The outline was too small."
    outlined, boxed = map(json.loads, Path(found["files"]["truth"]).read_text().splitlines())
    assert nibabel.load(stored / "review-1/truth" / outlined["mask"]).get_fdata().sum() == 272
    assert [(each["box"], each["image"]) for each in boxed["boxes"]] == [([0, 0, 9, 9], 1)]
    file = stored / "review-1/study.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 2}))
    assert "Upgrade GAZE" in run_gaze("review", file.parent, "--summary").stderr


def test_only_what_a_reader_settled_in_a_finished_case_becomes_truth(flat, study):
    with serving(flat, study) as link:
        ana = Reader(link, "ana")
        ana.open(0).judge("accepted", "accepted").do("field", key="/diagnoses", verdict="accepted")
        ana.open(1).judge("rejected").do("field", key="/diagnoses", verdict="rejected").finish(1)
        ana.open(2).judge("rejected", "accepted", complete=False).finish()
        ana.open(3).judge("rejected", "rejected").finish().judge("accepted")
        assert "has no truth yet" in run_gaze("score", flat, "--truth", study, "--out", "x").stderr
        ana.open(4).do("field", key="/diagnoses", value="meningioma\nglioma").finish()
        ana.open(5).judge("rejected", "accepted").finish()
    cases, _ = rescored(flat, study)
    truth = [(list(map(list, each.boxes)), each.diagnosis) for each in cases.values()]
    old = [TRUE_BOX], "ependymoma"
    assert truth == [old] * 4 + [([TRUE_BOX], "meningioma"), ([STRAY_BOX], "ependymoma")]
    files = summary_of(study)["files"]
    assert [bool(r.prediction) for r in Run.open(files["agreed"]).rows] == [0] * 5 + [1]
    gaze.evaluate_sync(files["truth"], study.with_name("again"), adapter=model({"findings": []}))


def test_a_verdict_does_not_pass_to_a_run_that_was_made_again(tmp_path, study):
    run = flat_run(tmp_path, count=1)
    with serving(run, study) as link:
        Reader(link, "ana").judge("accepted", "accepted").finish()
    shutil.rmtree(run)
    flat_run(tmp_path, count=1, label="cyst")
    assert summary_of(study)["readers"] == {"ana": {"finished": 0}}


def test_readers_who_disagree_change_nothing_until_most_agree(flat, study):
    def read(name, stray, diagnosis, right):
        reader = Reader(link, name).open(0).judge("accepted", stray)
        reader.do("finding", key="0", boxing={"place": FLAT, "box": [60, 40, right, 90]})
        reader.do("field", key="/diagnoses", **diagnosis).finish()

    with serving(flat, study) as link:
        read("ana", "accepted", {"verdict": "accepted"}, 122)
        read("bo", "rejected", {"verdict": "rejected"}, 124)
        assert summary_of(study)["disputed"] == {"ependymoma-0": ["diagnoses", "findings"]}
        with pytest.raises(gaze.InputError, match="no truth yet"):
            rescored(flat, study)
        read("cy", "rejected", {"value": "Glioma."}, 140)
    case = rescored(flat, study)[0]["ependymoma-0"]
    assert (case.boxes, case.diagnosis) == (((60, 40, 124, 90),), "glioma")


def test_the_summary_has_acceptance_with_intervals_and_agreement(flat, study):
    ratings = {"ana": [1, 2, 3, 4, 5, 5], "bo": [1, 3, 3, 5, 4, 5]}
    with serving(flat, study) as link:
        for name, own in ratings.items():
            for bed, rating in enumerate(own):
                stray = "accepted" if name == "bo" and bed < 3 else "rejected"
                Reader(link, name).open(bed).judge("accepted", stray).finish(rating)
    found = summary_of(study)
    figures, agreement = found["runs"][0]["metrics"], found["agreement"]
    accepted = figures["findings_accepted"]
    assert (accepted["value"], accepted["n"]) == (15 / 24, 24)
    assert accepted["low"] < 15 / 24 < accepted["high"]
    assert figures["rating"]["value"] == pytest.approx(41 / 12)
    assert agreement["verdict_same"]["value"] == 9 / 12
    # Of 24 verdicts, 15 accept and 9 reject, and 3 of the 12 pairs differ.
    assert agreement["verdict_alpha"]["value"] == pytest.approx(1 - 23 * 3 / (15 * 9))
    marks = np.array(list(ratings.values()))
    by_chance = 2 * marks.var(ddof=1)
    assert agreement["rating_alpha"]["value"] == pytest.approx(1 - (3 / 6) / by_chance)
    assert agreement["lesion_f1"]["value"] == 12 / 15
    assert "findings_accepted    0.625" in run_gaze("review", study, "--summary").stdout


def test_an_unaided_reading_is_a_run_to_compare(flat, study):
    with serving(flat, study, unaided=True) as link:
        ana = Reader(link, "ana")
        assert b"glioma" not in ana.send("case")[2]
        assert b"fill in diagnoses, confidence" in ana.send("action", {"part": "done"})[2]
        for bed in range(5):
            ana.open(bed).do("finding", key="a", boxing={"place": FLAT, "box": TRUE_BOX}, seconds=7)
            ana.do("field", key="/diagnoses", value="ependymoma")
            ana.do("field", key="/confidence", value="0.9").do("done", seconds=bed)
            ana.do("time", seconds=100)
    found = summary_of(study)
    assert found["readers"]["ana"]["reading_seconds"]["value"] == 9
    (person,) = gaze.compare(flat, found["files"]["runs"]["ana"])["runs"]
    assert (person["model"], person["arm"], person["failures"]) == (
        "ana",
        "unaided",
        {"not_run": 1},
    )
    assert person["metrics"]["top1"]["difference"] == pytest.approx(5 / 6)
    scored = gaze.score(found["files"]["runs"]["ana"])
    assert (scored["metrics"]["hit50"]["value"], "9 s" in scored["note"]) == (5 / 6, True)
    own = found["files"]["runs"]["ana"]
    told = [run_gaze("compare", flat, own).stderr, run_gaze("score", own).stderr]
    for text in (*told, Path(own, "report.html").read_text("utf-8")):
        assert "have not been settled by the reader(s), and score zero" in text
        assert "continue the study with `gaze review`" in text
        assert "was stopped" not in text


def test_a_report_is_edited_by_its_headings(tmp_path, study):
    Image.fromarray(blob()).save(tmp_path / "scan.png")
    rows = (
        {"id": n, "image": "scan.png", "history": f"Bed {n}.", "report": "Clear."} for n in "01"
    )
    report = {"findings": "The lungs are clear.", "impression": "Normal."}
    adapter, run = model({"report": report, "findings": []}), tmp_path / "run"
    gaze.evaluate_sync(write_rows(tmp_path / "c.jsonl", *rows), run, adapter=adapter, max_turns=1)
    with serving(run, study) as link:
        ana = Reader(link, "ana")
        for bed in (0, 1):
            ana.open(bed).do("field", key="/report/findings", value="Left effusion.").finish()
        ana.do("field", key="/report/impression", verdict="accepted").finish()
    cases, _ = rescored(run, study)
    assert [c.report for c in cases.values()] == [
        "Clear.",
        "Findings: Left effusion.\n\nImpression: Normal.",
    ]


def corrected_lesion():
    voxels = lesion()
    voxels[6, 10:18, 20:30], voxels[8] = True, False
    return voxels


def correct(reader):
    reader.draw(20, 14, 29, 17)
    boxing = {"place": [0, "axial", 6, None], "box": [20, 10, 40, 18], "slices": [4, 7]}
    return reader.do("finding", key="0", boxing=boxing)


def test_a_corrected_outline_becomes_truth_a_seg_and_a_report(ct, study, tmp_path):
    with serving(ct, study) as link:
        ana = Reader(link, "ana")
        correct(ana.open(0)).draw(0, 0, 49, 39, erase=True).do("finding", key="0", undo=True)
        ana.judge().finish()
        ana.open(1).judge("rejected").finish()
    voxels, (cases, scores) = corrected_lesion(), rescored(ct, study)
    dice = 2 * (voxels & lesion()).sum() / (voxels.sum() + lesion().sum())
    assert [each["dice"] for each in scores.values()] == pytest.approx([dice, 0, 1])
    assert [each.lesions for each in cases.values()] == [(voxels.sum() * 0.006,), (), (2.4,)]
    done = gaze.export(summary_of(study)["files"]["runs"]["ana"], tmp_path / "sr", format="sr")
    assert [each["id"] for each in done["skipped"]] == ["p2"]
    seg = highdicom.seg.segread(next(tmp_path.glob("sr/p0*seg-1.dcm")))
    slices = sorted(map(pydicom.dcmread, ct.parent.glob("ct/*")), key=lambda s: s[0x200032][2])
    uids = [each.SOPInstanceUID for each in slices]
    read = seg.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
    assert np.array_equal(read[..., 0], voxels)
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    report = highdicom.sr.srread(tmp_path / "sr/p0.dcm")
    assert len(report.content.get_volumetric_roi_measurement_groups()) == 1
    assert b"The answer of ana in a reader study" in (tmp_path / "sr/p0.dcm").read_bytes()


@pytest.mark.parametrize("heights", [HEIGHTS, [z + 2 * (z > 16) for z in HEIGHTS]])
def test_a_stroke_on_another_plane_lands_on_the_same_voxels(heights, tmp_path, study):
    with serving(ct_run(tmp_path, 1, heights), study) as link:
        ana = Reader(link, "ana")
        rows = ana.get("case")["images"][0]["planes"][1]["size"][1]
        ana.draw(30, 0, 49, rows, place=(0, "coronal", 13, None), erase=True)
        (shapes,) = ana.get("shapes", image=0, plane="axial")
    corners = {(20, 10), (20, 14), (30, 14), (30, 13), (40, 13), (40, 10)}
    rims = {at: set(map(tuple, rim)) for at, (rim,) in shapes["0"]["rims"].items()}
    assert rims == dict.fromkeys("45678", corners)


def test_the_outline_of_several_readers_is_what_most_of_them_drew(ct, study):
    with serving(ct, study) as link:
        correct(Reader(link, "ana").open(0)).judge().finish()
        correct(Reader(link, "bo").open(0)).draw(45, 10, 46, 13).judge().finish()
        Reader(link, "cy").open(0).judge("accepted").finish()
    assert rescored(ct, study)[0]["p0"].lesions == (corrected_lesion().sum() * 0.006,)
    assert 0.8 < summary_of(study)["agreement"]["dice"]["value"] < 1


def test_another_systems_mask_is_reviewed_lesion_by_lesion(ct, study, tmp_path):
    gaze.export(ct, tmp_path / "masks", format="nifti")
    gaze.score(ct.parent / "ct.jsonl", predictions=tmp_path / "masks", out=tmp_path / "theirs")
    with serving(tmp_path / "theirs", study) as link:
        (found,) = Reader(link, "ana").get("case")["state"]["sides"][0]["findings"]
    assert (found["box"], found["slices"], found["volume_ml"]) == ([20, 10, 40, 14], [4, 8], 2.4)


def save_as_slicer(path, voxels, names=("Segment_1",)):
    """Save a cropped block as Slicer does, here with its axes swapped and one of them reversed."""
    block = voxels[3:10, 8:20, 15:45].astype(np.uint8)[::-1]
    header = {"space": "left-posterior-superior", "space origin": [15, 16, 27]}
    header["space directions"] = [[0, 0, -3], [0, 2, 0], [1, 0, 0]]
    for at, name in enumerate(names):
        header |= {f"Segment{at}_Name": name, f"Segment{at}_LabelValue": at + 1}
        header[f"Segment{at}_Layer"] = 0
    nrrd.write(str(path), block, header)


@pytest.mark.parametrize("name", ["p0.seg.nrrd", "p0.nii.gz.seg.nrrd", "p0-label.nii", "p0.nii.gz"])
def test_exported_masks_that_were_edited_are_truth(name, ct, tmp_path):
    masks, voxels = tmp_path / "masks", corrected_lesion()
    gaze.export(ct, masks, format="nifti")
    with pytest.raises(gaze.InputError, match="has changed since it was exported"):
        rescored(ct, masks)
    if "nrrd" in name:
        save_as_slicer(masks / name, voxels + (voxels & ~lesion()) * 1, ("Segment_1", "Segment_2"))
    else:
        edited = nibabel.Nifti1Image(
            voxels.T.astype("u1"), nibabel.load(masks / "p0.nii.gz").affine
        )
        nibabel.save(nibabel.as_closest_canonical(edited).slicer[5:, 2:], masks / name)
    os.utime(masks / "p1.nii.gz")
    cases, scores = rescored(ct, masks)
    dice = 2 * (voxels & lesion()).sum() / (voxels.sum() + lesion().sum())
    assert scores["p0"]["dice"] == pytest.approx(dice)
    assert [Path(each.mask).name for each in cases.values()] == [name, "p1.nii.gz", "true.nii"]


def test_a_segment_that_is_named_as_an_organ_is_no_lesion(ct, tmp_path):
    (masks := tmp_path / "masks").mkdir()
    save_as_slicer(masks / "p0.seg.nrrd", 2 - lesion(), ("tumour", "liver"))
    assert rescored(ct, masks)[1]["p0"]["dice"] == 1


def test_a_study_is_not_mixed_with_another_or_with_other_files(flat, ct, study, tmp_path):
    with serving(flat, study):
        pass
    (tmp_path / "notes.txt").write_text("mine")
    for arguments, cause in [
        ((ct, "--out", study), "other runs or options"),
        ((flat, "--unaided", "--out", study), "other runs or options"),
        ((flat, "--out", tmp_path), "holds other files"),
        ((flat, ct, "--out", tmp_path / "new"), "no case that each"),
        ((flat, flat), "different runs"),
        ((tmp_path,), "not a run folder"),
        ((ct, "--summary"), "There is no study"),
    ]:
        done = run_gaze("review", *arguments)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert sorted(each.name for each in tmp_path.iterdir()) == ["notes.txt", "study"]


def test_a_prior_is_named_and_linked_and_a_finding_stays_on_its_visit(tmp_path, study):
    scans = [
        save_volume(tmp_path / f"{n}.nii", head(block(*LESION)), (4, 4, 4), shift=(0, 0, n))
        for n in (0, 20)
    ]
    row = {"id": "a", "images": list(map(str, scans)), "visits": "90|0", "boxes": []}
    cases, run = write_rows(tmp_path / "cases.jsonl", row), tmp_path / "run"
    gaze.evaluate_sync(cases, run, adapter=model({"findings": []}), arm="structured")
    with serving(run, study) as link:
        ana = Reader(link, "ana")
        current, prior = ana.get("case")["images"]
        ana.draw(5, 5, 9, 9, place=(1, "axial", 20, None), key="old")
        stroke = {"place": (0, "axial", 20, None), "points": [(5, 5)], "radii": (2, 2)}
        assert ana.send("action", {"part": "finding", "key": "old", "stroke": stroke})[0] == 409
        assert ana.get("shapes", image=0, plane="axial") == [{"old": {}}]
        ana.judge().finish()
    assert ("(current)" in current["title"], "90 days earlier" in prior["title"]) == (True, True)
    assert np.array(current["links"][1])[:3, 3] == pytest.approx([0, 0, 20], abs=1)
    case = rescored(run, study)[0]["a"]
    assert (case.mask, [each.place.image for each in case.findings]) == (None, [1])


def test_a_box_cannot_outgrow_its_outline_and_cuts_only_where_it_shrinks(ct, study):
    def boxing(*box, slices=(4, 8)):
        return {"place": [0, "axial", 6, None], "box": box, "slices": slices}

    with serving(ct, study) as link:
        ana = Reader(link, "ana").open(0)
        for larger in (boxing(20, 10, 45, 14), boxing(20, 10, 40, 14, slices=(4, 10))):
            status, _, why = ana.send("action", {"part": "finding", "key": "0", "boxing": larger})
            assert (status, b"brush" in why) == (409, True)
        (whole,) = ana.get("case")["state"]["sides"][0]["findings"]
        (half,) = ana.do("finding", key="0", boxing=boxing(20, 10, 30, 14)).state["sides"][0][
            "findings"
        ]
    assert half["volume_ml"] == pytest.approx(whole["volume_ml"] / 2)


def test_rejecting_a_text_keeps_what_was_typed(flat, study):
    with serving(flat, study) as link:
        ana = Reader(link, "ana").open(0).do("field", key="/diagnoses", value="cyst")
        texts = ana.do("field", key="/diagnoses", verdict="rejected").state["sides"][0]["texts"]
    assert texts["/diagnoses"] == {"verdict": "rejected", "text": "cyst"}


def test_with_no_preference_a_correction_wins_on_either_side(flat, tmp_path, study):
    with reviewing(flat, flat_run(tmp_path, "beta-run"), "--out", study) as app:
        for bed in range(6):
            ana = Reader(app.link, "ana").open(bed)
            ana.do("field", key="/diagnoses", side=bed % 2, value="cyst")
            ana.do("field", key="/diagnoses", side=1 - bed % 2, verdict="accepted")
            ana.do("preference", value=-1).do("done")
    assert {case.diagnosis for case in rescored(flat, study)[0].values()} == {"cyst"}
