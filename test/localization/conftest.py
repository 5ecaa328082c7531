"""What the tests of tracking share."""

from dataclasses import replace

import pytest

from statrec_ros.localization.localizer import Localizer
from statrec_ros.localization.search import Search
from statrec_ros.settings import LocalizerSettings


@pytest.fixture(scope="session")
def tracked():
    """Gives the only detection in each frame of a stream at this rate, in Hz."""

    def detections(frames, models, rate=30, **settings):
        localizer = Localizer(models, LocalizerSettings(**settings))
        stamped = (replace(f, stamp_ns=(1 + i) * 10**9 // rate) for i, f in enumerate(frames))
        return [only for (only,) in map(localizer.localize, stamped)]

    return detections


@pytest.fixture
def searches(monkeypatch):
    """A list that grows by one with each full search."""
    calls, run = [], Search.run
    monkeypatch.setattr(Search, "run", lambda *arguments: calls.append(1) or run(*arguments))
    return calls
