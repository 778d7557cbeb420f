"""Pixels: reading them as they were stored, and rendering views of them."""

import os

import cv2
import numpy as np

# Episodes already run side by side. OpenCV's own threads spin between its many short calls, which
# costs a fifth more CPU and gains little.
if "OPENCV_FOR_THREADS_NUM" not in os.environ:
    cv2.setNumThreads(1)

# glibc hands each freed picture back to the system, and the next one is paid for in page faults.
# Once it has seen a block of this size freed, it keeps smaller ones for reuse.
np.empty(30 * 2**20, np.uint8)
