"""Checkpointer, under real faults."""

import os
import random
import shutil
import signal
import socket
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
from support import python, run_script, start, wait_until, write_script

import rlframe as rl

MIB = 1 << 17  # In float64 values.

WRITER = """
    import numpy as np, rlframe
    with rlframe.Checkpointer("run", keep=2) as checkpoints:
        state = checkpoints.load_or_create(lambda: {"n": 0, "values": np.zeros(5 << 17)})
        while True:
            state["n"] += 1
            state["values"][:] = state["n"] + np.arange(5 << 17)
            checkpoints.save(state)
            print(state["n"], flush=True)
"""


class Run(rl.Serializable):
    def __init__(self, rate=0.1, layers=(8, 8), **more):
        self.n = 0
        self.values = np.random.rand(3 * MIB + 5)

    def iterate(self):
        self.n += 1
        self.values[0] += np.random.randn()


def saved_run(saves=3, **options):
    with rl.Checkpointer("run", **options) as checkpoints:
        run = checkpoints.load_or_create(Run)
        for _ in range(saves):
            run.iterate()
            checkpoints.save(run)
    return run


def files(folder="run"):
    return {path for path in Path(folder).rglob("*") if path.is_file()}


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def assert_whole(state):
    assert (state["values"] == state["n"] + np.arange(5 * MIB)).all()


def test_code_that_draws_from_np_random_resumes_exactly():
    saved_run(2)
    np.random.seed(9)
    resumed = saved_run(3)
    shutil.rmtree("run")
    np.random.seed(0)
    assert (resumed.n, resumed.values[0]) == (5, saved_run(5).values[0])


def test_a_changed_setting_is_named_every_time():
    checkpoints = rl.Checkpointer("run")
    checkpoints.save(checkpoints.load_or_create(Run, 0.5, env=rl.HopperEnv()))
    with warnings.catch_warnings(action="error"):
        rl.Checkpointer("run").load_or_create(Run, rate=0.5, layers=[8, 8], env=rl.HopperEnv())
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"rate is 0\.1 now.*rate=0\.5"):
            checkpoints.save(checkpoints.load_or_create(Run))


def test_saves_are_incremental_and_only_our_old_files_are_deleted():
    saved_run(1, keep=2)
    foreign = [Path("run", name) for name in ("notes.txt", "chunks/notes.tmp", "checkpoint-000000.rlf", "best.rlf")]
    for path in foreign[:2]:
        path.write_text("mine")
    rl.save(1, foreign[2])
    shutil.copy("run/checkpoint-000001.rlf", foreign[3])
    stamps = {path: path.stat().st_ino for path in Path("run/chunks").glob("*.rlchunk")}
    saved_run(4, keep=2)
    assert set(foreign) <= files()
    assert sorted(path.name[-6:] for path in Path("run").glob("checkpoint-*")) == ["00.rlf", "04.rlf", "05.rlf"]
    assert len(list(Path("run/chunks").glob("*.rlchunk"))) == len(stamps) + 2
    assert all(path.stat().st_ino == inode for path, inode in stamps.items())
    assert (rl.load("run/best.rlf").n, rl.load("run").n) == (1, 5)


def test_kill_9_at_any_instant_loses_at_most_one_save():
    instants = random.Random(0)
    for _ in range(8):
        with start(write_script(WRITER)) as child:
            reported = [child.stdout.readline()]
            time.sleep(instants.uniform(0, 0.08))
            child.kill()
            reported += child.stdout.readlines()
        with warnings.catch_warnings(action="error"):
            state = rl.load("run")
            for path in Path("run").glob("*.rlf"):
                assert_whole(rl.load(path))
        assert state["n"] - int(reported[-1]) in (0, 1)
    rl.Checkpointer("run", keep=1).save(state)
    assert len(files()) == 5 + 2


def test_a_reader_works_and_a_second_writer_is_refused_while_a_run_writes():
    with start(write_script(WRITER)) as child:
        try:
            child.stdout.readline()
            with pytest.raises(rl.CheckpointError, match="another process"):
                rl.Checkpointer("run")
            with warnings.catch_warnings(action="error"):
                for _ in range(150):
                    assert_whole(rl.load("run"))
        finally:
            child.kill()


