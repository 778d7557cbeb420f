"""Only GAZE's own processes, the command and its workers, make these process-wide settings."""

import os
import warnings


def configure_process() -> None:
    """Call this before OpenCV or torch does any work. It imports neither."""
    # Episodes already run side by side. OpenCV's threads busy-wait between its many short calls,
    # which costs a fifth more CPU and gains little. torch's do the same.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # glibc returns each freed picture to the system, so the next one costs page faults. Once a
    # block of this size has been freed, it keeps smaller ones for reuse.
    bytes(30 * 2**20)
    # pydicom's warnings about invalid headers quote their values, which may identify the patient.
    # GAZE reports a file that ends early as an error.
    ignored = "Invalid value for VR|End of file reached"
    warnings.filterwarnings("ignore", ignored, module=r"pydicom\.")
