"""What a range image says about a pose: each edge state has to touch the surface beside it.

A sensor is at its worst on an edge. So a plane is fitted to the depth on either side of the state,
and the state is drawn to each plane that it nearly lies in. That needs no model of the faces.
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.ranges import RangeImage
from statrec_ros.geometry.estimates import MEDIAN_TO_SIGMA, Measurement, motions
from statrec_ros.geometry.part import direction_to_camera
from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.geometry.vectors import unit
from statrec_ros.points.pose.body import Stock
from statrec_ros.points.states import SPACING, rates

# px across and along the edge; nearer pixels fly between the surfaces
PATCH = np.array([(across, along) for across in (2.5, 3.5, 4.5, 5.5) for along in range(-3, 4)])
SHOWN = 0.4 * SPACING  # features a view; a fainter state may be behind a face
LEAST_PIXELS = 0.5  # of a patch
LEAST_STATES = 12  # with depth beside them, for it to say anything
LEAST_TOUCHING = 0.6  # of those; the others may be hidden
ROUGH = 2.0  # times the median patch's roughness; a rougher one lies on two faces
STATE_SIGMA = 0.2  # px by which a state is off its edge
TOUCH = 3.0  # standard deviations
MOST_SPREAD = 3.0  # times the expected one; gaps that scatter more belong to another shape
ITERATIONS = 6  # of reweighting the contacts
ALIKE = 6.0  # neighbouring patches share pixels, and their states err alike
REGISTRATION = 0.5  # px by which depth may be shifted against the image
SMEAR = 1.0  # of a gap's noise, by which flying pixels shift and tilt all planes alike
TURN_SIGMA = 0.002  # rad by which a sensor tilts or twists what it sees


class Contacts(NamedTuple):
    """A plane on one side of a state, in the camera's frame."""

    states: Integers  # (N,) its index
    points: Floats  # (N, 3) its place
    normals: Floats  # (N, 3)
    gaps: Floats  # (N,) m from the state to the plane, along the normal
    variances: Floats  # (N,) m^2 of the gap, from the depth's noise

    @property
    def scale(self) -> float:
        """Roughly, the depth over that of the states. Of two sides, the part is the nearer."""
        ratios = 1 + self.gaps / np.sum(self.normals * self.points, axis=1)
        return float(np.median(_least(self, ratios)))

    def rescaled(self, scale: float) -> "Contacts":
        """With the depth divided by this."""
        offsets = np.sum(self.normals * self.points, axis=1)
        return self._replace(gaps=(self.gaps + offsets) / scale - offsets)


def contacts_of(image: RangeImage, stock: Stock, pose: Pose) -> Contacts | None:
    """For the states that show at `pose`. None if too few have any depth beside them."""
    direction = np.array(direction_to_camera(pose, stock.box.centre))
    shown = rates(stock.weights, stock.directions, direction) > SHOWN
    points = transform(pose, stock.means[shown])
    tangents = stock.tangents[shown]
    camera = image.camera
    if len(points) < LEAST_STATES or points[:, 2].min() <= 0:
        return None
    directions, slopes = tangents @ pose[:3, :3].T, points[:, :2] / points[:, 2:]
    along = unit(directions[:, :2] - directions[:, 2:] * slopes)
    along, states = np.concatenate([along, -along]), np.tile(np.arange(len(points)), 2)
    centres = slopes[states] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    axes = np.stack([along[:, ::-1] * (1, -1), along], axis=1)
    pixels = np.rint(centres[:, None] + PATCH @ axes).astype(int)
    depths = image.points_at(pixels)[..., 2]
    filled = (np.isfinite(depths).mean(axis=1) > LEAST_PIXELS) & along.any(axis=1)
    if len(np.unique(states[filled])) < LEAST_STATES:
        return None
    states, rays = states[filled], image.rays(pixels[filled])
    planes, roughness, leverage = _planes(rays, depths[filled], points[states])
    sizes, usual = np.linalg.norm(planes, axis=1), np.median(roughness)
    contacts = Contacts(
        states,
        points[states],
        planes / sizes[:, None],
        (1 - np.sum(planes * points[states], axis=1)) / sizes,
        np.maximum(roughness, usual) * leverage / sizes**2,
    )
    flat = roughness <= ROUGH**2 * usual + (STATE_SIGMA / camera.fx * sizes) ** 2
    return Contacts._make(values[flat] for values in contacts)


