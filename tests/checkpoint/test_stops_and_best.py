"""Stop signals and their earlier handlers, the best checkpoints, and file systems that cannot do everything."""

import collections
import errno
import fcntl
import functools
import math
import os
import pickle
import signal
import stat
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from subjects import Troublesome
from support import python
from test_checkpointer import MIB, files, flip, link_folder

import rlframe as rl
from rlframe.checkpoint import listing, manifest
from rlframe.cli import main

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def launcher():
    """The signals that handlers from before the block have got, each with what was saved by then."""
    got = []
    numbers = signal.SIGTERM, signal.SIGUSR2, signal.SIGHUP
    before = [signal.signal(number, lambda number, _: got.append((number, rl.load("run")))) for number in numbers]
    yield got
    for number, handler in zip(numbers, before, strict=True):
        signal.signal(number, handler)


def test_the_earlier_handler_gets_each_signal_once_after_the_last_save(launcher):
    with rl.Checkpointer("run") as checkpoints:
        for number in (signal.SIGTERM, signal.SIGUSR2, signal.SIGTERM):
            signal.raise_signal(number)
        checkpoints.save("last")
    assert launcher == [(signal.SIGTERM, "last"), (signal.SIGUSR2, "last")]


@pytest.mark.parametrize("number", [signal.SIGUSR2, signal.SIGINT])
def test_exit_on_stop_ends_the_program_with_the_signals_status(number):
    program = f"""if True:
        import signal, rlframe
        with rlframe.Checkpointer("run", exit_on_stop=True) as checkpoints:
            signal.raise_signal({number})
            checkpoints.save(1)
        print("finished")"""
    result = python("-c", program, check=False)
    assert (result.returncode, result.stdout, result.stderr, rl.load("run")) == (128 + number, "", "", 1)


def test_only_a_signal_preempts_and_an_error_is_not_hidden(launcher):
    with rl.Checkpointer("run", exit_on_stop=True) as checkpoints:
        checkpoints.stop_requested = True
        checkpoints.save(1)
    with pytest.raises(KeyError), rl.Checkpointer("run", exit_on_stop=True):
        signal.raise_signal(signal.SIGTERM)
        raise KeyError
    assert launcher == [(signal.SIGTERM, 1)]
    assert pickle.loads(pickle.dumps(rl.Preempted(143))).code == 143


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_nested_blocks_all_see_a_request_and_the_launcher_hears_after_the_outer_one(number, launcher):
    with pytest.raises(rl.Preempted) as stopped, rl.Checkpointer("run", exit_on_stop=True) as outer:
        with rl.Checkpointer("inner", signals=[signal.SIGHUP]) as inner:
            signal.raise_signal(number)
        with rl.Checkpointer("later") as later, ThreadPoolExecutor(1) as pool:
            in_thread = pool.submit(lambda: rl.Checkpointer("thread").__enter__()).result()
            pool.submit(in_thread.__exit__, None).result()
        assert [each.stop_signal for each in (outer, inner, later, in_thread)] == [number] * 4
        outer.save("outer")
    assert (stopped.value.code, launcher) == (128 + number, [(number, "outer")])


def test_only_the_named_signals_request_a_stop_and_workers_outlive_them(launcher):
    rl.Checkpointer("run").save(0)
    with (
        rl.Checkpointer("run", signals=[signal.SIGHUP]) as checkpoints,
        rl.EnvBatcher(Troublesome, backend="process") as batch,
    ):
        signal.raise_signal(signal.SIGTERM)
        assert (checkpoints.stop_requested, len(launcher)) == (False, 1)
        for number in (signal.SIGHUP, signal.SIGUSR2):
            os.kill(batch.call("pid")[0], number)
        batch.reset()


