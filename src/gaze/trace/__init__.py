"""The record of an episode: JSON Lines, each holding the hash of the line before."""

from gaze.trace.chain import Trace
from gaze.trace.recorder import Listener, Recorder

__all__ = ["Listener", "Recorder", "Trace"]
