import threading
from functools import partial

import pytest
from rclpy.executors import MultiThreadedExecutor

from statrec_ros.nodes.executor_tasks import ExecutorTasks


@pytest.fixture
def executor(rig):
    executor = MultiThreadedExecutor(3)
    spinner = threading.Thread(target=executor.spin)
    spinner.start()
    yield executor
    executor.shutdown()
    spinner.join()


def test_results_keep_their_order(executor):
    run_all = ExecutorTasks(executor, 3)
    for count in range(60):
        assert run_all([partial(pow, n, 2) for n in range(count)]) == [n * n for n in range(count)]


def test_all_threads_work_at_once(executor):
    meeting = threading.Barrier(3, timeout=10)

    def meet():
        meeting.wait()
        return threading.get_ident()

    for _ in range(50):
        assert len(set(ExecutorTasks(executor, 3)([meet] * 3))) == 3


def test_the_first_exception_is_raised_after_all_have_run(executor):
    ran = []
    tasks = [partial(int, "x"), partial(divmod, 1, 0), partial(ran.append, 1)]
    with pytest.raises(ValueError, match="'x'"):
        ExecutorTasks(executor, 3)(tasks)
    assert ran == [1]
