"""Checkpointer, under real faults."""

import errno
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
from support import TESTS, assert_identical, command, play, python, run_script, start, started, wait_until, write_script

import rlframe as rl
from rlframe.checkpoint import store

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
    content = bytearray(path.read_bytes() or b"\0")
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def link_folder(source, target):
    """A quick copy, whose files must be replaced and never edited."""
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target, copy_function=os.link, ignore=shutil.ignore_patterns(".rlframe-lock"))


def loads_after_each_loss(folder, name=""):
    """What `folder`, or the file `name` in it, loads as without each of its other files in turn."""
    for path in sorted(files(folder) - {Path(folder, ".rlframe-lock"), Path(folder, name)}):
        link_folder(folder, "trial")
        Path("trial", path.relative_to(folder)).unlink()
        with warnings.catch_warnings(action="ignore"):
            loaded = rl.load(Path("trial", name))
        yield loaded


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
    assert len(files()) == 5 + 4  # The chunks, their parity, the checkpoint, its spare and the lock.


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
    error = python(write_script(source), check=False).stderr.splitlines()[-1]
    assert f"[Errno {errno.EFBIG}] Cannot write to {Path('run').resolve()}: File too large" in error
    assert (files(), rl.load("run").n) == (before, 3)


def test_an_unpicklable_attribute_leaves_the_folder_as_it_was():
    run = saved_run()
    before = files()
    run.values += 1
    run.child = Run()
    with socket.socket() as run.child.connection, pytest.raises(rl.SaveError, match=r"Run\.connection"):
        rl.Checkpointer("run").save(run)
    assert files() == before


@pytest.mark.parametrize("keep", [1, 2, 3])
@pytest.mark.parametrize("damage", [flip, Path.unlink, lambda path: path.write_bytes(b"")])
def test_any_one_damaged_file_costs_at_most_the_newest_checkpoint(damage, keep):
    saved_run(1, keep=keep)
    shutil.copy("run/checkpoint-000001.rlf", "run/best.rlf")
    values = {run.n: run.values for run in (saved_run(0), saved_run(2, keep=keep), saved_run(1, keep=keep))}
    shutil.move("run", "good")
    for path in sorted(files("good")):
        shutil.rmtree("run", ignore_errors=True)
        shutil.copytree("good", "run")
        damage(Path("run", *path.parts[1:]))
        with warnings.catch_warnings(action="ignore"):
            run = saved_run(0)
            assert run.n == (3 if path.name == "checkpoint-000004.rlf" and keep > 1 else 4)
            assert (run.values == values[run.n]).all()
            expected = saved_run(1, keep=keep)
        with warnings.catch_warnings(action="error"):  # That save has repaired the folder.
            assert (rl.load("run").values == expected.values).all()
            assert path.name == "best.rlf" or (rl.load("run/best.rlf").values == values[1]).all()


@pytest.mark.parametrize("keep", [1, 2, 3])
def test_a_save_cut_short_at_any_point_leaves_a_folder_that_survives_a_loss(keep, monkeypatch):
    saved_run(keep + 1, keep=keep)
    states = []

    def after_a_copy(change):
        def changed(*args, **kwargs):
            states.append(f"state{len(states)}")
            link_folder("run", states[-1])
            return change(*args, **kwargs)

        return changed

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        saved_run(1, keep=keep)
    assert len(states) >= 6
    for state in states:
        newest = rl.load(state).n
        assert {run.n for run in loads_after_each_loss(state)} <= {newest, newest - 1}
        link_folder(state, "run")
        assert saved_run(1, keep=keep).n == newest + 1
        assert {run.n for run in loads_after_each_loss("run")} <= {newest, newest + 1}
        assert len(files("run/parity")) == 1


def test_parity_stays_whole_and_small_as_chunks_come_and_go(monkeypatch):
    monkeypatch.setattr(store, "GROUP_CHUNKS", 4)
    rng, checkpoints = np.random.default_rng(0), rl.Checkpointer("run", keep=1)
    values = rng.random((10, MIB))
    best = values.copy()
    shutil.copy(checkpoints.save(values), "run/best.rlf")
    for turn in range(12):
        values[rng.choice(10, rng.integers(1, 5)), 0] += 1
        checkpoints.save(values)
        assert len(files("run/chunks")) == 10 + (values != best).any(axis=1).sum()
        assert len(files("run/parity")) <= len(files("run/chunks")) / 2
        if turn % 4 == 3:
            assert all((loaded == values).all() for loaded in loads_after_each_loss("run"))
    assert all((loaded == best).all() for loaded in loads_after_each_loss("run", "best.rlf"))


def test_a_rebuilt_chunk_is_reported_and_loading_changes_no_file():
    saved_run(1)
    chunk = min(files("run/chunks"))
    chunk.unlink()
    with pytest.warns(UserWarning, match=f"{chunk.name} is missing. It was rebuilt from parity"):
        assert saved_run(0).n == 1
    assert "damaged, but parity makes it whole" in command("inspect", "run").stdout
    assert not chunk.exists()