@pytest.mark.parametrize(
    "options", [{"signals": [signal.SIGKILL]}, {"signals": "TERM"}, {"signals": 15}, {"keep_best": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        rl.Checkpointer("run", **options)
    assert os.listdir() == []


def kept():
    return sorted(rl.load(path)["score"] for path in Path("run").glob("*.rlf"))


def save_scores(scores, **options):
    with rl.Checkpointer("run", **options) as checkpoints:
        for score in scores:
            values = np.full(2 * MIB, float(score))
            values[:MIB] = np.arange(MIB)
            checkpoints.save({"score": score, "values": values}, score=score)


def test_the_best_are_kept_beside_the_newest_across_restarts():
    save_scores([5, math.nan, -math.inf, 9, 1], keep=1, keep_best=2)
    assert kept() == [1, 5, 9]
    save_scores([7, 2], keep=1)
    assert (kept(), rl.load("run", best=True)["score"], rl.load("run")["score"]) == ([2, 7, 9], 9, 2)
    assert len(list(Path("run/chunks").iterdir())) == 4
    save_scores([3], keep=1, keep_best=0)
    with pytest.warns(UserWarning, match="no keep_best, so its best checkpoint may have been deleted"):
        assert (kept(), rl.load("run", best=True)["score"]) == ([3], 3)


def test_every_skips_no_best_and_a_run_goes_on_from_its_best():
    save_scores([1, 8, 3, 8, 2], every=3600, keep_best=1, keep=9)
    assert kept() == [1, 2, 8]
    with rl.Checkpointer("run") as checkpoints:
        checkpoints.save(checkpoints.load(best=True) | {"went_on": True})
    assert (rl.load("run")["score"], rl.load("run")["went_on"], "went_on" in rl.load("run", best=True)) == (8, 1, 0)


@pytest.mark.parametrize("harm", [Path.unlink, flip])
@pytest.mark.parametrize(("scores", "keep"), [([4], 3), ([9, 1, 2], 1), ([9, 1], 1)])
def test_the_best_and_a_sole_checkpoint_survive_harm_to_any_one_file(scores, keep, harm):
    save_scores(scores, keep=keep, keep_best=len(scores) // 2)
    for path in sorted(files() - {Path("run/.rlframe-lock")}):
        link_folder("run", "trial")
        (victim := Path("trial", path.relative_to("run"))).unlink()
        victim.write_bytes(path.read_bytes())
        harm(victim)
        with warnings.catch_warnings(action="ignore"):
            best, newest = rl.load("trial", best=True), rl.Checkpointer("trial").load_or_create(dict)
        assert (best["values"][-1], newest["values"][-1]) == (scores[0], scores[-1]), path


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, 100)])
@pytest.mark.parametrize("victim", ["checkpoint-000002.rlf", "best.rlspare"])
@pytest.mark.parametrize("later", [[5, 0], [10, 0]])
def test_a_run_that_goes_on_after_harm_keeps_its_best_and_has_two_copies_again(harm, victim, later):
    save_scores([1, 9], keep=1, keep_best=2)
    harm(Path("run", victim))
    with warnings.catch_warnings(action="ignore"), rl.Checkpointer("run", keep=1) as checkpoints:
        checkpoints.load()
        for score in later:
            checkpoints.save({"score": score}, score=score)
    assert (kept(), rl.load("run/best.rlspare")["score"]) == (sorted([9, *later]), max(9, *later))


def test_a_best_that_cannot_be_read_for_a_moment_is_not_deleted(monkeypatch):
    save_scores([8, 9, 1], keep=1, keep_best=2)
    with monkeypatch.context() as patch:
        read = listing.manifests
        patch.setattr(listing, "manifests", lambda folder: read(folder) | {folder / "checkpoint-000001.rlf": None})
        save_scores([2], keep=1)
    save_scores([3], keep=1)
    assert kept() == [3, 8, 9]


def test_going_back_to_the_best_first_writes_a_skipped_save():
    with rl.Checkpointer("run", every=3600, keep_best=1) as checkpoints:
        for score in (9, 1, 2):
            np.random.seed(score)
            checkpoints.save(score, score=score)
        assert checkpoints.load(best=True) == 9
    assert (rl.Checkpointer("run").load(), np.random.rand()) == (2, np.random.RandomState(2).rand())


def test_a_run_whose_folder_is_moved_does_not_write_over_the_next_run():
    with rl.Checkpointer("run", keep=1) as old:
        old.save("old")
        os.rename("run", "moved")
        with rl.Checkpointer("run") as new:
            new.save("new")
        with pytest.raises(rl.CheckpointError, match="has been moved"):
            old.save("old")
    assert (rl.load("run"), rl.load("moved")) == ("new", "old")


def test_a_request_that_is_taken_back_stops_nothing_later(launcher):
    with rl.Checkpointer("run", exit_on_stop=True) as checkpoints:
        signal.raise_signal(signal.SIGTERM)
        checkpoints.stop_requested = False
        with rl.Checkpointer("inner") as inner:
            assert not inner.stop_requested
        checkpoints.stop_requested = True
    assert launcher == []


def test_a_keyword_that_the_saved_run_lacks_is_named():
    checkpoints = rl.Checkpointer("run")
    checkpoints.save(checkpoints.load_or_create(dict, rate=1))
    with pytest.warns(UserWarning, match=r"entropy is 0\.1 now.*without it"):
        assert checkpoints.load_or_create(dict, rate=1, entropy=0.1) == {"rate": 1}


@pytest.mark.parametrize(
    ("given", "expected"),
    [("[{'a': 1}, 1]", False), ("[<DictConfig>, 1]", False), ("[{'a': 1}, 2]", True), ("[None, 1]", True)],
)
def test_a_config_that_was_saved_as_its_class_hides_no_other_change(given, expected):
    assert manifest.differs("[<DictConfig>, 1]", given) is expected


def test_what_has_no_best_says_so_and_a_bad_score_saves_nothing():
    save_scores([math.nan])
    with pytest.raises(rl.CheckpointError, match="has a score"):
        rl.load("run", best=True)
    with pytest.raises(ValueError, match="is a file"):
        rl.load("run/checkpoint-000001.rlf", best=True)
    for score in ("3", [1], np.ones(2)):
        with pytest.raises(TypeError, match="score must be one number"):
            rl.Checkpointer("run").save(1, score=score)
    assert len(kept()) == 1


def test_a_trainer_keeps_its_best_which_play_takes_and_inspect_shows(capsys):
    task = ["inverted-double-pendulum", "--set", "step_size=3"]
    assert main(["train", *task, "--dir", "run", "--iterations", "6"]) == 0
    returns = [row["mean_return"] for row in rl.load("run").progress]
    assert rl.load("run", best=True).iteration == np.argmax(returns) + 1 < 4
    capsys.readouterr()
    shown = [main(words) or capsys.readouterr().out for words in (["play", "run", "--best"], ["play", "run"])]
    assert shown[0] != shown[1]
    main(["inspect", "run"])
    assert f"{max(returns):g} (best)" in capsys.readouterr().out


@pytest.mark.parametrize("kind", [types.MappingProxyType, collections.UserDict])
def test_a_change_in_any_mapping_is_named(kind):
    def create(rate):
        checkpoints = rl.Checkpointer("run")
        checkpoints.save(checkpoints.load_or_create(lambda config: 1, kind({"rates": collections.UserList([rate])})))

    create(0.1), create(0.1)
    with pytest.warns(UserWarning, match=r"config is \{'rates': \[0\.2\]\} now"):
        create(0.2)


def failing(number):
    def fail(*arguments):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("faults", [["sync"], ["lock"], ["sync", "lock"]])
def test_a_file_system_that_cannot_sync_or_lock_takes_checkpoints_with_one_warning(faults, monkeypatch):
    def fsync(descriptor, real=os.fsync):
        (failing(errno.EINVAL) if stat.S_ISDIR(os.fstat(descriptor).st_mode) else real)(descriptor)

    Path("run").mkdir()
    (leftover := Path("run/.checkpoint-000001.rlf.0123abcd.rlframe-tmp")).write_text("of a killed job")
    if "sync" in faults:
        monkeypatch.setattr(os, "fsync", fsync)
    if "lock" in faults:
        monkeypatch.setattr(fcntl, "lockf", failing(errno.ENOSYS))
    with pytest.warns(UserWarning, match="power cut.*second writer") as warned:
        save_scores([1, 2, 3, 4])
        rl.save(1, "run/alone.rlf")
    assert (len(warned), rl.load("run")["score"], leftover.exists()) == (1, 4, False)


def test_a_failing_disk_still_fails_the_save(monkeypatch):
    save_scores([1])
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    with pytest.raises(OSError, match="Input/output"):
        save_scores([2])
    assert rl.load("run")["score"] == 1


@pytest.mark.parametrize("works", [True, False])
def test_where_there_is_a_full_sync_as_on_macos_it_is_used(works, monkeypatch):
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", (lambda _, what: calls.append(what)) if works else failing(errno.ENOTSUP))
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    rl.save(1, "a.rlf")
    assert calls == [51 if works else "fsync"] * 2


@pytest.mark.heavy
def test_a_hook_that_is_registered_after_a_load_replaces_none_of_a_modules():
    program = """if True:
        import sys, torch, rlframe
        layer = torch.nn.Identity() if sys.argv[1] == "1" else rlframe.load("layer.rlf")
        layer.register_forward_hook(lambda module, inputs, output, step=int(sys.argv[1]): output + step)
        rlframe.save(layer, "layer.rlf")
        print(layer(0))"""
    assert [python("-c", program, step).stdout for step in (1, 10)] == ["1\n", "11\n"]


class Config:
    def __init__(self, rate):
        self.rate = rate


@pytest.mark.parametrize("of", [Config, lambda rate: functools.partial(round, ndigits=rate)])
def test_a_change_inside_an_argument_is_named(of):
    checkpoints = rl.Checkpointer("run")
    checkpoints.save(checkpoints.load_or_create(dict, given=of(1)))
    checkpoints.load_or_create(dict, given=of(1))
    with pytest.warns(UserWarning, match="given is .*2.* now"):
        checkpoints.load_or_create(functools.partial(dict, given=of(2)))
    assert not manifest.differs(f"<{type(of(1)).__name__}>", manifest.texts({"a": of(2)})["a"])  # As 1.1.0 saved it.


def test_another_class_of_experiment_is_named():
    checkpoints = rl.Checkpointer("run")
    checkpoints.save(checkpoints.load_or_create(dict))
    with pytest.warns(UserWarning, match="goes on as a dict, and not as a list"):
        assert checkpoints.load_or_create(list) == {}


def test_a_thread_that_can_hear_no_signal_says_so():
    def enter():
        with rl.Checkpointer("run", exit_on_stop=True):
            pass

    with ThreadPoolExecutor(1) as pool:
        with pytest.warns(UserWarning, match="Only the main thread"):
            pool.submit(enter).result()
        with rl.Checkpointer("outer"):
            pool.submit(enter).result()


def test_the_spare_of_a_deleted_checkpoint_is_not_used_in_silence():
    checkpoints = rl.Checkpointer("run", keep_best=1)
    [checkpoints.save(score, score=score) for score in (1, 2)][-1].unlink()
    with pytest.warns(UserWarning, match="newest checkpoint .* is missing. Using the spare"):
        assert rl.load("run") == 2


def test_a_change_beside_an_object_that_has_only_a_name_is_seen():
    assert manifest.differs("{'act': <Tanh>}", "{'act': <Tanh>, 'lr': 3}")
    assert manifest.differs("[<Hook>]", "[<Hook>, <Hook>]")
    assert not manifest.differs("<deque>", "[1, 2]")  # As 1.1.0 saved it.