def test_the_lock_dies_with_its_process_even_if_a_fork_lives_on():
    source = """
        import os, sys, rlframe
        checkpoints = rlframe.Checkpointer("run")
        if os.fork():
            os.kill(os.getpid(), 9)
        sys.stdin.read()
    """
    with start(write_script(source), stdin=-1) as child:
        child.wait()
        assert rl.Checkpointer("run").save(1)


def test_a_write_that_fails_midway_leaves_the_folder_as_it_was():
    saved_run()
    before = files()
    source = """
        import resource, rlframe, test_checkpointer
        checkpoints = rlframe.Checkpointer("run")
        run = checkpoints.load_or_create(test_checkpointer.Run)
        run.values += 1
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        checkpoints.save(run)
    """
    assert "File too large" in python(write_script(source), check=False).stderr
    assert (files(), rl.load("run").n) == (before, 3)


def test_an_unpicklable_member_leaves_the_folder_as_it_was():
    run = saved_run()
    before = files()
    run.values += 1
    run.child = Run()
    with socket.socket() as run.child.connection, pytest.raises(rl.SaveError, match=r"Run\.connection"):
        rl.Checkpointer("run").save(run)
    assert files() == before


@pytest.mark.parametrize("damage", [flip, Path.unlink, lambda path: path.write_bytes(b"")])
def test_each_file_damaged_in_turn_never_gives_wrong_data_or_a_fresh_start(damage):
    saved_run()
    shutil.move("run", "good")
    outcomes = []
    for path in sorted(files("good") - {Path("good/.rlframe-lock")}):
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("good", "run")
        damage(Path("run", *path.parts[1:]))
        with warnings.catch_warnings(record=True, action="always") as warned:
            try:
                run = saved_run(0)
            except rl.CheckpointError as error:
                outcomes.append("all damaged" if "All checkpoints" in str(error) else error)
                continue
        outcomes.append(run.n)
        assert bool(warned) == (run.n == 2 and Path("run/checkpoint-000003.rlf").exists())
        assert (run.values == rl.load(f"good/checkpoint-00000{run.n}.rlf").values).all()
        with warnings.catch_warnings(action="ignore"):
            expected = saved_run(1)
        assert (rl.load("run").values == expected.values).all()
    assert sorted(outcomes, key=str) == [2, 2, 3, 3, 3, 3, "all damaged", "all damaged"]


def test_a_chunk_that_goes_bad_during_a_run_is_written_again():
    checkpoints, run = rl.Checkpointer("run"), Run()
    checkpoints.save(run)
    time.sleep(0.02)  # File times are coarse.
    flip(next(Path("run/chunks").iterdir()))
    checkpoints.save(run)
    assert (rl.load("run").values == run.values).all()


def test_every_thins_out_saves_and_only_a_clean_exit_writes_the_last():
    assert saved_run(5, every=3600).n == rl.load("run").n == 5
    assert len(list(Path("run").glob("*.rlf"))) == 2
    with pytest.raises(KeyError), rl.Checkpointer("run", every=3600) as checkpoints:
        checkpoints.save("first")
        checkpoints.save("skipped")
        raise KeyError
    assert rl.load("run") == "first"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_signals_request_a_stop(number):
    source = f"""
        import signal, rlframe
        before = signal.getsignal({number})
        with rlframe.Checkpointer("run", every=3600) as checkpoints:
            checkpoints.save(1)
            signal.raise_signal({number})
            print(checkpoints.stop_requested, bool(checkpoints.save(2)), end=" ")
        print(signal.getsignal({number}) == before)
    """
    assert run_script(source) == "True True True"


def test_a_second_ctrl_c_interrupts():
    source = """
        import pathlib, time, rlframe
        with rlframe.Checkpointer("run") as checkpoints:
            while True:
                pathlib.Path(str(checkpoints.stop_requested)).touch()
                time.sleep(0.01)
    """
    with start(write_script(source)) as child:
        try:
            for stage in ("False", "True"):
                wait_until(lambda stage=stage: os.path.exists(stage))
                child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()