def test_damage_beyond_parity_is_an_error_and_never_a_fresh_start():
    saved_run()
    for path in files("run/chunks"):
        flip(path)
    with pytest.raises(rl.CheckpointError, match="All checkpoints"):
        saved_run()


def test_a_folder_of_the_first_format_goes_on_and_is_protected():
    shutil.copytree(TESTS / "data/golden/folder", "run")
    with rl.Checkpointer("run") as checkpoints:
        checkpoints.save(checkpoints.load() | {"more": 1})
    loaded = list(loads_after_each_loss("run"))
    assert [(run["values"] == 3).all() for run in loaded] == [True] * 4
    assert sum("more" in run for run in loaded) == 3


def test_saves_find_and_repair_rot_that_leaves_sizes_and_times_alone(monkeypatch, caplog):
    monkeypatch.setattr(store, "_stamp", lambda shelf, name: os.path.exists(shelf.path(name)))
    checkpoints, values = rl.Checkpointer("run"), np.random.rand(20, MIB)
    shutil.copy(checkpoints.save(values), "run/best.rlf")
    first = files("run/chunks")
    values[0] += 1
    for _ in range(3):
        checkpoints.save(values)
    for rotten in (
        sorted(files("run/chunks") - first) + sorted(files("run/parity")),
        *([p] for p in sorted(first)[:2]),
    ):
        good = [path.read_bytes() for path in rotten]
        for path in rotten:
            flip(path)
        for _ in range(store.SAVES_PER_SCRUB):
            checkpoints.save(values)
        assert all(not path.exists() or path.read_bytes() == was for path, was in zip(rotten, good, strict=True))
    assert caplog.text.count("was damaged, and is written again") == 3
    assert all((loaded == values).all() for loaded in loads_after_each_loss("run"))


def test_a_read_only_folder_loads_and_a_save_names_it():
    saved_run()
    Path("empty").mkdir()
    source = """
        import ctypes, rlframe, test_checkpointer
        version_3, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(version_3, none) == 0  # Without capabilities, root obeys permissions too.
        with rlframe.Checkpointer("run") as checkpoints:
            print(checkpoints.load_or_create(test_checkpointer.Run).n)
            for write in (checkpoints.save, rlframe.Checkpointer("empty").load_or_create):
                try:
                    write(dict)
                except rlframe.CheckpointError as error:
                    print(isinstance(error, PermissionError), str(error).partition("] ")[2].partition(":")[0])
    """
    paths = [Path("empty"), Path("run"), *Path("run").rglob("*")]
    try:
        for path in paths:
            path.chmod(0o555)
        refusals = [f"True Cannot write to {Path(name).resolve()}" for name in ("run", "empty")]
        assert run_script(source).splitlines() == ["3", *refusals]
    finally:
        for path in paths:
            path.chmod(0o755)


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


def test_leaving_in_mid_iteration_on_a_stop_request_saves_nothing():
    with rl.Checkpointer("run", every=3600) as checkpoints:
        state = {"begun": 1, "ended": 1}
        checkpoints.save(state)
        state.update(begun=2, ended=2)
        checkpoints.save(state)
        state["begun"] = 3
        signal.raise_signal(signal.SIGUSR1)
    assert rl.load("run") == {"begun": 1, "ended": 1}


@pytest.mark.parametrize("backend", ["serial", "native", "process"])
def test_the_last_save_comes_after_the_batch_is_closed(backend):
    twin = started(rl.EnvBatcher(rl.HopperEnv, n=3, seed=0))
    with (
        rl.Checkpointer("run", every=3600) as checkpoints,
        started(rl.EnvBatcher(rl.HopperEnv, n=3, seed=0, backend=backend, workers=2)) as batch,
    ):
        for _ in range(2):
            assert_identical(play(batch, 3), play(twin, 3))
            checkpoints.save(batch)
    with rl.load("run") as loaded:
        assert_identical(play(loaded, 20), play(twin, 20))


def test_a_batch_that_cannot_be_saved_closes_and_then_says_why():
    with rl.EnvBatcher(rl.HopperEnv, n=2, backend="process", workers=1) as batch:
        batch.set_attr("frame_skip", [UnsavableOnArrival(), UnsavableOnArrival()])
    with pytest.raises(Exception, match="closed, and its members could not be kept"):
        rl.save(batch, "batch.rlf")


class UnsavableOnArrival:
    def __reduce__(self):
        return socket.socket, ()


def test_forked_children_have_the_handlers_from_before():
    source = """
        import multiprocessing, signal, time, rlframe

        def handlers():
            return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]

        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        before, forks = handlers(), multiprocessing.get_context("fork")
        with rlframe.Checkpointer("run") as checkpoints, rlframe.Checkpointer("inner"):
            with forks.Pool(2) as pool:
                print(pool.apply(handlers) == before != handlers(), end=" ")
            for _ in range(20):
                child = forks.Process(target=time.sleep, args=(5,))
                child.start()
                child.terminate()
                child.join()
                assert child.exitcode == -signal.SIGTERM
        print(checkpoints.stop_requested, handlers() == before)
    """
    assert run_script(source, timeout=60) == "True False True"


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
