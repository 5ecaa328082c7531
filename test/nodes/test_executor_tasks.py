import threading
import time
from functools import partial

import pytest
from rclpy.executors import MultiThreadedExecutor

from statrec_ros.tasks import LINGER, ThreadPool


@pytest.fixture
def executor(rig):
    executor = MultiThreadedExecutor(3)
    spinner = threading.Thread(target=executor.spin, daemon=True)
    spinner.start()
    yield executor
    executor.shutdown(timeout_sec=5)
    spinner.join(5)


def test_results_keep_their_order(executor):
    run_all = ThreadPool(executor.create_task, 3)
    for count in range(60):
        assert run_all([partial(pow, n, 2) for n in range(count)]) == [n * n for n in range(count)]


def test_all_threads_work_at_once(executor):
    meeting = threading.Barrier(3, timeout=10)

    def meet():
        meeting.wait()
        return threading.get_ident()

    run_all = ThreadPool(executor.create_task, 3)
    for turn in range(50):
        time.sleep(turn / 25 * LINGER)  # also just as the lent threads leave
        assert len(set(run_all([meet] * 3))) == 3


def test_the_first_exception_is_raised_after_all_have_run(executor):
    ran = []
    tasks = [partial(int, "x"), partial(divmod, 1, 0), partial(ran.append, 1)]
    with pytest.raises(ValueError, match="'x'"):
        ThreadPool(executor.create_task, 3)(tasks)
    assert ran == [1]
