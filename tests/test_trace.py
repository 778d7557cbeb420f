"""Everything is on the record, as it happens."""

import asyncio
import base64
import hashlib
import json

import pytest
from support import DONE, FINDING_SCHEMA, Call, Scripted, blob, serve

import gaze

SCRIPT = (Call("invert"), Call("reset"), "prose", DONE)


@pytest.fixture
async def episode(tmp_path):
    model = Scripted(*SCRIPT)
    result = await gaze.analyze(blob(), adapter=model, schema=FINDING_SCHEMA, trace_dir=tmp_path)
    return result.trace, model


async def test_each_line_holds_the_hash_of_the_one_before(episode):
    trace, _ = episode
    lines = trace.path.read_bytes().splitlines()
    events = [json.loads(line) for line in lines]
    assert (events[0]["format"], events[0]["version"], events[-1]["type"]) == (
        "gaze-trace",
        1,
        "seal",
    )
    assert [event["prev"] for event in events[1:]] == [
        hashlib.sha256(line).hexdigest() for line in lines[:-1]
    ]
    assert gaze.Trace.read(trace.path) == trace
    assert trace.first_break() is None


async def test_the_last_request_can_be_rebuilt_from_the_trace(episode):
    trace, model = episode

    def restored(part):
        if part["type"] != "picture":
            return part
        return {
            "type": "image_url",
            "image_url": {"url": trace.views[part["view"]].image.to_data_url()},
        }

    messages = [event["message"] for event in trace.of_type("message")]
    for message in messages:
        if isinstance(message["content"], list):
            message["content"] = [restored(part) for part in message["content"]]
    assert messages[:-1] == model.requests[-1]["messages"]


async def test_a_picture_shown_twice_is_stored_once_with_its_hash(episode):
    pictures = episode[0].of_type("picture")
    assert ["data" in picture for picture in pictures] == [True, True, False]
    assert (
        pictures[2]["sha256"] == hashlib.sha256(base64.b64decode(pictures[0]["data"])).hexdigest()
    )


async def test_a_change_to_any_line_is_caught(episode):
    lines = episode[0].lines
    for index, line in enumerate(lines):
        edited = (*lines[:index], line.replace(b'{"type"', b'{ "type"', 1), *lines[index + 1 :])
        assert gaze.Trace(edited).first_break() == index + 1


async def test_the_trace_is_on_disk_while_the_model_thinks_and_is_sealed_on_cancelling(tmp_path):
    with serve(Call("invert"), lambda _: asyncio.sleep(60)) as server:
        running = asyncio.create_task(gaze.analyze(blob(), base_url=server.url, trace_dir=tmp_path))
        while len(server.requests) < 2:
            await asyncio.sleep(0.01)
        (path,) = tmp_path.iterdir()
        assert (len(gaze.Trace.read(path).views), gaze.Trace.read(path).sealed) == (2, False)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
    trace = gaze.Trace.read(path)
    assert (trace.outcome["cause"], trace.sealed, trace.first_break()) == ("cancelled", True, None)


async def test_a_third_party_adapters_crash_carries_the_trace():
    with pytest.raises(RuntimeError) as raised:
        await gaze.analyze(blob(), adapter=Scripted(Call("invert"), RuntimeError("boom")))
    assert raised.value.trace.outcome["tools"] == ["invert"]


async def test_a_cut_off_trace_opens_and_a_newer_one_is_refused(episode, tmp_path):
    trace, path = episode[0], tmp_path / "copy.jsonl"
    path.write_bytes(b"\n".join(trace.lines[:6]) + b"\n" + trace.lines[6][:30])
    assert gaze.Trace.read(path).lines == trace.lines[:6]
    path.write_bytes(trace.lines[0].replace(b'"version":1', b'"version":2'))
    with pytest.raises(ValueError, match="format 2"):
        gaze.Trace.read(path)
