import threading
import time
from functools import partial

from statrec_ros.tasks import locked_cached_property, thread_pool


def test_a_value_is_computed_once_and_for_several_owners_at_a_time():
    meeting, calls = threading.Barrier(2, timeout=10), []

    class Owner:
        @locked_cached_property
        def value(self):
            calls.append(self)
            meeting.wait()
            time.sleep(0.01)
            return object()

    owners = [Owner(), Owner()]
    with thread_pool(4) as run_all:
        values = run_all([partial(getattr, owner, "value") for owner in owners * 2])
    assert len(calls) == 2
    assert values[:2] == values[2:] and values[0] is not values[1]
