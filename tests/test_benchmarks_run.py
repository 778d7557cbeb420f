"""Each benchmark, from its published layout through the runner to a loopback model."""

import json

import pytest
from benchmark_folders import FOLDERS, agentclinic, knowing, nova, picture, write, write_lines
from support import Call, last_text, run_gaze, serve, text_in, tool_names, turn_of

import gaze
from gaze import evaluate_sync, score
from gaze.datasets import BENCHMARKS, find_benchmark
from gaze.literature.indexing import build_index

HEADLINES = {
    "nova": ("map50", "map50_95", "coco_ap50", "hit50", "top1", "top5", "rouge_l"),
    "vqa-rad": ("accuracy", "closed_accuracy", "open_accuracy", "token_f1"),
    "pubmedqa": ("accuracy", "macro_f1"),
    "gemex": ("accuracy", "region_f1", "map50", "map50_95"),
    "agentclinic": ("top1", "top5"),
}


@pytest.fixture(autouse=True)
def cache(clean_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("GAZE_CACHE_DIR", str(tmp_path / "cache"))


def cases_in(name, folder, **options):
    benchmark, data = find_benchmark(name, folder, **options)
    return list(benchmark.load(data))


def run(name, folder, out, *, right=True, options=None, **settings):
    cases = cases_in(name, folder, **options or {})
    with serve(knowing(cases, right=right)) as server:
        adapter = gaze.OpenAIAdapter("made-up", base_url=server.url)
        summary = evaluate_sync(
            name,
            out,
            data=folder,
            benchmark_options=options,
            adapter_factory=lambda: adapter,
            **settings,
        )
    assert (summary["answered"], summary["failed"]) == (len(cases), 0)
    return summary, server.requests, cases


def values(summary, names):
    return {name: summary["metrics"][name]["value"] for name in names}


def shown(requests):
    return "\n".join(text_in(message) for request in requests for message in request["messages"])


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_model_that_knows_the_truth_gets_full_marks_from_the_command(name, tmp_path):
    folder = FOLDERS[name](tmp_path / "data")
    cases = cases_in(name, folder)
    with serve(knowing(cases)) as server:
        model = ("--model", "made-up", "--base-url", server.url)
        done = run_gaze("eval", name, "--data", folder, "--out", tmp_path / "run", *model, "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert summary["answered"] == len(cases)
    assert values(summary, HEADLINES[name]) == pytest.approx(dict.fromkeys(HEADLINES[name], 1))
    assert summary["note"]

    sent = json.dumps(server.requests).lower()
    secrets = ["telltale", "eurorad", "made-up history", "left hilum", "9000000"]
    for case in cases:
        secrets += [case.diagnosis, case.caption, *(image.split("/")[-1] for image in case.images)]
        secrets += [case.answer] if len(case.answer or "") > 5 else []
    assert [each for each in secrets if each and json.dumps(each.lower())[1:-1] in sent] == []
    assert score(tmp_path / "run")["metrics"] == summary["metrics"]


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_wrong_model_gets_nothing_in_a_single_turn(name, tmp_path):
    folder = FOLDERS[name](tmp_path / "data")
    summary, requests, cases = run(name, folder, tmp_path / "run", right=False, max_turns=1)
    assert values(summary, HEADLINES[name]) == dict.fromkeys(HEADLINES[name], 0)
    assert len(requests) == len(cases)


def test_one_nova_task_asks_and_scores_only_that_task(tmp_path):
    options = {"task": "localisation", "with_history": True}
    summary, requests, _ = run("nova", nova(tmp_path / "data"), tmp_path / "run", options=options)
    assert summary["metrics"]["map50"]["value"] == 1
    assert not {"top1", "rouge_l"} & set(summary["metrics"])
    assert "two weeks of hiccups" in shown(requests)
    assert '"diagnoses"' not in shown(requests)


def test_agentclinic_tells_the_record_only_when_asked(tmp_path):
    folder = agentclinic(tmp_path / "data")
    _, requests, _ = run("agentclinic", folder, tmp_path / "run", arm="structured")
    turns = [shown(each for each in requests if turn_of(each) == turn) for turn in range(3)]
    assert ["itched for 2" in text for text in turns] == [False, True, True]
    assert ["shows 3 made-up granules" in text for text in turns] == [False, False, True]
    assert tool_names(requests[0]) == ["ask_patient", "request_examination"]


def test_no_real_nova_label_is_in_what_the_model_is_sent(data, tmp_path):
    _, requests, _ = run("nova", nova(tmp_path / "data"), tmp_path / "run")
    sent = json.dumps(requests[0]).lower()
    real = cases_in("nova", data / "benchmarks" / "nova_slice")
    labels = {case.diagnosis.lower().rstrip(".") for case in real if case.diagnosis}
    assert len(labels) == 15
    assert [label for label in labels if label in sent] == []


def test_a_pubmedqa_search_finds_every_abstract_but_the_questions_own(tmp_path):
    folder = FOLDERS["pubmedqa"](tmp_path / "data")
    cases = cases_in("pubmedqa", folder)
    records = [{"id": case.id, "title": "Drug", "text": f"Verdict {case.id}."} for case in cases]
    build_index([write_lines(tmp_path / "records.jsonl", records)], tmp_path / "index")
    answer = {"answer": "yes", "confidence": 1, "continue": False}
    with serve(Call("search_web", query="drug"), answer) as server:
        model = ("--model", "made-up", "--base-url", server.url, "--index", tmp_path / "index")
        done = run_gaze("eval", "pubmedqa", "--data", folder, "--out", tmp_path / "run", *model)
    assert done.returncode == 0, done.stderr
    for case in cases:
        (found,) = (r for r in server.requests if turn_of(r) == 1 and case.question in shown([r]))
        assert [each for each in cases if f"Verdict {each.id}" not in last_text(found)] == [case]


def test_own_cases_run_with_every_kind_of_truth(tmp_path):
    rows = [
        {
            "id": number,
            "image": write(tmp_path / "scans" / f"{number}.png", picture(120 + number)).name,
            "question": "Which made-up side?",
            "choices": ["port", "starboard"],
            "answer": "AB"[number],
            "history": "Made-up dizziness.",
            "caption": "Axial T2 shows a feathery cyst",
            "diagnosis": "Quill cyst",
            "boxes": [[20, 30, 70, 90]][number:],
        }
        for number in range(2)
    ]
    file = write_lines(tmp_path / "cases.jsonl", rows)
    summary, requests, _ = run(file, tmp_path / "scans", tmp_path / "run")
    names = ("accuracy", "top1", "rouge_l", "map50")
    assert values(summary, names) == dict.fromkeys(names, 1)
    assert "Made-up dizziness" in shown(requests)
    assert "cyst" not in shown(requests)
