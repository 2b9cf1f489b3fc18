"""A child process hands back its outcome, and never outlives its caller."""

import math
import os
import signal
import subprocess
import sys
import time

import pytest

from convexsvm._base import process
from convexsvm._base.process import in_child_process


def test_it_returns_or_raises_whatever_the_limit_and_whatever_it_prints(capfd):
    assert in_child_process(os.write, 1, b"noise", seconds=1e300) == 5
    assert in_child_process(bytes, b"x" * 10**7, seconds=1e7) == b"x" * 10**7  # over a pipe's size
    with pytest.raises(ZeroDivisionError):
        in_child_process(divmod, 7, 0, seconds=math.inf)
    with pytest.raises(RuntimeError, match=r"without an answer.*exit code 3"):
        in_child_process(os._exit, 3, seconds=60)
    assert capfd.readouterr() == ("", "")


def test_it_is_stopped_at_the_deadline():
    with pytest.raises(TimeoutError):
        in_child_process(time.sleep, 600, seconds=0.2)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_it_ends_with_its_caller_and_leaves_no_file(name, tmp_path):
    # The child holds a named pipe open for as long as it lives, and like OSQP's set-up keeps the
    # GIL. The alarm would end it, too late, if this test failed.
    os.mkfifo(alive := tmp_path / "alive")
    work = f"""
import ctypes, os, signal
signal.alarm(60)
pipe = os.open({str(alive)!r}, os.O_WRONLY)
os.write(pipe, b"started")
ctypes.PyDLL(None).sleep(50)
os.write(pipe, b"outlived its caller")
"""
    caller = f"""
import signal, sys, types
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.modules["convexsvm"] = package = types.ModuleType("convexsvm")  # skips the slow imports
package.__path__ = [{os.path.dirname(os.path.dirname(process.__file__))!r}]
from convexsvm._base.process import in_child_process
in_child_process(exec, {work!r}, seconds=600)
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    command = [sys.executable, "-c", caller]
    with (
        subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as parent,
        alive.open("rb") as pipe,
    ):
        assert pipe.read(7) == b"started"
        parent.send_signal(getattr(signal, name))
        assert pipe.read() == b""
    assert list(tmp_path.iterdir()) == [alive]
