"""The errors that GAZE raises. They are defined in `gaze.core.errors`."""

from gaze.core.errors import *  # noqa: F403
