"""What a task asks for is what its case is scored on. Every case is made up."""

import json

import pytest
from benchmark_folders import agentclinic, nova, write_lines
from support import serve

import gaze
from gaze.datasets import find_benchmark


class Misnamed(gaze.Benchmark):
    def load(self, data):
        return [gaze.Case(1, diagnosis="glioma")]

    def task(self, case):
        schema = {"type": "object", "properties": {"final_diagnosis": {"type": "string"}}}
        return gaze.CaseTask("Read.", "What is it?", schema)


class SelfScored(Misnamed):
    def score(self, case, prediction):
        return {"named": prediction.raw.get("final_diagnosis") == case.diagnosis}


def test_a_schema_with_no_scored_field_is_refused_before_the_first_request(tmp_path, caplog):
    with serve({"final_diagnosis": "glioma"}) as server:
        options = {"model": "m", "base_url": server.url, "arm": "structured"}
        with pytest.raises(gaze.InputError, match=r"scored on 'diagnoses'.*only: final_diagnosis"):
            gaze.evaluate_sync(Misnamed(), tmp_path / "a", **options)
        assert not server.requests
        summary = gaze.evaluate_sync(SelfScored(), tmp_path / "b", **options)
    assert summary["metrics"]["named"]["value"] == 1
    assert "scored on 'diagnoses'" in caplog.text


@pytest.mark.parametrize(
    ("question", "asked"),
    [
        (
            "Which of the following is the most likely diagnosis?",
            "What is the most likely diagnosis?",
        ),
        ("Here, which one of the following diagnoses fits?", "Here, what diagnoses fits?"),
        ("What is the diagnosis?", "What is the diagnosis?"),
        ("Which of the following tests would confirm the diagnosis?", None),
        ("What is the best treatment for this diagnosis?", None),
        ("What insect carries it?", None),
    ],
)
def test_agentclinic_shows_the_options_unless_it_asks_for_the_diagnosis(question, asked, tmp_path):
    file = agentclinic(tmp_path) / "agentclinic_nejm_extended.jsonl"
    row = json.loads(file.read_text().splitlines()[0]) | {"question": f"She itched. {question}"}
    benchmark, _ = find_benchmark("agentclinic")
    (case,) = benchmark.load(write_lines(file, [row]))
    task = benchmark.task(case.blind())
    assert case.question == (asked or question)
    assert (case.diagnosis, case.answer) == (
        ("Zeta fever", None) if asked else (None, "Zeta fever")
    )
    assert ("Telltale option 3" in task.user, "answer" in task.schema["properties"]) == (
        not asked,
    ) * 2


def test_novas_third_task_gives_the_history_and_the_caption_and_no_image(tmp_path):
    folder = nova(tmp_path / "data", images=False)
    whole = find_benchmark("nova", with_history=True, check_images=False)[0].load(folder)
    known = [case for case in whole if case.diagnosis]
    options = {"data": folder, "benchmark_options": {"task": "reasoning"}, "arm": "structured"}
    with serve({"diagnoses": [known[0].diagnosis], "confidence": 0.5}) as server:
        summary = gaze.evaluate_sync(
            "nova", tmp_path / "run", model="m", base_url=server.url, **options
        )
    sent = [json.dumps(request["messages"], ensure_ascii=False) for request in server.requests]
    assert summary["cases"] == len(known) < len(whole)
    for case in known:
        given = (
            json.dumps(text or "", ensure_ascii=False)[1:-1]
            for text in (case.history, case.caption)
        )
        given = list(given)
        assert any(all(text in each for text in given) for each in sent)
        assert not any(case.diagnosis in each or "image_url" in each for each in sent)
    assert "meteor" not in summary["metrics"]
    assert gaze.score(tmp_path / "run")["metrics"]["top1"] == summary["metrics"]["top1"]
