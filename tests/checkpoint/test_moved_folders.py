"""A run's folder is the run: what lay in it follows a copy or a move, and going back destroys nothing."""

import csv
import logging
import logging.handlers
import os
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from subjects import Point

import rlframe as rl
from rlframe.checkpoint import contents, origin
from rlframe.train import progress

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::ResourceWarning")


def content(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def words(path):
    return Path(path).read_text().split()


def tables(folder="a"):
    return {path.name: "".join(words(path)[1:]) for path in Path(folder).glob("log*.csv")}


def save(obj, folder="a", **options):
    with rl.Checkpointer(folder, **options) as checkpoints:
        return checkpoints.save(obj)


def resume(folder):
    with rl.Checkpointer(folder) as checkpoints:
        return checkpoints.load()


def opened(path, mode="w"):
    return open(path, mode, buffering=1)


class Writers(rl.Serializable):
    def __init__(self, folder):
        os.makedirs(f"{folder}/sub", exist_ok=True)
        self.log, self.outside = rl.Log(f"{folder}/sub/log.csv"), opened("a-outside.txt")
        self.file, self.table = opened(f"{folder}/out.txt"), csv.writer(opened(f"{folder}/table.txt", "a"))
        self.plain = logging.FileHandler(f"{folder}/plain.txt")
        self.rotating = logging.handlers.RotatingFileHandler(f"{folder}/rotating.txt", maxBytes=3, backupCount=5)
        self.delayed = logging.FileHandler(f"{folder}/delayed.txt", delay=True)

    def write(self, word):
        self.log.write(word=word)
        self.table.writerow([word])
        for file in (self.file, self.outside):
            print(word, file=file)
        for handler in (self.plain, self.rotating, *[self.delayed] * (word != "one")):
            handler.handle(logging.makeLogRecord({"msg": word}))


def assert_followed(load, how):
    if how == "cp":
        shutil.copytree("a", "b")
    else:
        os.rename("a", "b")
    before = content("a")
    load().write("two")
    assert (content("a"), os.path.exists("a")) == (before, how == "cp")
    for name in ("b/sub/log.csv", "b/out.txt", "b/table.txt", "b/plain.txt", "a-outside.txt"):
        assert words(name)[-2:] == ["one", "two"]
    assert [words(f"b/{name}") for name in ("rotating.txt.1", "rotating.txt")] == [["one"], ["two"]]
    assert words("b/delayed.txt") == ["two"]


@pytest.fixture
def released(monkeypatch):
    """Saves leave out of the manifest what versions 1.0 and 1.1 did not have."""
    write = contents.write
    monkeypatch.setattr(origin, "describe", lambda path: {})
    monkeypatch.setattr(contents, "write", lambda *args: {k: v for k, v in write(*args).items() if k != "logs"})


@pytest.mark.parametrize("how", ["cp", "mv"])
@pytest.mark.parametrize("name", [None, "", "checkpoint-000001.rlf", "best.rlf"])
def test_all_that_writes_in_the_folder_follows_it(how, name):
    (writers := Writers("a")).write("one")
    shutil.copy(save(writers), "a/best.rlf")
    assert_followed(lambda: resume("b") if name is None else rl.load(Path("b", name)), how)


@pytest.mark.parametrize("how", ["cp", "mv"])
def test_a_single_file_takes_the_folder_that_came_with_it(how):
    (writers := Writers("a")).write("one")
    rl.save(writers, "a/new.rlf")
    os.rename("a/new.rlf", "a/run.rlf")
    assert_followed(lambda: rl.load("b/run.rlf"), how)


@pytest.mark.parametrize("how", ["cp", "mv"])
def test_a_released_checkpoint_follows_too(how, released):
    (writers := Writers("a")).write("one")
    save(writers)
    assert_followed(lambda: resume("b"), how)


def test_links_to_the_old_and_the_new_folder_make_no_difference():
    os.mkdir("a")
    os.symlink("a", "to-a"), os.symlink("b", "to-b")
    (writers := Writers("to-a")).write("one")
    save(writers, "to-a")
    assert_followed(lambda: resume("to-b"), "cp")
    os.remove("to-a")
    assert resume("b").log.path == os.path.realpath("b/sub/log.csv")


def test_a_copy_inside_the_original_follows_once():
    save(rl.Log("a/log.csv"))
    shutil.copytree("a", "b"), os.rename("b", "a/b")
    resume("a/b").write(n=1)
    assert (tables("a"), tables("a/b")) == ({}, {"log.csv": "1"})


def logged(saves=(2, 4), rows=5, keep=3, **options):
    log = rl.Log("a/log.csv", **options)
    for n in range(rows):
        log.write(n=n)
        if log.rows in saves:
            save(log, keep=keep)
    return log


@pytest.mark.parametrize("name", ["best.rlf", "checkpoint-000001.rlf"])
def test_a_checkpoint_that_is_taken_out_alone_still_belongs_to_its_run(name):
    logged()
    os.mkdir("home")
    rl.load(shutil.copy("a/checkpoint-000001.rlf", f"home/{name}")).write(n=9)
    assert (os.listdir("home"), tables()) == ([name], {"log.csv": "019", "log.1.csv": "01234"})


def test_a_log_outside_the_copied_folder_stays_and_keeps_the_originals_rows():
    log = rl.Log("a/log.csv")
    for n in range(2):
        log.write(n=n)
        save(log, "a/checkpoints")
        if n == 0:
            shutil.copytree("a/checkpoints", "b")
    resume("b").write(n=9)
    assert (tables("a"), tables("b")) == ({"log.csv": "09", "log.1.csv": "01"}, {})


def test_a_named_logger_of_this_process_writes_where_the_loaded_run_is(request):
    os.mkdir("a")
    logger = logging.getLogger("moved")
    request.addfinalizer(logger.handlers.clear)
    logger.addHandler(logging.FileHandler("a/out.txt"))
    save(logger)
    shutil.copytree("a", "b")
    for folder in "ba":
        with pytest.warns(UserWarning, match="now writes to"):
            resume(folder).error(folder)
    logger.handlers.clear()
    resume("b").error("anew")
    assert (words("a/out.txt"), words("b/out.txt")) == (["a"], ["b", "anew"])


class Logging(Point):
    def start(self, path):
        self.log = rl.Log(path)

    def note(self, n):
        self.log.write(n=n)


def test_members_in_workers_follow_and_set_aside():
    batch = rl.EnvBatcher(Logging, n=1, backend="process", workers=1)
    batch.call("start", "a/log.csv")
    for n in range(2):
        batch.call("note", n)
        save(batch)
    batch.close()
    shutil.copytree("a", "b")
    loaded = rl.load("b/checkpoint-000001.rlf")
    loaded.call("note", 9)
    loaded.close()
    assert (tables("a"), tables("b")) == ({"log.csv": "01"}, {"log.csv": "09", "log.1.csv": "01"})


def test_a_gym_envs_recorder_follows():
    save(rl.GymEnv("CartPole-v1", log_dir="a/gym", record_log=True))
    shutil.copytree("a", "b")
    rl.rollout(resume("b"), lambda observation: 0, 100)
    assert (os.path.exists("a/gym"), len(words("b/gym/episodes.csv"))) == (False, 2)


@pytest.mark.heavy
def test_tensorboard_and_stable_baselines3_follow():
    from stable_baselines3.common.logger import configure
    from torch.utils.tensorboard import SummaryWriter

    def write(log, writer, logger):
        log.write(n=1), writer.add_scalar("n", 1), logger.record("n", 1), logger.dump()
        writer.flush()

    parts = rl.Log("a/log.csv", tensorboard=True), SummaryWriter("a/board"), configure("a/sb3", ["csv", "tensorboard"])
    write(*parts)
    save(parts)
    shutil.copytree("a", "b")
    before = content("a")
    write(*(loaded := resume("b")))
    assert (content("a"), loaded[2].get_dir()) == (before, os.path.realpath("b/sb3"))
    assert words("b/sb3/progress.csv") == words("b/log.csv") == ["n", "1", "1"]
    assert all(content(f"a/{name}") != content(f"b/{name}") for name in ("board", "tensorboard"))


class Database(rl.Serializable):
    rebuild_on_load = ("database",)

    def __init__(self, options):
        os.makedirs(options["folder"], exist_ok=True)
        self.database = sqlite3.connect(Path(options["folder"], "runs.db"), isolation_level=None)


class Spelled(rl.Serializable):
    rebuild_on_load = ("writers",)

    def __init__(self):
        os.makedirs("a/sub", exist_ok=True)
        self.writers = opened("a/sub/out.txt"), logging.FileHandler("a/late.txt", delay=True)


class Lazy(rl.Serializable):
    rebuild_on_load = ("later",)

    def __init__(self, name):
        path = f"{name}a/late.txt"
        self.later = lambda: Path(path).touch()


@pytest.mark.usefixtures("leaves_files_open")
def test_a_constructor_that_runs_again_gets_the_new_folder_at_every_later_resume():
    save(Database({"folder": "./a"}))
    before = content("a")
    for number, (old, new) in enumerate(["ab", "bb", "bc"]):
        if old != new:
            shutil.copytree(old, new)
        (loaded := resume(new)).database.execute(f"create table t{number} (n)")
        save(loaded, new)
    counts = [
        len(sqlite3.connect(f"{name}/runs.db").execute("select * from sqlite_master").fetchall()) for name in "bc"
    ]
    assert (content("a"), counts) == (before, [2, 3])


def test_a_constructor_that_spells_out_the_old_folder_is_redirected_with_a_warning():
    save(Spelled())
    os.rename("a", "b")
    with pytest.warns(UserWarning, match="still names a"):
        file, handler = resume("b").writers
    file.write("one\n"), handler.handle(logging.makeLogRecord({"msg": "two"}))
    assert (os.listdir(), words("b/sub/out.txt"), words("b/late.txt")) == (["b"], ["one"], ["two"])


def test_a_rebuilt_attribute_that_cannot_follow_is_named():
    save(Lazy(""))
    shutil.copytree("a", "b")
    with pytest.warns(UserWarning, match=r"Lazy\.later still names a/late\.txt"):
        resume("b")


def test_going_back_sets_aside_and_an_ordinary_resume_does_not():
    logged()
    resume("a").write(n=8)
    assert tables() == {"log.csv": "01238"}
    (log := rl.load("a/checkpoint-000001.rlf")).write(n=9)
    assert tables() == {"log.csv": "019", "log.1.csv": "01238"}
    save(log)
    log.write(n=9), log.write(n=9)
    resume("a").write(n=7)
    assert tables() == {"log.csv": "0197", "log.1.csv": "01238"}


def test_going_back_sets_aside_after_the_later_checkpoints_are_deleted():
    logged()
    save(rl.load("a/checkpoint-000001.rlf"), keep=1)
    assert [path.name for path in Path("a").glob("*.rlf")] == ["checkpoint-000003.rlf"]
    resume("a").write(n=9)
    assert tables() == {"log.csv": "019", "log.1.csv": "01234"}


def test_a_checkpoint_that_is_saved_after_the_load_counts_too():
    log = logged(saves=[2], rows=3)
    loaded = rl.load("a")
    save(log)
    loaded.write(n=9)
    assert tables() == {"log.csv": "019", "log.1.csv": "012"}


def test_going_back_among_released_checkpoints_sets_aside(released):
    logged()
    resume("a").write(n=8)
    rl.load("a/checkpoint-000001.rlf").write(n=9)
    assert tables() == {"log.csv": "019", "log.1.csv": "01238"}


@pytest.mark.heavy
def test_going_back_sets_the_curves_aside():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logged(tensorboard=True)
    rl.load("a/checkpoint-000001.rlf").write(n=9)
    curves = [EventAccumulator(f"a/tensorboard/{name}").Reload().Scalars("n") for name in ("log", "log.1")]
    assert [[event.value for event in curve] for curve in curves] == [[0, 1, 9], [0, 1, 2, 3, 4]]


def test_a_trainers_progress_is_set_aside_only_when_it_goes_back():
    rows = [dict.fromkeys(progress.COLUMNS, n) for n in range(3)]
    for count in (1, 3, 3, 2):
        progress.write_progress(Path("a"), rows[:count])
    assert {name: len(words(f"a/{name}")) for name in os.listdir("a")} == {"progress.csv": 3, "progress.1.csv": 4}


@pytest.fixture
def no_proc(monkeypatch):
    def hidden(real):
        def function(path, *args, **kwargs):
            if str(path).startswith(("/proc", "/dev/fd")):
                raise FileNotFoundError(path)
            return real(path, *args, **kwargs)

        return function

    for name in ("readlink", "stat", "lstat", "listdir", "open"):
        monkeypatch.setattr(os, name, hidden(getattr(os, name)))


class Tidy(rl.Serializable):
    rebuild_on_load = ("numbers",)

    def __init__(self):
        shutil.rmtree("a", ignore_errors=True)
        os.makedirs("a/sub", exist_ok=True)
        self.numbers, self.file = iter(np.arange(3)), opened("a/sub/out.txt")


def test_without_proc_files_are_saved_and_a_constructor_removes_none(no_proc):
    (tidy := Tidy()).file.write("one\n")
    save(tidy)
    resume("a").file.write("two\n")
    assert words("a/sub/out.txt") == ["one", "two"]


def test_without_proc_a_relative_name_is_not_mistaken_after_a_chdir(no_proc, monkeypatch):
    relative, absolute = opened("out.txt"), opened(os.path.abspath("out.txt"))
    os.mkdir("other")
    monkeypatch.chdir("other")
    Path("out.txt").touch()
    with pytest.raises(rl.SaveError, match="absolute path"):
        rl.save(relative, "x.rlf")
    rl.save(absolute, "x.rlf")
    rl.load("x.rlf").write("one\n")
    assert (words("../out.txt"), words("out.txt")) == (["one"], [])


def test_a_log_beside_the_checkpoints_folder_warns_and_costs_the_original_no_row():
    log = rl.Log("a/log.csv")
    log.write(word=1)
    save([log, opened("a/out.txt")], "a/checkpoints")
    shutil.copytree("a", "b")
    log.write(word=2)
    with pytest.warns(UserWarning, match="will write to .*/a/.*and not to .*/b/") as warned:
        resume("b/checkpoints")[0].write(word="x")
    log.write(word=3)
    assert (sum(each.category is UserWarning for each in warned), tables()["log.csv"]) == (2, "123")


def test_a_watched_handler_does_not_empty_the_copy():
    os.mkdir("a")
    handler = logging.handlers.WatchedFileHandler("a/out.txt", "w")
    handler.handle(logging.makeLogRecord({"msg": "one"}))
    save(handler)
    shutil.copytree("a", "b")
    resume("b").handle(logging.makeLogRecord({"msg": "two"}))
    assert words("b/out.txt") == ["one", "two"]


@pytest.mark.usefixtures("leaves_files_open")
def test_a_single_word_that_is_taken_for_the_folder_is_named():
    save(Database({"folder": "a"}))
    shutil.copytree("a", "b")
    before = content("a")
    with pytest.warns(UserWarning, match="'a' is taken for the run's folder"):
        resume("b").database.execute("create table t (n)")
    assert content("a") == before


@pytest.mark.parametrize("place", ["a/checkpoints/last.rlf", "a/steps/3/last.rlf"])
def test_rows_that_a_checkpoint_in_another_folder_has_seen_are_kept(place):
    log = rl.Log("a/log.csv")
    log.write(i=0)
    rl.save(log, "a/best.rlf")
    log.write(i=1)
    rl.save(log, place)
    rl.load("a/best.rlf").write(i=9)
    assert tables() == {"log.csv": "09", "log.1.csv": "01"}


def test_a_copy_without_its_videos_and_its_lock_is_still_a_copy():
    log = rl.Log("a/log.csv")
    log.write(i=0)
    for number in range(3):
        Path(f"a/{number}.mp4").touch()
    save(log)
    shutil.copytree("a", "b", ignore=shutil.ignore_patterns("*.mp4", ".*"))
    rl.load("b").write(i=1)
    assert (tables("a"), tables("b")) == ({"log.csv": "0"}, {"log.csv": "01"})


def test_a_logger_brings_the_handlers_of_those_above_it():
    top = logging.getLogger("with_a_child")
    top.addHandler(handler := logging.FileHandler("lines.log"))
    rl.save(top.getChild("ppo"), "a.rlf")
    top.removeHandler(handler), handler.close()
    rl.load("a.rlf").warning("resumed")
    top.handlers.pop().close()
    assert words("lines.log") == ["resumed"]


def test_a_checkpoint_that_is_put_into_another_run_leaves_that_runs_log_alone():
    rl.Log("b/log.csv").write(i=7)
    (log := rl.Log("a/log.csv")).write(i=0)
    for number in range(3):
        Path(f"a/{number}.mp4").touch()
    rl.save(log, "a/model.rlf")
    rl.load(shutil.copy("a/model.rlf", "b")).write(i=1)
    assert (tables("a"), tables("b")) == ({"log.csv": "01"}, {"log.csv": "7"})
