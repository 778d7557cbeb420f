"""Runs spread over processes give what a run in one process gives."""

import asyncio
import json
import os
import pickle
import subprocess
import sys
from contextlib import aclosing
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from conftest import unavailable
from oracles import better_with_tools, number_in, write_cases
from search_support import made_up_ids, serving
from support import Call, Scripted, run_gaze, serve, turn_of

import gaze
from gaze.datasets.own import OwnCases
from gaze.runs.arms import ARMS
from gaze.runs.plan import make_plan
from gaze.runs.workers.pool import Pool
from gaze.runs.workers.worker import Configure, Done, RunCase, Worker, WorkerLostError


def evaluate(server, cases, out, **options):
    return gaze.evaluate(cases, out, model="m", base_url=server.url, **options)


async def test_a_capped_run_in_workers_resumes_in_one_process_and_ends_the_same(tmp_path):
    cases, run = write_cases(tmp_path, 12), tmp_path / "run"
    with serve(better_with_tools) as server:
        whole = await evaluate(server, cases, tmp_path / "whole")
        del server.requests[:]
        capped = await evaluate(server, cases, run, workers=2, concurrency=2, max_total_tokens=90)
        resumed = await evaluate(server, cases, run)
    assert 3 <= capped["answered"] <= 4  # 30 tokens each, and one more may have been in flight
    assert (resumed, len(server.requests)) == (whole, 24)
    assert gaze.replay(run)["identical"]


async def test_a_lost_worker_is_replaced_and_a_case_that_kills_every_worker_fails(tmp_path):
    marks = tmp_path / "marks"
    marks.mkdir()

    class Crashing:
        supports_multipart_tool_content = False

        async def generate_chat(self, messages, **_):
            print("A worker's chatter must not reach the driver's stream.", sys.stdin.read())
            number = number_in({"messages": messages})
            first_time = not (marks / f"seen-{number}").exists()
            for name in (f"seen-{number}", f"pid-{os.getpid()}"):
                (marks / name).touch()
            if number == 0 or (number == 1 and first_time):
                os._exit(9)
            return await Scripted(better_with_tools).generate_chat(messages, 1, 0)

        async def aclose(self):
            pass

    cases = write_cases(tmp_path, 3)
    summary = await gaze.evaluate(
        cases, tmp_path / "run", adapter=Crashing(), workers=2, concurrency=2
    )
    assert (summary["answered"], summary["failures"]) == (2, {"error": 1})
    assert "status 9" in (tmp_path / "run" / "results.jsonl").read_text()
    assert not [each for each in marks.glob("pid-*") if Path("/proc", each.name[4:]).exists()]


class Fragile:
    """A link to a worker that dies with all its cases once it is given the one named "fatal"."""

    def __init__(self):
        self.inbox = []

    def send(self, message):
        self.inbox.append(message)

    async def receive(self):
        while not self.inbox:
            await asyncio.sleep(0)
        for _ in range(20):  # every case that can be given to it arrives
            await asyncio.sleep(0)
        given, self.inbox = self.inbox, []
        if any(isinstance(each, RunCase) and each.case.id == "fatal" for each in given):
            raise WorkerLostError("It died.")
        return [Done(getattr(each, "job", 0), SimpleNamespace(status="answered")) for each in given]

    async def aclose(self):
        pass


async def test_a_case_never_fails_for_sharing_a_worker_with_one_that_kills_it(tmp_path):
    async def connect():
        return Fragile()

    plan = make_plan(OwnCases(), ARMS["tools"], {"adapter": Scripted()})[0]
    async with aclosing(Pool(plan, connect, size=1, concurrency=4)) as pool:
        names = ("a", "fatal", "b", "c")
        ends = await asyncio.gather(*(pool.run(gaze.Case(n), 0, tmp_path / n) for n in names))
    assert [end.status for end in ends] == ["answered", "failed", "answered", "answered"]


async def test_a_worker_reports_a_case_that_cancels_itself():
    plan, _ = make_plan(OwnCases(), ARMS["tools"], {"adapter": Scripted(asyncio.CancelledError())})
    worker = Worker()
    await worker.put(Configure(pickle.dumps(plan), ".", {}))
    await worker.take()
    await worker.put(RunCase(1, gaze.Case("a", question="Is it?"), 0))
    await asyncio.gather(*worker._tasks)
    assert "cancelled" in str((await worker.take())[-1].error)


