import os
import random
import signal
import subprocess
import sys
import threading
from itertools import count

import pytest

from spamfilter import SpamfilterError
from spamfilter.parallel import map_in_processes

INFINITE_MAP_SCRIPT = """
import itertools, os, signal
from spamfilter.parallel import map_in_processes
signal.signal(signal.SIGINT, signal.default_int_handler)
for pid in map_in_processes(lambda task: os.getpid(), itertools.count(), 2):
    print(pid, flush=True)
"""


def test_result_order_is_preserved():
    assert list(map_in_processes(abs, iter(range(0, -99, -1)), 3)) == list(range(99))


@pytest.mark.parametrize("seed", range(8))
def test_worker_killed_while_sending_result_is_detected(seed):
    results = map_in_processes(lambda task: (os.getpid(), bytes(2**22)), count(), 2)
    pid, _ = next(results)
    threading.Timer(random.Random(seed).random() / 20, os.kill, [pid, signal.SIGKILL]).start()
    with pytest.raises(SpamfilterError, match="a worker was killed"):
        for _ in results:
            pass


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_workers_exit_with_parent(signal_number):
    with subprocess.Popen([sys.executable, "-c", INFINITE_MAP_SCRIPT], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        parent.send_signal(signal_number)
        parent.communicate(timeout=90)  # the pipe stays open until every worker has exited
    assert parent.returncode == -signal_number
