"""inspect-ai writes its own log, as it does by default. A round is one evaluation."""

import json
import sys
import tempfile
from contextvars import ContextVar
from inspect import signature

from inspect_ai import Task, eval_async
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText
from inspect_ai.solver import solver, system_message
from inspect_ai.tool import ToolDef

from episode.script import CALLS, SYSTEM, USER, time_rounds
from episode.viewer import Viewer, data_url

current = ContextVar("viewer")


def tool_for(name):
    async def run(**arguments):
        made = getattr(current.get(), name)(**arguments)
        return made if isinstance(made, str) else ContentImage(image=data_url(made))

    method = getattr(Viewer(sys.argv[2]), name)
    run.__signature__, run.__annotations__ = signature(method), method.__annotations__
    described = {each: each for each in signature(method).parameters}
    return ToolDef(run, name, method.__doc__, described).as_tool()


TOOLS = [tool_for(name) for name, _ in CALLS]


@solver
def read_the_slice():
    async def solve(state, generate):
        current.set(viewer := Viewer(state.metadata["image"]))
        content = [ContentText(text=USER), ContentImage(image=data_url(viewer.show()))]
        state.messages[-1], state.tools = ChatMessageUser(content=content), TOOLS
        return await generate(state)

    return solve


async def play(images):
    samples = [Sample(USER, metadata={"image": image}) for image in images]
    task = Task(samples, solver=[system_message(SYSTEM), read_the_slice()])
    with tempfile.TemporaryDirectory() as folder:
        (log,) = await eval_async(
            task, "openai-api/scripted/scripted", sys.argv[1], log_dir=folder, max_samples=1
        )
        return [json.loads(sample.output.completion)["finding"] for sample in log.samples]


time_rounds(play)
