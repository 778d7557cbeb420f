"""Outline one structure from a rough box or a point, with no model weights and no randomness.

No single rule finds every boundary, so many outlines are proposed and then compared.

1. The box's surroundings are resampled to a small square *patch*, and its values are mostly
   replaced by their ranks. What follows is thus blind to size, units and depth, and a faint rim
   counts for nearly as much as a skull.
2. Outlines are proposed in two ways. Level sets follow any shape, but leak through a gap. The
   best closed path around a centre, found by dynamic programming over angle and radius, bridges
   gaps and follows rims of mixed contrast, but only finds star-shaped regions.
3. Each is scored by how well it runs along edges, and by how likely someone who meant it was to
   draw that box. Read as log probabilities, the scores elect the outline whose box has the
   highest expected IoU with the rest: one that many good proposals agree on beats a lone best.
4. Even noise has a best outline. One whose edge is no steeper than the patch's ordinary texture
   is no boundary. Any other is snapped to source pixels, which are what is measured.

The coefficients of the scores were chosen on the development half of `perf/segmentation.py`.
"""

import math

import cv2
import numpy as np

from gaze.core.geometry import PixelRect, Point
from gaze.core.mask import Voxels
from gaze.scans.pixels import resized
from gaze.scans.window import Pixels

_SIDE = 128
_REACH = 3.2
"""A patch is `_SIDE` pixels wide, and spans `_REACH` widths of its box."""
_MOST_SAMPLES = 640
"""Surroundings that are wider than this are read at a stride, which bounds the cost."""
_CORE = np.s_[24:-24, 24:-24]
_VERTICES = 48
_ANGLES = np.arange(_VERTICES) * 2 * np.pi / _VERTICES
_RAYS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).astype(np.float32)
_RADII = np.geomspace(5, 52, 56, dtype=np.float32)
_CENTRES = np.array([(x, y) for x in (-0.28, 0, 0.28) for y in (-0.28, 0, 0.28)])
"""Paths are sought around these centres, given in box widths from the box's middle."""
_CLEAR = 1.25
"""A boundary is this many times steeper than the texture around it. White noise gives about 1."""


def outline_near(
    values: Pixels, box: PixelRect, spacing: Point, inside: Point | None = None
) -> tuple[Voxels | None, float]:
    """Return the structure that a box most likely means, if its rim is clear, and its clarity."""
    patch = _Patch(values, np.array(box, float), spacing)
    shapes = patch.proposals(_CENTRES, inside)
    if not len(shapes):
        return None, 0.0
    boxes = patch.boxes(shapes)
    # A box is either rough, or within about an eighth of its size of the truth on every side.
    errors = (boxes - patch.box) / np.tile(patch.box[2:] - patch.box[:2], 2) / 0.12
    close = 3 - (errors**2).sum(axis=1) / 2
    scores = patch.merit(shapes) + np.logaddexp(_plausibility(boxes, patch.box, spacing), close)
    best = _elect(boxes, scores)
    clarity = float(patch.clarity(shapes)[best])
    return patch.snap(shapes[best]) if clarity >= _CLEAR else None, clarity


def box_around(values: Pixels, point: Point, span: float, spacing: Point) -> PixelRect | None:
    """Return the box of the structure at a point, trying sizes from a 32nd to half of `span`."""
    boxes, scores = [], []
    for share in (32, 16, 8, 4, 2):
        half = np.maximum(span / share / np.array(spacing), 8) / 2
        patch = _Patch(values, np.concatenate([point - half, point + half]), spacing)
        if len(shapes := patch.proposals(np.zeros((1, 2)), point)):
            clear, found = patch.clarity(shapes) >= _CLEAR, patch.boxes(shapes)
            boxes += list(found[clear])
            # Without a prior on size, the outline of the whole head or body would often win.
            sizes = np.sqrt(((found[:, 2:] - found[:, :2]) * spacing).prod(axis=1))
            prior = _plausibility(found, patch.box, spacing)
            prior -= 1.5 * np.log(np.maximum(sizes, 1e-6) / (span / 9)) ** 2
            scores += list((patch.merit(shapes) + prior)[clear])
    if not boxes:
        return None
    x1, y1, x2, y2 = map(round, boxes[_elect(np.array(boxes), np.array(scores))])
    return x1, y1, max(x2, x1 + 1), max(y2, y1 + 1)


