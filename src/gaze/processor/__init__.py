"""The way in from Python: a task, a model and settings, put together."""

from gaze.processor.base import AgenticProcessorBase
from gaze.processor.simple import SimpleProcessor, analyze, analyze_sync

__all__ = ["AgenticProcessorBase", "SimpleProcessor", "analyze", "analyze_sync"]
