"""Deriving every table and loading every kernel of a recipe, so that no frame has to wait."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.filters import filter_bank
from statrec_ros.appearance.matching import local_maxima
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.posed import log_ratio
from statrec_ros.appearance.search import scan
from statrec_ros.features.range_image import RangeFeatures
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.geometry.silhouette import EMPTY_SILHOUETTE
from statrec_ros.geometry.vectors import rotation_to_z
from statrec_ros.geometry.virtual_camera import similarity_from_pose
from statrec_ros.localization.axis_proposer import MAX_REGIONS, AxisProposer
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.depth_scale import DepthScale
from statrec_ros.localization.depth_scorers import DepthScorer, RgbdScorer
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.face_profiles import Placement
from statrec_ros.localization.flat_proposers import FlatTemplateProposer
from statrec_ros.localization.flat_scorer import FlatScorer
from statrec_ros.localization.frame_features import FrameFeatures
from statrec_ros.localization.hypothesis import Candidate, Instance, SoFar
from statrec_ros.localization.range_proposer import RangeAxisProposer
from statrec_ros.localization.reporting import metric_detection
from statrec_ros.localization.search import Search
from statrec_ros.localization.template_proposer import TemplateProposer
from statrec_ros.localization.tracking import Track
from statrec_ros.point_mixture.joint_fit import ImageEvidence, SeenPose, fit_jointly
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import run_serially

# Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise every frame
# would get its arrays from the system anew, page by page.
KEPT_BYTES = 30 * 2**20
SIDE = 160  # px of a sketch
DIAMETER = 140  # px of the box in it


class WarmUpOptions(NamedTuple):
    """What the frames will be searched with."""

    settings: LocalizerSettings
    has_background: bool


def posed(classes: Sequence[KnownClass], setting: WarmUpOptions) -> None:
    """Take a sketch of a 3-D part through every step, whether or not an earlier one finds it."""
    _derive_tables(classes)
    for known in {known.model.palette is None: known for known in classes}.values():
        frame, pose = synthetic_image(known)
        for image in (np.dstack([frame.image // 2, frame.image, frame.image]), frame.image):
            scorer = _exercise(
                RgbdScorer, TemplateProposer, known, replace(frame, image=image), pose, setting
            )
            log_ratio(known.model.posed_appearance, scorer.edges.observation, frame.camera, pose)
        found = scorer.fit(known, pose, AxisProposer.name)
        seen = SeenPose(ImageEvidence(found.fit.scene, found.fit.mixture, pose), pose, np.eye(4))
        fit_jointly([seen, seen], np.eye(6))
    soft = [known for known in classes if known.is_soft]
    for known in (known for known in soft if known.model.palette is None):  # as it may be in gray
        filter_bank(known.model.appearance, setting.has_background)
    for known in soft[:1]:
        _scan(known)


def filters(classes: Sequence[KnownClass], setting: WarmUpOptions) -> None:
    """Also build each class's bank of wavelet filters."""
    posed(classes, setting)
    for known in classes:
        filter_bank(known.model.appearance, setting.has_background)
    _scan(classes[0])


def flat(classes: Sequence[KnownClass], setting: WarmUpOptions) -> None:
    """Take a sketch of a flat part through every step."""
    _derive_tables(classes)
    for known in (known.free_to_tilt for known in classes if known.model.is_metric):
        _ = known.octaves, known.aspects
    frame, pose = synthetic_image(classes[0])
    _exercise(FlatScorer, FlatTemplateProposer, classes[0], frame, pose, setting)
    for face in filter(None, [known.face for known in classes]):
        face.measure(frame.image, face.refined(frame.image, Placement(0j, 1 + 0j)))
    similarity_from_pose(pose, classes[0].model.reference, frame.camera)
    rotation_to_z(np.ones(3))


def appearance(classes: Sequence[KnownClass], setting: WarmUpOptions) -> None:
    """Search a black image."""
    local_maxima([classes[0].model.appearance], Observation(np.zeros((64, 64), np.uint8)))


def depth(classes: Sequence[KnownClass], setting: WarmUpOptions) -> None:
    """Take a sketch's depth through every step, and search each class's own range edges."""
    _derive_tables(classes)
    _ = [known.oriented_points for known in classes]
    frame, pose = synthetic_image(classes[0])
    scorer = _exercise(DepthScorer, TemplateProposer, classes[0], frame, pose, setting)
    for known in (known for known in classes if known.model.ranges):
        states = known.range_states
        means = states.means + np.array([0, 0, known.usual_distance])
        edges = RangeFeatures(means, states.tangents, np.full(len(means), states.resolution))
        RangeAxisProposer(Search(scorer)).candidates(known, edges)


def synthetic_image(known: KnownClass) -> tuple[Frame, Pose]:
    """Return a frame with the first aspect's edges drawn in, and the pose that they show."""
    part, distance, rotation = (
        known.part,
        known.usual_distance,
        known.aspects.view_templates.rotations[0],
    )
    points = known.aspects.points[0] * DIAMETER / part.diameter + SIDE / 2
    along = 0.04 * DIAMETER * known.aspects.normals[0, :, ::-1] * [1, -1]
    segments = list(np.stack([points - along, points + along], axis=1).astype(np.int32))
    image = cv2.polylines(np.zeros((SIDE, SIDE), np.uint8), segments, False, (200,), 2, cv2.LINE_AA)
    focal, wall = DIAMETER * distance / part.diameter, np.full((SIDE, SIDE), distance, np.float32)
    camera = Camera(SIDE, SIDE, focal, focal, SIDE / 2, SIDE / 2)
    frame = Frame(image, camera, camera_twist=np.zeros(6), depth=wall)
    return frame, rigid(rotation, [0, 0, distance] - rotation @ part.center)


def _derive_tables(classes: Sequence[KnownClass]) -> None:
    np.empty(KEPT_BYTES, np.uint8)
    _ = [(known.octaves, known.profiles, known.templates) for known in classes]


def _exercise(
    kind: type[EdgeScorer],
    templates: type[TemplateProposer],
    known: KnownClass,
    frame: Frame,
    pose: Pose,
    setting: WarmUpOptions,
) -> EdgeScorer:
    scale = None if setting.settings.depth == "off" else DepthScale(0.0)
    scorer = kind(frame, FrameFeatures(frame, None, scale), [known], run_serially)
    search, found = Search(scorer), scorer.fit(known, pose, AxisProposer.name)
    axes = AxisProposer(search)
    for _ in range(2):  # the second time, regions are halved
        for jobs in axes.searched(EMPTY_SILHOUETTE, MAX_REGIONS, any_size=True):
            axes.candidates(jobs)
    list(templates(search).passes())
    scorer.verify([[Candidate(known, pose)] * 2] * 2, AxisProposer.name, SoFar())
    scorer.follow(Candidate(known, pose))
    if try_twin := scorer.alternatives(found, known, []):
        try_twin()
    sure = [replace(found, log_odds=1e3) for _ in range(2)]
    scorer.decide(scorer.finish(sure) + scorer.suppress_duplicates(sure))
    occupied_by(sure)
    instance = Instance((found,), (1.0,), (found,))
    metric_detection(instance, Track(0, pose, ()), scorer, frame, setting.settings)
    return scorer


def _scan(known: KnownClass) -> None:
    """With one pose only: a whole bank of filters takes a second."""
    density, image = known.model.appearance, synthetic_image(known)[0].image
    basis = density.basis
    single = replace(basis, directions=basis.directions[:1], mixing=basis.mixing[:1])
    scan(Likelihood(replace(density, basis=single, upright=True), Observation(image)), 1.0)
