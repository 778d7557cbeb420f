"""The import path that the manual shows for the default task. The code is in `gaze.agent`."""
