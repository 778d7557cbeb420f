"""A processor puts a task, a model and settings together, for use from Python."""

from gaze.agent.processor.base import (
    AgenticProcessorBase,
    assignment_of,
    harness_of,
    with_max_turns,
)
from gaze.agent.processor.simple import SimpleProcessor, analyze, analyze_sync

__all__ = [
    "AgenticProcessorBase",
    "SimpleProcessor",
    "analyze",
    "analyze_sync",
    "assignment_of",
    "harness_of",
    "with_max_turns",
]
