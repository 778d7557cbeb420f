import sys
from contextvars import ContextVar
from inspect import signature

from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, PromptedOutput, ToolReturn
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from episode.script import CALLS, SYSTEM, USER, time_rounds
from episode.viewer import Viewer

current = ContextVar("viewer")


class Report(BaseModel):
    finding: str
    confidence: float


def picture(jpeg):
    return BinaryContent(jpeg, media_type="image/jpeg")


def tool_for(name):
    async def run(**arguments):
        made = getattr(current.get(), name)(**arguments)
        return made if isinstance(made, str) else ToolReturn("Done.", content=[picture(made)])

    method = getattr(Viewer(sys.argv[2]), name)
    run.__name__, run.__doc__, run.__signature__ = name, method.__doc__, signature(method)
    run.__annotations__ = method.__annotations__
    return run


agent = Agent(
    OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=sys.argv[1], api_key="none")),
    instructions=SYSTEM,
    output_type=PromptedOutput(Report),
    tools=[tool_for(name) for name, _ in CALLS],
)


async def episode(image):
    current.set(viewer := Viewer(image))
    return (await agent.run([USER, picture(viewer.show())])).output.finding


async def play(images):
    return [await episode(image) for image in images]


time_rounds(play)
