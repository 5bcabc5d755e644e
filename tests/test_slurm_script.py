"""The manual's SLURM script, under bash, with stand-ins for SLURM's commands."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, child_environment, wait_until

import rlframe

[SCRIPT] = re.findall(r"^```bash\n(.*?)^```", (ROOT / "docs/jobs.md").read_text(), re.DOTALL | re.MULTILINE)
REAL_TRAINER = f'exec {shlex.quote(sys.executable)} -m rlframe "$@" --set directions=2 --set best=1'
REQUEUED = "requeue 7\n"


@contextlib.contextmanager
def job(trainer):
    Path("bin").mkdir()
    Path("requests").touch()
    for name, code in {"scontrol": 'echo "$@" >> requests', "rlframe": trainer}.items():
        Path("bin", name).write_text(f"#!/bin/bash\n{code}\n")
        Path("bin", name).chmod(0o755)
    Path("job.sh").write_text(SCRIPT)
    path = f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}"
    environment = child_environment(PATH=path, HOME=os.getcwd(), SLURM_JOB_ID="7")
    with subprocess.Popen(["bash", "job.sh"], env=environment, start_new_session=True) as shell:
        try:
            yield shell
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGKILL)


def outcome(shell):
    return shell.wait(60), Path("requests").read_text()


@pytest.mark.parametrize(("number", "expected"), [(signal.SIGUSR1, (0, REQUEUED)), (signal.SIGTERM, (143, ""))])
def test_the_trainer_saves_and_only_a_timeout_requeues_it(number, expected):
    with job(REAL_TRAINER) as shell:
        wait_until(Path("runs/ant/progress.csv").exists)
        shell.send_signal(number)
        assert outcome(shell) == expected
    assert rlframe.load("runs/ant").task == "ant"


@pytest.mark.parametrize(
    ("trainer", "status"), [("exit 0", 0), ("exit 1", 1), ("ulimit -c 0; kill -SEGV $$", 139), ("kill -KILL $$", 137)]
)
def test_a_trainer_that_ends_or_crashes_is_not_requeued(trainer, status):
    with job(trainer) as shell:
        assert outcome(shell) == (status, "")


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("sleep 0.2; exit 138", (0, REQUEUED)),
        ("exit 0", (0, "")),
        ("kill -KILL $$", (137, "")),
        ("kill -TERM $PPID; sleep 0.2; exit 138", (138, "")),
    ],
    ids=["saves slowly", "finishes", "crashes", "is cancelled"],
)
def test_what_follows_the_warning_of_a_timeout_decides(ending, expected):
    with job(f"trap : TERM; trap '{ending}' USR1; sleep 0.1; kill -USR1 $PPID; while :; do sleep 0.01; done") as shell:
        assert outcome(shell) == expected
