"""What the tests of tracking share."""

from dataclasses import replace

import pytest
from statrec_ros.recognition import localizer as posed
from statrec_ros.recognition.flat import localizer as flat
from statrec_ros.recognition.images.localizer import ImageLocalizer
from statrec_ros.workflows.searching import Searcher

from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import run_serially


@pytest.fixture(scope="session")
def tracked():
    """Gives the only detection in each frame of a stream at this rate, in Hz."""

    def detections(frames, models, rate=30, **settings):
        search = Searcher(models, LocalizerSettings(**settings), run_serially).search
        stamped = (replace(f, stamp_ns=(1 + i) * 10**9 // rate) for i, f in enumerate(frames))
        return [only for (only,) in (search(frame).found for frame in stamped)]

    return detections


@pytest.fixture
def searches(monkeypatch):
    """A list that grows by one with each full search."""
    calls = []

    def counting(search):
        return lambda *arguments: calls.append(search) or search(*arguments)

    for owner, name in (posed, "search_frame"), (flat, "search_flat"), (ImageLocalizer, "_search"):
        monkeypatch.setattr(owner, name, counting(getattr(owner, name)))
    return calls