def _planes(rays: Floats, depths: Floats, points: Floats) -> tuple[Floats, Floats, Floats]:
    """Each patch's p with p . x = 1, the variance of 1 / z about it, and that variance's gain."""
    valid = np.isfinite(depths)
    rays, nearness = rays * valid[..., None], np.nan_to_num(1 / depths)[..., None]
    inverses = np.linalg.inv(rays.transpose(0, 2, 1) @ rays + 1e-12 * np.eye(3))
    planes = inverses @ rays.transpose(0, 2, 1) @ nearness
    roughness = np.sum((rays @ planes - nearness) ** 2, axis=(1, 2)) / (valid.sum(axis=1) - 3)
    return planes[..., 0], roughness, np.einsum("ni,nij,nj->n", points, inverses, points)


def depth_measurement(
    contacts: Contacts, origin: Floats, focal: float, softness: float, scale_sigma: float
) -> Measurement | None:
    """The step about `origin` that closes the gaps. None if the depth shows some other shape.

    The states of a part with rounded edges lie `softness` px off its faces.
    """
    centre = contacts.points.mean(axis=0)
    pitch, radius = centre[2] / focal, np.linalg.norm(contacts.points - centre, axis=1).max()
    rows = (contacts.normals[:, None] @ motions(contacts.points - origin))[:, 0]
    sigmas = np.sqrt(contacts.variances + (np.hypot(STATE_SIGMA, softness) * pitch) ** 2)
    vague = np.diag([radius**-2] * 3 + [1.0] * 3)  # for what the planes leave open
    step = np.zeros(6)
    for _ in range(ITERATIONS):
        misses = np.abs(contacts.gaps - rows @ step) / sigmas
        spread = max(MEDIAN_TO_SIGMA * float(np.median(_least(contacts, misses))), 1.0)
        weights = np.maximum(1 - (misses / (1.5 * TOUCH * spread)) ** 2, 0) ** 2  # Tukey's
        weighted = rows.T * weights / (ALIKE * (spread * sigmas) ** 2)
        covariance = np.linalg.inv(weighted @ rows + vague)
        step = covariance @ weighted @ contacts.gaps
    misses = np.abs(contacts.gaps - rows @ step) / sigmas
    if np.mean(_least(contacts, misses) < TOUCH * min(spread, MOST_SPREAD)) < LEAST_TOUCHING:
        return None
    covariance[:3, :3] += sensor_covariance(centre, pitch, scale_sigma, softness)
    smear = SMEAR**2 * np.median(contacts.variances)
    covariance[:3, :3] += smear * (np.eye(3) - np.outer(unit(centre), unit(centre)))
    covariance[3:, 3:] += (TURN_SIGMA**2 + smear / radius**2) * np.eye(3)
    return Measurement(np.eye(6), step, covariance)


def sensor_covariance(centre: Floats, pitch: float, scale_sigma: float, softness: float) -> Floats:
    """Of a position: the errors that all contacts share, so that no gap shows them."""
    ray = np.outer(unit(centre), unit(centre))
    along = (scale_sigma * np.linalg.norm(centre)) ** 2 + (softness * pitch) ** 2
    return np.asarray(along * ray + (REGISTRATION * pitch) ** 2 * (np.eye(3) - ray))


def _least(contacts: Contacts, values: Floats) -> Floats:
    """The lesser of each state's two. The other side of an outline is the background."""
    least = np.full(int(contacts.states.max()) + 1, np.inf)
    np.minimum.at(least, contacts.states, values)
    return least[np.isfinite(least)]
