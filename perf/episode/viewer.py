"""The episode's tools for harnesses that have none: 8-bit OpenCV, as cheap as they can be."""

import base64

import cv2
import numpy as np

cv2.setNumThreads(1)


class Viewer:
    """Each tool returns a JPEG, or text."""

    def __init__(self, path):
        self.original = self.pixels = cv2.imread(path, cv2.IMREAD_GRAYSCALE)

    def show(self, pixels=None):
        self.pixels = self.pixels if pixels is None else pixels
        return _jpeg(self.pixels)

    def zoom(self, factor: float):
        """Magnify the middle. As in GAZE, what passes 1024 px falls outside the picture."""
        margin = max(0, round((len(self.pixels) - 1024 / factor) / 2))
        self.pixels = self.pixels[margin : -margin or None, margin : -margin or None]
        return self.show(cv2.resize(self.pixels, None, fx=factor, fy=factor))

    def crop(self, box: list[float]):
        """Keep a box."""
        x1, y1, x2, y2 = self._corners(box)
        return self.show(self.pixels[y1:y2, x1:x2])

    def window_level(self, center: int, width: int):
        """Apply a window."""
        return self.threshold(center - width // 2, center + width // 2)

    def adjust_contrast(self, factor: float):
        """Scale the contrast."""
        return self._linear(factor, cv2.mean(self.pixels)[0] * (1 - factor))

    def detect_edges(self, method: str):
        """Show the edges."""
        across, down = (cv2.Sobel(self.pixels, cv2.CV_32F, *axis) for axis in ((1, 0), (0, 1)))
        return self.show(_stretched(cv2.magnitude(across, down)))

    def adaptive_equalize(self):
        """Apply CLAHE."""
        return self.show(cv2.createCLAHE(2.0, (8, 8)).apply(self.pixels))

    def symmetry_diff(self):
        """Subtract the mirror image."""
        return self.show(_stretched(cv2.absdiff(self.pixels, cv2.flip(self.pixels, 1))))

    def threshold(self, lower: int, upper: int):
        """Stretch a band of levels."""
        return self._linear(255 / (upper - lower), -255 * lower / (upper - lower))

    def denoise(self, sigma: float):
        """Blur."""
        return self.show(cv2.GaussianBlur(self.pixels, (0, 0), sigma))

    def get_intensity_stats(self):
        """The mean and the standard deviation."""
        return str([each.item() for each in cv2.meanStdDev(self.pixels)])

    def reset(self):
        """Go back to the original."""
        return self.show(self.original)

    def annotate_region(self, box: list[float]):
        """Draw a box."""
        x1, y1, x2, y2 = self._corners(box)
        marked = cv2.cvtColor(self.pixels, cv2.COLOR_GRAY2BGR)
        return _jpeg(cv2.rectangle(marked, (x1, y1), (x2, y2), (0, 0, 255), 2))

    def _corners(self, box):
        return [round(a * b) for a, b in zip(box, self.pixels.shape[::-1] * 2, strict=True)]

    def _linear(self, gain, offset):
        table = np.clip(np.arange(256) * gain + offset, 0, 255).astype(np.uint8)
        return self.show(cv2.LUT(self.pixels, table))


def data_url(jpeg):
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _jpeg(pixels):
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _stretched(pixels):
    return cv2.normalize(pixels, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
