"""What the localizer counts and measures for its diagnostics."""

from statrec_ros.errors import Dropped, Drops, InputError
from statrec_ros.io.results import FALLBACK, DepthStatistics, Statistics
from statrec_ros.io.view_selection import blur_around, exposure_of
from statrec_ros.localization.detection import Result
from statrec_ros.nodes.camera_input import DropMonitor


class LocalizerDiagnostics:
    """The frame thread writes it, and callbacks read it."""

    def __init__(self) -> None:
        self.totals, self.depths, self._drops = Statistics(), DepthStatistics(), Drops()
        self.recent_drops = DropMonitor()
        self._latency = 0.0

    def add(self, result: Result, latency: float) -> None:
        """Count a frame, whose result was published this many seconds after its stamp."""
        self._latency = latency
        self.depths.add(result)
        self.totals.add(result)

    def drop(self, drop: Dropped) -> None:
        """Count a frame that was not searched."""
        self._drops.add(drop)
        self.recent_drops.add(drop)

    @property
    def last(self) -> Result | None:
        """The result of the last frame that was searched."""
        return self.totals.recent[-1] if self.totals.recent else None

    @property
    def fallback(self) -> InputError | None:
        """That the last frame did not match the static background, if so."""
        return FALLBACK if self.last and self.last.background == "fallback" else None

    @property
    def ignored_depth(self) -> InputError | None:
        """Why the last frame's depth was ignored, if it was."""
        fault = self.depths.problem
        return InputError(fault, "Until then, poses come from the image alone.") if fault else None

    @property
    def values(self) -> dict[str, object]:
        """The counts, and the last frame's figures."""
        values: dict[str, object] = {
            "frames": self.totals.frames,
            **self._drops.by_name(),
            **self.depths.counts.copy(),
        }
        if self.depths.scale != 1:
            values["depth/scale"] = f"{self.depths.scale:.4f}"
        if self.depths.problem:
            values["depth/fault"] = self.depths.problem
        if shift := self.totals.shift:
            values["shift_metres"] = f"{shift.distance:.4f}"
            values["shift_radians"] = f"{shift.angle:.4f}"
        if last := self.last:
            values |= _figures(last) | {
                "latency_seconds": f"{self._latency:.3f}",
                "axes_share": f"{self.totals.axes_share:.3f}",
            }
        return values


def _figures(result: Result) -> dict[str, object]:
    """What diagnostics say of a frame. Blur is measured at the best detection, or in the middle."""
    image, middle = result.frame.image, tuple(side / 2 for side in result.frame.image.shape[1::-1])
    brightness, clipped = exposure_of(image)
    blur = blur_around(result.detections[0].pixel if result.detections else middle, image)
    return {
        "frame_seconds": f"{result.seconds:.6f}",
        "search_seconds": f"{result.search_seconds:.6f}",
        "exposure_mean": f"{brightness:.3f}",
        "exposure_clipped": f"{clipped:.3f}",
        "blur_pixels": f"{blur:.1f}",
        "background": result.background or "none",
    }