class _Patch:
    """A patch holds a box's surroundings. *Shapes* are clockwise polygons on its pixel centres."""

    def __init__(self, values: Pixels, box: Pixels, spacing: Point) -> None:
        self.box = box
        middle, size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
        # A rough box's proportions are unreliable, so they count only by half.
        square = math.sqrt((size * spacing).prod()) / np.array(spacing)
        span = _REACH * np.maximum(np.maximum(np.sqrt(size * square), size / 2), 4)
        self.stride = np.ceil(span / _MOST_SAMPLES).astype(int)
        count = np.ceil(span / self.stride).astype(int)
        self.origin = np.rint(middle - count * self.stride / 2).astype(int)
        self.step = count * self.stride / _SIDE
        self.limits = values.shape[1], values.shape[0]
        self.samples, self.known = _surroundings(values, self.origin, self.stride, count)
        self.linear = cv2.GaussianBlur(resized(self.samples, (_SIDE, _SIDE)), (0, 0), 0.7)
        self.grey = _ranked(self.linear)
        gradient = _gradient(self.grey)
        steepness = np.linalg.norm(gradient, axis=2)
        # Edges saturate, so that one very strong edge cannot make up for missing ones.
        ceiling = steepness + 0.5 * steepness[_CORE].mean() + np.float32(1e-6)
        self.edges, self.busy = gradient / ceiling[..., None], steepness / ceiling

    def proposals(self, centres: Pixels, inside: Point | None) -> Pixels:
        size = (self.box[2:] - self.box[:2]) / self.step
        paths = _paths(self.edges, (_SIDE - 1) / 2 + centres * size)
        shapes = np.array([*paths, *_level_sets(self.grey)], np.float32)
        if inside is None:
            return shapes
        x, y = (inside - self.origin) / self.step - 0.5
        return shapes[[cv2.pointPolygonTest(shape, (x, y), False) >= 0 for shape in shapes]]

    def boxes(self, shapes: Pixels) -> Pixels:
        corners = (shapes.min(axis=1), shapes.max(axis=1))
        return np.hstack([(corner + 0.5) * self.step + self.origin for corner in corners])

    def merit(self, shapes: Pixels) -> Pixels:
        """Score how much each shape looks like the boundary of one thing."""
        normals, weights = _normals(shapes)
        edges = _at(self.edges, shapes)
        falling = -(edges * normals).sum(axis=2)
        crossing = np.abs(edges[..., 0] * normals[..., 1] - edges[..., 1] * normals[..., 0])
        brighter = (falling * weights).sum(axis=1)
        middle = shapes.mean(axis=1, keepdims=True)
        interior = np.hstack([middle + (shapes - middle) * part for part in (0.25, 0.5, 0.7)])
        merit: Pixels = (
            9 * (np.abs(falling) * weights).sum(axis=1)
            - 5 * (crossing * weights).sum(axis=1)
            + 3 * np.abs(brighter)
            + 0.7 * np.sign(brighter)  # A lesion is more often bright than dark.
            - 3 * _at(self.busy, interior).mean(axis=1)
        )
        return merit

    def clarity(self, shapes: Pixels) -> Pixels:
        """Return the median slope across each shape, in units of the median slope in the patch."""
        gradient = _gradient(self.linear)
        slopes = np.linalg.norm(gradient[_CORE], axis=2)
        known = resized(self.known, (_SIDE, _SIDE))[_CORE] > 0
        if not slopes[known].any():
            return np.zeros(len(shapes))
        texture = np.median(slopes[known]) + slopes.mean() / 20
        across = np.abs((_at(gradient, shapes) * _normals(shapes)[0]).sum(axis=2))
        # The image's border is no evidence, and a shape that is mostly border is background.
        places, margin = (shapes + 0.5) * self.step + self.origin, 2 * self.step
        seen = ((places > margin) & (places < self.limits - margin)).all(axis=2)
        count = seen.sum(axis=1)
        middle = np.sort(-across * seen, axis=1)[np.arange(len(shapes)), count // 2]
        # A rim of a few samples is often steep by chance.
        length = np.linalg.norm(np.diff(places / self.stride, axis=1), axis=2).sum(axis=1)
        return np.where(count >= 0.4 * _VERTICES, -middle / texture * length / (length + 12), 0)

    def snap(self, shape: Pixels) -> Voxels | None:
        """Give each sample near the shape to the side whose nearby values it is more like."""
        scale = self.step / self.stride
        mask = np.zeros(self.samples.shape, np.uint8)
        # OpenCV also fills the samples that an edge only touches, so the edges are drawn in.
        corners = (shape + 0.5) * scale - 0.5 - _normals(shape)[0] / 2
        cv2.fillPoly(mask, [np.rint(corners * 16).astype(np.int32)], 1, shift=4)
        width, height = (2 * math.ceil(each) + 1 for each in scale)
        band, near = np.ones((height, width), np.uint8), (3 * width, 3 * height)
        grey = cv2.GaussianBlur(self.samples, (0, 0), 0.5 * max(1.0, scale.min() / 2))
        for _ in range(2):
            core, reach = cv2.erode(mask, band), cv2.dilate(mask, band)
            lining = core - cv2.erode(core, band) if core.any() else mask
            within, scatter_within = _nearby(grey, lining, near)
            beyond, scatter_beyond = _nearby(grey, 1 - reach, near)
            # Where the sides look alike, the shape is more reliable than single samples.
            distinct = np.abs(within - beyond) > 2 * (scatter_within + scatter_beyond)
            belongs = np.abs(grey - within) < np.abs(grey - beyond)
            mask = core | (reach & np.where(distinct, belongs, mask))
        contours = cv2.findContours(mask & self.known, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        if not contours:
            return None
        mask[:] = 0
        cv2.drawContours(mask, [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED)
        pixels = mask.view(np.bool_).repeat(self.stride[1], axis=0).repeat(self.stride[0], axis=1)
        (x, y), (left, top) = np.maximum(self.origin, 0), np.maximum(-self.origin, 0)
        whole = np.zeros(self.limits[::-1], np.bool_)
        part = pixels[top:, left:][: self.limits[1] - y, : self.limits[0] - x]
        whole[y : y + part.shape[0], x : x + part.shape[1]] = part
        return whole


def _surroundings(
    values: Pixels, origin: Pixels, stride: Pixels, count: Pixels
) -> tuple[Pixels, Pixels]:
    """Return one channel of samples, and which of them lie in the image and are finite."""
    columns, rows = (origin[a] + stride[a] // 2 + stride[a] * np.arange(count[a]) for a in (0, 1))
    ys, xs = rows.clip(0, values.shape[0] - 1), columns.clip(0, values.shape[1] - 1)
    samples = np.atleast_3d(values[np.ix_(ys, xs)]).astype(np.float64)
    within = (ys == rows)[:, None] & (xs == columns)
    finite = np.isfinite(samples).all(axis=2)
    grey = np.zeros(finite.shape, np.float32)
    if (known := within & finite).any():
        grey[known] = _one_channel(samples[known])
        # NaN is shown black. Beyond the image lies the median, which closes a shape that is cut.
        grey[within & ~finite] = grey.min() - 0.1
    return grey, known.view(np.uint8)


def _one_channel(samples: Pixels) -> Pixels:
    """Scale samples to ±1 about their median, along the axis on which their colours differ most."""
    samples = samples - np.median(samples[:: 1 + len(samples) // 4096], axis=0)
    samples /= np.abs(samples).max() or 1
    axis = np.linalg.eigh(samples.T @ samples)[1][:, -1]
    return np.asarray(np.einsum("nc,c->n", samples, axis if axis.sum() >= 0 else -axis))


def _ranked(grey: Pixels) -> Pixels:
    """Replace values mostly by their ranks. A linear part keeps clean edges above the noise."""
    levels = np.percentile(grey[_CORE], np.linspace(0, 100, 17))
    linear = (levels - levels[0]) / (np.ptp(levels) or 1)
    # A tie is given one rank, or rounding error in a flat region would become an edge.
    ranks = np.minimum(np.diff(linear) * 8, 1 / 16).cumsum()
    ranked: Pixels = np.interp(grey, levels, 0.3 * linear + 0.7 * np.append(0, ranks))
    return (ranked / (ranked.max() or 1)).astype(np.float32)


def _paths(edges: Pixels, centres: Pixels) -> Pixels:
    """Return the best closed path for each centre, each of three sizes, and each kind of edge."""
    rays = centres[:, None, None] + _RAYS[:, None] * _RADII[:, None]
    rising = (_at(edges, rays) * _RAYS[:, None]).sum(axis=3)
    straying = [np.maximum(np.abs(np.log(_RADII / radius)) - 0.35, 0) for radius in (10, 18, 30)]
    gain = np.vstack([kind - cost for kind in (-rising, rising, abs(rising)) for cost in straying])
    jumps = np.arange(-3, 4)
    costs = (0.03 * jumps**2).astype(np.float32)
    # After two laps a path no longer depends on its start, so one start is enough.
    totals = np.full((2 * _VERTICES + 1, len(_RADII) + 6, len(gain)), -np.inf, np.float32)
    totals[0, 3:-3] = 0
    for turn in range(2 * _VERTICES):
        options = [totals[turn, at : at + len(_RADII)] - cost for at, cost in enumerate(costs)]
        totals[turn + 1, 3:-3] = np.max(options, axis=0) + gain[:, turn % _VERTICES].T
    ring, radii = totals[-1].argmax(axis=0), np.zeros((len(gain), _VERTICES))
    for turn in range(2 * _VERTICES - 1, _VERTICES // 2 - 1, -1):
        radii[:, turn % _VERTICES] = _RADII[ring - 3]
        before = totals[turn, ring + jumps[:, None], np.arange(len(gain))] - costs[:, None]
        ring += jumps[before.argmax(axis=0)]
    radii = (2 * radii + np.roll(radii, 1, axis=1) + np.roll(radii, -1, axis=1)) / 4
    return np.asarray(np.tile(centres, (9, 1))[:, None] + radii[..., None] * _RAYS)


def _level_sets(grey: Pixels) -> list[Pixels]:
    """Return the outer rims of what is brighter, or darker, than each of a range of levels."""
    brush, shapes = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)), []
    for level in np.linspace(0, 1, 16)[1:-1]:
        for mask in (grey > level, grey < level):
            opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, brush)
            for rim in cv2.findContours(opened, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
                closed = rim.min() > 0 and rim.max() < _SIDE - 1
                if len(rim) >= 24 and closed and cv2.contourArea(rim, oriented=True) < 0:
                    shape = rim[::-1, 0][np.arange(_VERTICES) * len(rim) // _VERTICES]
                    shapes.append(shape + _normals(shape)[0] / 2)
    return shapes


def _plausibility(boxes: Pixels, rough: Pixels, spacing: Point) -> Pixels:
    """Return each box's log prior. A likely box is compact, near the rough one and no larger."""
    sizes = np.maximum(boxes[:, 2:] - boxes[:, :2], 0.5)
    growth = np.log(sizes / (rough[2:] - rough[:2]))
    shift = (boxes[:, 2:] + boxes[:, :2] - rough[2:] - rough[:2]) / 2 / sizes
    elongation = np.log(sizes[:, 0] * spacing[0] / (sizes[:, 1] * spacing[1]))
    misfit = (2.7 * growth**2 + 0.7 * growth + 4 * shift**2).sum(axis=1)
    return np.asarray(-misfit - 2 * np.minimum(elongation**2, 0.5))


def _elect(boxes: Pixels, scores: Pixels) -> int:
    """Choose the box with the highest expected IoU and, among near equals, the highest score."""
    low = np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared = np.maximum(np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - low, 0).prod(axis=2)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    odds = np.exp(scores - scores.max())
    expected = (shared / (areas[:, None] + areas - shared + 1e-9) * odds).sum(axis=1)
    return int(np.where(expected >= 0.97 * expected.max(), scores, -np.inf).argmax())


def _nearby(grey: Pixels, mask: Pixels, size: tuple[int, int]) -> tuple[Pixels, Pixels]:
    """Return the mean and standard deviation of the masked values around each sample."""
    weight = cv2.blur(mask.astype(np.float32), size) + 1e-9
    mean, square = (cv2.blur(power * mask, size) / weight for power in (grey, grey * grey))
    return mean, np.sqrt(np.maximum(square - mean * mean, 0))


def _gradient(grey: Pixels) -> Pixels:
    return np.dstack([cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)])


def _normals(shapes: Pixels) -> tuple[Pixels, Pixels]:
    """Return each vertex's outward unit normal, and its share of the perimeter."""
    tangents = np.roll(shapes, -1, axis=-2) - np.roll(shapes, 1, axis=-2)
    lengths = np.linalg.norm(tangents, axis=-1) + 1e-6
    normals = tangents[..., ::-1] * (1, -1) / lengths[..., None]
    return normals, lengths / lengths.sum(axis=-1, keepdims=True)


def _at(image: Pixels, points: Pixels) -> Pixels:
    """Interpolate an image at (x, y) points."""
    x, y = np.moveaxis(points.reshape(-1, *points.shape[-2:]), -1, 0).astype(np.float32)
    found: Pixels = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return found.reshape(points.shape[:-1] + image.shape[2:])
