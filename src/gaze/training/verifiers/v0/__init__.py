"""Bind GAZE to verifiers 0.3, whose environments are `MultiTurnEnv`s."""

from gaze.core.errors import MissingExtraError, import_extra

if not hasattr(import_extra("verifiers", "verifiers"), "MultiTurnEnv"):
    raise MissingExtraError(
        "This verifiers has no MultiTurnEnv, which 0.4 removed. Install the 'verifiers' extra "
        "(pip install 'gaze-agent[verifiers]') for 0.3, or use the taskset `gaze-env`."
    )
import_extra("datasets", "verifiers")
