"""What the view collector shows and asks for: `~/next_views`, `~/markers` and `~/debug_image`."""

from geometry_msgs.msg import PoseArray
from std_msgs.msg import Header

from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame
from statrec_ros.nodes.base import CellNode
from statrec_ros.nodes.conversions import header, pose_message
from statrec_ros.nodes.markers import teaching_markers
from statrec_ros.nodes.pictures import Pictures
from statrec_ros.report.guidance import draw_advice, draw_plan
from statrec_ros.report.overlay import canvas_of, draw_view
from statrec_ros.settings import GuidanceSettings, SelectionSettings
from statrec_ros.workflows.collecting import Collector
from statrec_ros.workflows.guidance import AIM_FIRST, Plan, plan_views
from statrec_ros.workflows.shots import Shot


class Guide:
    """Holds the newest `plan`. While the parameters allow none, `problem` says why."""

    def __init__(self, node: CellNode) -> None:
        self._node, self._pictures = node, Pictures(node)
        self._next_views = node.create_publisher(PoseArray, "~/next_views", 1)
        self._shot: Shot | None = None  # the newest that has a calibration and a pose
        self._planned_for: object = None
        self.plan: Plan | None = None
        self.problem: InputError | None = None

    @property
    def advice(self) -> str:
        """What the user should do next."""
        return str(self.plan or self.problem or AIM_FIRST)

    @property
    def values(self) -> dict[str, object]:
        """What diagnostics say of the coverage."""
        if not (plan := self.plan):
            return {}
        return {
            "coverage": f"{plan.covered / len(plan.wanted):.2f}",
            "directions/covered": plan.covered,
            "directions/missing": len(plan.tour),
            "view_distance": f"{plan.distance:.3f}",
        }

    def follow(self, collector: Collector, shot: Shot, caption: str) -> None:
        """Show a shot. The plan is made anew if the shot has changed what it depends on."""
        self._shot = self._shot if shot.drop else shot
        if self._planned_for != self._basis(collector):
            self.replan(collector)
        self._pictures.show_image(
            shot.message.header, lambda: self._picture(collector, shot.frame(), caption)
        )

    def replan(self, collector: Collector) -> None:
        """Plan from where the camera was last, and publish. No plan is not an empty one."""
        self._planned_for, self.plan, self.problem = self._basis(collector), None, None
        try:
            self.plan = self._plan(collector)
        except InputError as error:
            self.problem = error.without_traceback()
        stamp = self._header(collector)
        self._pictures.show_markers(lambda: teaching_markers(stamp, self.plan))
        if self.plan and self._next_views.get_subscription_count():
            poses = [pose_message(pose) for pose in self.plan.poses]
            self._next_views.publish(PoseArray(header=stamp, poses=poses))

    def _basis(self, collector: Collector) -> object:
        settings = self._node.settings[GuidanceSettings]
        return collector, len(collector.directions), settings, self._shot is None

    def _last_shot(self, collector: Collector) -> Shot | None:
        """Unless it was paired with the frame of another lesson."""
        shot = self._shot
        return shot if shot and shot.frame_id == collector.lesson.frame.lstrip("/") else None

    def _plan(self, collector: Collector) -> Plan | None:
        settings, shot = self._node.settings, self._last_shot(collector)
        return plan_views(
            collector.lesson,
            settings[GuidanceSettings],
            collector.cameras,
            shot.target_from_camera if shot else None,
            shot.calibration.camera if shot and shot.calibration else None,
            settings[SelectionSettings].min_view_angle,
        )

    def _header(self, collector: Collector) -> Header:
        shot, now = self._last_shot(collector), self._node.get_clock().now().nanoseconds
        return header(shot.stamp_ns if shot else now, collector.lesson.frame.lstrip("/"))

    def _picture(self, collector: Collector, frame: Frame, caption: str) -> Image:
        if part := self.plan.part if self.plan else collector.selector.part:
            picture = draw_view(collector.selector.view_of(frame), part, caption)
        else:
            picture = canvas_of(frame.image)
            draw_advice(picture, f"{AIM_FIRST} {caption}")
        if self.plan and frame.target_from_camera is not None:
            draw_plan(picture, self.plan, frame.target_from_camera)
        return picture
