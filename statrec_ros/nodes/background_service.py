"""The localizer's service that learns a fixed camera's static background."""

from concurrent.futures import Future
from pathlib import Path

from rclpy.parameter import Parameter

from statrec_ros.errors import InputError
from statrec_ros.io.archives import learn_and_save_background
from statrec_ros.io.files import safe_name
from statrec_ros.io.synchronizer import SyncedImage
from statrec_ros.nodes.base import CellNode, Reply
from statrec_ros.settings import (
    BACKGROUNDS_DIR,
    ServingSettings,
)

IMAGES = 15  # enough for each pixel's median and spread
GATHERING, LEARNING = 10.0, 120.0  # s; after the first, a slow camera's images have to do


class BackgroundService:
    """Learns from the next images, saves the file, and sets the node's `background` to it."""

    def __init__(self, node: CellNode) -> None:
        self._node = node
        self._images: list[SyncedImage] | None = None
        node.offer("~/learn_background", self._learn)

    def see(self, synced: SyncedImage) -> None:
        """Take an image, whether or not it has a calibration and TF."""
        if self._images is not None and len(self._images) < IMAGES:
            self._images.append(synced)

    async def _learn(self) -> Reply:
        if self._images is not None:
            raise InputError("A background is being learned", "Wait for it.")
        node, outcome = self._node, Future[None]()
        own = f"{BACKGROUNDS_DIR}/{safe_name(node.get_fully_qualified_name()[1:])}"
        path = Path(node.settings[ServingSettings].background or own).expanduser()
        images = self._images = []
        try:
            await node.until(lambda: len(images) == IMAGES, GATHERING)
            node.start_worker(lambda: _work(images.copy(), path, outcome))
            if not await node.until(outcome.done, LEARNING):
                return False, "The background is still being learned."
        finally:
            self._images = None
        outcome.result()
        node.set_parameters([Parameter("background", value=str(path))])
        return True, str(path)


def _work(images: list[SyncedImage], path: Path, outcome: Future[None]) -> None:
    try:
        learn_and_save_background([each.decoder.decode(each.message) for each in images], path)
        outcome.set_result(None)
    except InputError as error:
        outcome.set_exception(error)
