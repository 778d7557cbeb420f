"""This module silences the log of Transformers."""

from collections.abc import Iterator
from contextlib import contextmanager

from gaze.core.errors import import_extra


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back Transformers' advice, which a user of GAZE cannot act on."""
    logging = import_extra("transformers.utils.logging", "local")
    level = logging.get_verbosity()
    logging.set_verbosity(logging.CRITICAL)
    try:
        yield
    finally:
        logging.set_verbosity(level)
