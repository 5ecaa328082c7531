"""Whether a camera's images arrive, and if not, why."""

import time
from collections import deque

from statrec_ros.errors import InputError
from statrec_ros.nodes.subscriptions import UPKEEP, MatchedSubscription
from statrec_ros.nodes.transport import PROFILE, PROFILE_VARIABLES

SILENCE = 3.0  # s without an image, after which the camera counts as missing
MAX_LOST = 0.2  # of the recent images; more deserve a warning
TRANSPORT = (
    f"Set {PROFILE_VARIABLES[0]} to {PROFILE} for the camera's driver and this node, "
    "or make the camera reliable."
)
OVERFLOW = (
    "They come faster than this node takes them. Lower their rate, or raise the depth of its "
    "subscription with qos_overrides."
)


class Reception:
    """Counts the `images` of a camera, given the subscriptions to its two topics."""

    def __init__(self, raw: MatchedSubscription, compressed: MatchedSubscription) -> None:
        self._raw, self._topics = raw, (raw, compressed)
        self._last_image, self.images = time.monotonic(), 0
        self._totals: deque[tuple[int, int]] = deque([(0, 0)], round(SILENCE / UPKEEP))

    def count(self) -> None:
        """An image has come."""
        self._last_image, self.images = time.monotonic(), self.images + 1

    def take_stock(self) -> None:
        """To be called every `UPKEEP` seconds."""
        self._totals.append((self.images, self.lost))

    @property
    def lost(self) -> int:
        """How many images were lost on the way, or from a full queue."""
        return sum(topic.losses.lost for topic in self._topics)

    @property
    def values(self) -> dict[str, object]:
        """The counts that diagnostics show."""
        before = max(topic.losses.before_first for topic in self._topics)
        return {"images": self.images, "images_lost": self.lost, "images_before_first": before}

    @property
    def problem(self) -> InputError | None:
        """That no images come, if so."""
        if time.monotonic() - self._last_image < SILENCE:
            return None
        cause = f"No images arrive on {self._raw.topic}"
        if self._raw.best_effort and self._raw.offers:
            cause += ", though it has a best-effort publisher"
            return InputError(cause, f"If it is sending, they get lost. {TRANSPORT}")
        return InputError(
            cause, "Start the camera, or name its topic with image_topic or by remapping 'image'."
        )

    @property
    def warning(self) -> InputError | None:
        """That many of the recent images were lost, if so."""
        (came_before, lost_before), (came, lost) = self._totals[0], self._totals[-1]
        came, lost = came - came_before, lost - lost_before
        if lost <= MAX_LOST * (came + lost):
            return None
        remedy = TRANSPORT if any(topic.best_effort for topic in self._topics) else OVERFLOW
        return InputError(f"{lost} of the last {came + lost} images were lost on the way", remedy)
