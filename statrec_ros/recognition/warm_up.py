"""Compiling or loading every kernel that a class needs, so that no frame has to wait for that."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from statrec_ros.appearance.background import StaticBackground
from statrec_ros.appearance.filters import filter_bank
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.placement import Likelihood
from statrec_ros.appearance.posed import log_ratio
from statrec_ros.appearance.scan import scan
from statrec_ros.features.ranges import RangeImage
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.points.search.winnowing import AGAIN
from statrec_ros.recognition.decision.identification import Instance, identify
from statrec_ros.recognition.depth.refinement import Sensor
from statrec_ros.recognition.depth.scale import DepthScale
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.reporting import detection_of
from statrec_ros.recognition.search.axis_stage import AxisStage
from statrec_ros.recognition.search.contenders import contenders
from statrec_ros.recognition.search.finalists import Finalist, finalists
from statrec_ros.recognition.search.joint_stage import JointStage
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.recognition.tracking.tracker import Track
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import run_serially

# Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise every frame
# would get its arrays from the system anew, page by page.
KEPT_BYTES = 30 * 2**20
SIDE = 160  # px
DIAMETER = 140  # px of the box


def warm_up(
    classes: Sequence[KnownClass], settings: LocalizerSettings, background: StaticBackground | None
) -> None:
    """Take a sketch of a part through every stage, whether or not an earlier one finds it."""
    np.empty(KEPT_BYTES, np.uint8)
    for known in {known.model.points.palette is None: known for known in classes}.values():
        frame, pose = sketched(known)
        for image in (np.dstack([frame.image // 2, frame.image, frame.image]), frame.image):
            _search(known, replace(frame, image=image), pose, settings)
    if settings.method == "appearance":
        for known in classes:
            filter_bank(known.model.appearance.model, background is not None)
    for known in [k for k in classes if k.is_soft or settings.method == "appearance"][:1]:
        _scan(known)


def _scan(known: KnownClass) -> None:
    """With one pose only: a whole bank of filters takes a second, and `auto` seldom needs it."""
    model, image = known.model.appearance.model, sketched(known)[0].image
    basis = replace(
        model.basis, directions=model.basis.directions[:1], mixing=model.basis.mixing[:1]
    )
    scan(Likelihood(replace(model, basis=basis, upright=True), Observation(image)), 1.0)


def _search(known: KnownClass, frame: Frame, pose: Pose, settings: LocalizerSettings) -> None:
    picture = Picture(frame, [known], None)
    for stage in [AxisStage(picture, run_serially)] * 2 + [JointStage(picture, run_serially)]:
        stage.search([])
    finalists(known, picture, pose[None], AGAIN)
    found, *_ = contenders([Finalist(known, pose, 0.0)] * 2, picture, "axes")
    identify([replace(found, fit=found.fit._replace(cues=found.fit.cues._replace(gain=1e3)))] * 2)
    wall = Sensor(RangeImage(np.full((SIDE, SIDE), pose[2, 3]), frame.camera), DepthScale(0.0))
    detection_of(Instance((found,), (1.0,), (found,)), Track(0, pose, ()), frame, settings, wall)
    log_ratio(known.model.appearance, picture.observation, picture.camera, pose)


def sketched(known: KnownClass) -> tuple[Frame, Pose]:
    """The first aspect's edges, as strokes across their normals, and the pose that they show."""
    part, distance, rotation = known.part, known.usual_distance, known.aspects.sketches.rotations[0]
    focal = DIAMETER * distance / part.diameter
    points = known.aspects.points[0] * DIAMETER / known.part.diameter + SIDE / 2
    along = 0.04 * DIAMETER * known.aspects.normals[0, :, ::-1] * [1, -1]
    strokes = np.stack([points - along, points + along], axis=1).astype(np.int32)
    image = cv2.polylines(
        np.zeros((SIDE, SIDE), np.uint8), list(strokes), False, (200,), 2, cv2.LINE_AA
    )
    frame = Frame(
        image, Camera(SIDE, SIDE, focal, focal, SIDE / 2, SIDE / 2), camera_twist=np.zeros(6)
    )
    return frame, rigid(rotation, [0, 0, distance] - rotation @ part.center)
