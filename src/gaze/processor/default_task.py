"""The schema of the answer that `gaze analyze` asks for."""

from gaze.agent.processor.default_task import SCHEMA

__all__ = ["SCHEMA"]