async def test_the_callers_own_classes_reach_workers_and_its_listener_hears_them(tmp_path):
    class Noted(gaze.Case):
        pass

    class Mine(OwnCases):
        def load(self, data):
            return [Noted(name, question="Is it?", answer="yes") for name in "ab"]

    heard, model = [], Scripted({"answer": "yes", "confidence": 1})
    options = {"adapter": model, "on_event": heard.append, "workers": 2}
    summary = await gaze.evaluate(Mine(), tmp_path / "run", **options)
    assert summary["answered"] == [event["type"] for event in heard].count("outcome") == 2


async def test_workers_share_one_rate_limit_one_cache_and_the_leak_guard(tmp_path, monkeypatch):
    rows = [
        {"id": n, "question": f"topic{n % 3}", "answer": "yes", "exclude": "2"} for n in range(6)
    ]
    (cases := tmp_path / "cases.json").write_text(json.dumps(rows))
    everyone = asyncio.Barrier(6)

    async def model(request):
        if turn_of(request):
            return {"answer": "yes", "confidence": 1}
        await everyone.wait()
        return Call("search_web", query=request["messages"][1]["content"].split()[1])

    with serving(monkeypatch) as services, serve(model) as server:
        monkeypatch.delenv("NCBI_API_KEY")
        services.replies["esearch"] = made_up_ids(1, 2)
        options = {"arm": "search", "workers": 3, "concurrency": 6}
        summary = await evaluate(server, cases, tmp_path / "run", **options)
    times = [request.time for request in services.requests]
    assert (summary["answered"], len(services.asked("esearch"))) == (6, 3)
    assert min(fourth - first for first, fourth in zip(times, times[3:], strict=False)) > 0.9
    read = json.dumps(server.requests[-1])
    assert ("Paper 1" in read, "Paper 2" in read) == (True, False)


def test_a_bad_key_in_a_worker_stops_the_command(tmp_path):
    with serve(lambda _: web.json_response({"error": "bad key"}, status=401)) as server:
        model = ("--model", "m", "--base-url", server.url, "--workers", 2, "--concurrency", 2)
        done = run_gaze("eval", write_cases(tmp_path, 12), "--out", tmp_path / "run", *model)
    assert (done.returncode, "bad key" in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    )
    assert len(server.requests) <= 2


async def test_options_that_cannot_reach_a_worker_are_refused(tmp_path):
    model = Scripted({})
    model.unpicklable = (each for each in ())
    with pytest.raises(gaze.InputError, match="must pickle"):
        await gaze.evaluate(write_cases(tmp_path), tmp_path / "run", adapter=model, workers=2)


@pytest.mark.slow
def test_a_two_node_ray_run_that_loses_a_node_ends_as_a_local_run(tmp_path):
    """Ray asks cloud metadata addresses about its host, so it runs where there is only loopback."""
    if not Path(sys.executable).with_name("ray").exists():
        unavailable("the 'ray' extra is not installed")
    isolated = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    if subprocess.run(" ".join([*isolated, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    done = subprocess.run(
        [*isolated, sys.executable, Path(__file__).with_name("ray_scenario.py")],
        cwd=tmp_path,
        env={**os.environ, **quiet, "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "found.json").read_text())
    spent = {name: found[name].pop("spent")["tokens"] for name in ("cluster", "local")}
    used = {name: found[name].pop("usage")["total_tokens"] for name in ("cluster", "local")}
    assert spent["cluster"] >= used["cluster"] >= used["local"] == spent["local"]
    assert found["cluster"] == found["local"]
    assert found["local"]["answered"] == 24
    assert found["requests"] > 48  # the killed node's cases began again
    assert gaze.replay(tmp_path / "cluster")["identical"]
    assert "1 CPU and 2 GPU" in found["without_gpus"]
    assert "Cannot join Ray" in found["without_a_cluster"]
    assert "HOST:PORT" in found["without_an_address"]
