"""A planner's node: ask the localizer for a part, and print the pose from which to approach it.

    python3 pre_grasp.py --ros-args -p label:=bracket

The model's frame should be at the grasp point, with z away from the part: see `statrec set-origin`.
"""

import json
import sys

import rclpy
from geometry_msgs.msg import Point, PoseStamped, Quaternion
from rclpy.node import Node
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from std_srvs.srv import Trigger

PATIENCE = 10.0  # s for the localizer to appear, and then to reply
PART_FROM_TOOL = Rotation.from_euler("x", 180, degrees=True)  # a tool's z points at the part


class NoTarget(Exception):
    """The arm must not move."""


class PreGrasp(Node):
    def __init__(self) -> None:
        super().__init__("pre_grasp")
        self.label = self.declare_parameter("label", "").value  # empty takes any class
        self.frame = self.declare_parameter("planning_frame", "base_link").value
        self.max_age = self.declare_parameter("max_age", 1.0).value  # s
        self.clearance = self.declare_parameter("clearance", 0.1).value  # m
        self.localize = self.create_client(Trigger, "localizer/localize")

    def ask(self) -> dict:
        """The localizer's result for a frame that is fresh, and in the frame that we plan in."""
        if not self.localize.wait_for_service(PATIENCE):
            raise NoTarget("There is no localizer.")
        reply = self.localize.call_async(Trigger.Request())
        rclpy.spin_until_future_complete(self, reply, timeout_sec=PATIENCE)
        if not (reply.done() and reply.result().success):
            raise NoTarget(reply.result().message if reply.done() else "The localizer is silent.")
        result = json.loads(reply.result().message)
        age = self.get_clock().now().nanoseconds / 1e9 - result["stamp"]
        if abs(age) > self.max_age:  # a stamp from the future is on another clock
            raise NoTarget(f"The pose is {age:.3f} s old.")
        if result["frame_id"] != self.frame:
            raise NoTarget(
                f"The pose is in {result['frame_id']}: set the localizer's target_frame."
            )
        return result

    def target(self, result: dict) -> PoseStamped:
        """The tool's pose, `clearance` above the best pickable part."""
        fit = (d for d in result["detections"] if d["pickable"] and "position" in d)
        part = next((d for d in fit if self.label in ("", d["label"])), None)
        if part is None:
            raise NoTarget(f"No {self.label or 'part'} is pickable.")
        turn, goal = Rotation.from_quat(part["orientation"]), PoseStamped()
        goal.header.frame_id = result["frame_id"]
        goal.header.stamp = Time(seconds=result["stamp"]).to_msg()
        x, y, z = (part["position"] + turn.apply([0, 0, self.clearance])).tolist()
        goal.pose.position = Point(x=x, y=y, z=z)
        x, y, z, w = (turn * PART_FROM_TOOL).as_quat().tolist()
        goal.pose.orientation = Quaternion(x=x, y=y, z=z, w=w)
        return goal


def main() -> None:
    rclpy.init()
    node = PreGrasp()
    try:
        print(node.target(node.ask()))  # your planner takes over here
    except NoTarget as reason:
        sys.exit(f"No target. {reason}")
    finally:
        node.destroy_node()
        rclpy.try_shutdown()


if __name__ == "__main__":
    main()
