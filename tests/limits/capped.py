"""Running a case in a process of its own, with a throwaway home and a cap on memory and CPU time.

Importing the product takes longer than most cases, so one process imports it and forks for each.
"""

import contextlib
import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from limits import CPU_SECONDS, MIB, cases
from support.faults import exit_code, in_child

_KEPT = ("PATH", "LANG", "TMPDIR", "CI", "LD_LIBRARY_PATH", "HF_HOME", "HF_HUB_CACHE")
# For a case that waits forever, and so uses no CPU time.
_HANG_SECONDS = 300


@contextlib.contextmanager
def runner():
    """Yields a function that runs a case by name, and returns its CPU time and its peak memory."""
    env = {
        "HF_HOME": str(Path.home() / ".cache/huggingface"),
        **{name: os.environ[name] for name in _KEPT if name in os.environ},
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "MERKWERK_MODEL": "off",
        "MERKWERK_RESIDENT": "off",
        "OPENBLAS_NUM_THREADS": "1",  # numpy reserves memory for each core
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(
            [sys.executable, "-m", "limits.capped"], env=env | {"HOME": home}, cwd=home, **pipes
        ) as parent,
    ):

        def run(name, size, rehearsal=None):
            """A first run at the size `rehearsal` keeps lazy imports out of the figures."""
            with tempfile.TemporaryDirectory() as folder:
                print(json.dumps([name, size, rehearsal, folder]), file=parent.stdin, flush=True)
                status = int(parent.stdout.readline())
                ending = signal.strsignal(-status) if status < 0 else "Failed"
                log = Path(folder, "log").read_text(errors="replace")[-3000:]
                assert status == 0, f"{ending}: {name} at {size:,}\n{log}"
                return json.loads(Path(folder, "cost").read_text())

        yield run


def _mebibytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def _cpu_seconds():
    """Under a cap on CPU time, `time.process_time` moves only in steps of some milliseconds."""
    import resource  # not on Windows

    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def _cost_of(case, size, folder):
    for name in ("user/.merkwerk", "project"):
        (folder / name).mkdir(0o700, parents=True)
    os.environ["HOME"] = str(folder / "user")
    os.chdir(folder / "project")
    cost = {}

    @contextlib.contextmanager
    def measured():
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # the peak starts anew
        held, started = _mebibytes("VmRSS"), _cpu_seconds()
        try:
            yield
        finally:
            cost["ms"] = (_cpu_seconds() - started) * 1000
            cost["peak"] = _mebibytes("VmHWM")
            cost["added"] = max(0, cost["peak"] - held)

    case.run(size, measured)
    assert cost, "the case gave the product nothing"
    return cost


def _run_capped(name, size, rehearsal, folder):
    import resource  # not on Windows

    case, folder = cases()[name], Path(folder)
    log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(log, stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (case.mebibytes * MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
    signal.alarm(_HANG_SECONDS)
    if rehearsal:
        _cost_of(case, rehearsal, folder / "rehearsal")
    (folder / "cost").write_text(json.dumps(_cost_of(case, size, folder)))


def _fork_for_each_request():
    cases()
    gc.freeze()  # or each child would copy the heap as it collects
    for line in sys.stdin:
        child = in_child(lambda line=line: _run_capped(*json.loads(line)))
        print(exit_code(child), flush=True)


if __name__ == "__main__":
    _fork_for_each_request()
