"""The record of an episode: JSON Lines, each holding the hash of the line before."""

from gaze.trace.chain import Trace
from gaze.trace.record import Record
from gaze.trace.recorder import Listener, Recorder, Sink

__all__ = ["Listener", "Record", "Recorder", "Sink", "Trace"]
