"""A trace records an episode as JSON Lines, each of which holds the hash of the line before."""

from gaze.agent.trace.chain import Trace
from gaze.agent.trace.record import Record
from gaze.agent.trace.recorder import Listener, Recorder, Sink

__all__ = ["Listener", "Record", "Recorder", "Sink", "Trace"]
