import csv
import os
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest
from support import pickled, python, write_script

import rlframe as rl
from rlframe.cli import main
from rlframe.train import progress

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def rows(path="log.csv"):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def written(count, **options):
    log = rl.Log("log.csv", **options)
    for number in range(count):
        log.write(a=number)
    return log


def test_columns_may_come_late_or_be_left_out():
    log = rl.Log("new/folder/log.csv")
    log.write(a=None)
    log.write(a=np.int64(2**60 + 1), self=np.float32(0.1))
    log.write(c=np.array([np.nan]), a=np.True_, self=-np.inf)
    expected = [["a", "self", "c"], ["", "", ""], [str(2**60 + 1), "0.10000000149011612", ""], ["True", "-inf", "nan"]]
    assert rows("new/folder/log.csv") == expected


def test_making_and_loading_touch_no_file_and_the_first_write_rewinds_each_time():
    log = written(2)
    saved = pickle.dumps(log)
    log.write(a=2, late="x")
    for value in (7, 8):
        before = files()
        rl.Log("log.csv"), rl.Log("other/log.csv")
        loaded = pickle.loads(saved)
        assert (files(), os.listdir()) == (before, ["log.csv"])
        loaded.write(a=value)
        assert rows() == [["a"], ["0"], ["1"], [str(value)]]


def test_a_row_cut_at_any_byte_is_dropped():
    log = rl.Log("log.csv")
    log.write(a=1, text='one,\r\n"two"')
    saved, start = pickle.dumps(log), Path("log.csv").stat().st_size
    log.write(a=2, text='thr\u00e9e\n"four",\n')
    whole = Path("log.csv").read_bytes()
    for end in range(start, len(whole)):
        Path("log.csv").write_bytes(whole[:end])
        pickle.loads(saved).write(a=2, text='thr\u00e9e\n"four",\n')
        assert files() == {Path("log.csv"): whole}


def test_a_killed_run_leaves_the_log_of_one_that_was_not():
    script = write_script("""
        import os, sys, rlframe as rl
        log = rl.load("log.rlf") if os.path.exists("log.rlf") else rl.Log("log.csv")
        for step in range(log.rows, 10):
            log.write(step=step)
            if step == 3:
                rl.save(log, "log.rlf")
            if step == 7 and sys.argv[1:]:
                os.kill(os.getpid(), 9)
    """)
    assert (python(script, "die", check=False).returncode, len(rows())) == (-signal.SIGKILL, 9)
    python(script)
    assert rows() == [["step"], *([str(step)] for step in range(10))]


def test_a_new_log_keeps_the_file_it_finds_and_the_old_log_finds_its_rows_again():
    first = pickled(written(2))
    written(1), written(3)
    assert [len(rows(name)) for name in ("log.1.csv", "log.2.csv", "log.csv")] == [3, 2, 4]
    rl.Log("log.csv").write(a=50)
    first.write(a=9)
    assert (rows(), rows("log.4.csv")) == ([["a"], ["0"], ["1"], ["9"]], [["a"], ["50"]])


def test_a_checkpoint_from_before_the_first_write_starts_afresh():
    log = rl.Log("log.csv")
    early = pickled(log)
    log.write(a=1)
    early.write(b=2)
    assert (rows(), rows("log.1.csv")) == ([["b"], ["2"]], [["a"], ["1"]])


@pytest.mark.parametrize(
    ("content", "message", "kept"),
    [(None, "is missing", ""), ("a\n0\n1", "only 1 of", "0"), ("a\n0\n5\n2\n3\n", "other values", "052")],
)
def test_a_damaged_file_is_named_and_kept_and_the_log_goes_on(content, message, kept):
    log = pickled(written(3))
    Path("log.csv").unlink() if content is None else Path("log.csv").write_text(content)
    with pytest.warns(UserWarning, match=message) as caught:
        log.write(a=7)
    assert caught[0].filename == __file__
    pickled(log).write(a=8)
    assert [cell for [cell] in rows()] == list(f"a{kept}78")
    assert content is None or Path("log.1.csv").read_text() == content


def test_the_file_stays_put_when_the_working_folder_changes_and_can_be_moved(monkeypatch):
    log, home = written(1), Path.cwd()
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    log = pickled(log)
    log.write(a=1)
    assert os.listdir() == []
    log.path = (home / "log.csv").rename("moved.csv")
    log.write(a=2)
    assert rows("moved.csv") == [["a"], ["0"], ["1"], ["2"]]


def test_text_stays_text():
    risky = ["=1+1", "+a", "-a", "@a", " =a", "\ta", "007", "1e5", "1-2", "MAR1", "3 March", "12:30 PM", "50%", "TRUE"]
    risky += ["2024-01-02T03:04:05Z", "#N/A", "'a", "nan", "1,5"]
    plain = ["hopper", "Hopper-v5", "seed 3", "a,b", "a;=b", 'say "hi"', "a\nb", "a\rb", "\u65e5\u672c"]
    log = rl.Log("log.csv")
    for text in risky + plain:
        log.write(**{"=x": text})
    pickled(log).write(n=-1)
    assert [row[0] for row in rows()] == ["'=x", *(f"'{text}" for text in risky), *plain, ""]


@pytest.mark.parametrize("row", [{}, {"a": 1, "b": np.zeros(2)}, {"b": [1]}, {"b": 1j}])
def test_a_bad_row_changes_nothing(row):
    log = written(1)
    with pytest.raises((TypeError, ValueError), match=r"b must be|needs columns"):
        log.write(**row)
    assert (rows(), log.rows, log.columns) == ([["a"], ["0"]], 1, ["a"])


def test_a_folder_is_not_set_aside():
    os.mkdir("run")
    with pytest.raises(ValueError, match="is a folder"):
        rl.Log("run").write(a=1)


@pytest.mark.heavy
def test_tensors_are_written_as_numbers():
    import torch

    rl.Log("log.csv").write(a=torch.tensor(0.5, requires_grad=True) * 2, b=torch.ones(1, dtype=torch.bfloat16))
    assert rows()[1] == ["1.0", "1.0"]


def viewers(folder="tensorboard/log"):
    """TensorBoard's two readers. Each call of the result lets them read on, and gives what both show."""
    from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
    from tensorboard.util.tensor_util import make_ndarray

    plain, served = event_accumulator.EventAccumulator(folder), plugin_event_accumulator.EventAccumulator(folder)

    def view():
        plain.Reload(), served.Reload()
        one = {tag: [(e.step, e.value) for e in plain.Scalars(tag)] for tag in plain.Tags()["scalars"]}
        two = {tag: [(e.step, make_ndarray(e.tensor_proto).item()) for e in served.Tensors(tag)] for tag in one}
        assert one == two
        return {tag: points for tag, points in one.items() if points}

    return view


@pytest.mark.heavy
@pytest.mark.parametrize("steps", [(0, 1, 2, 3), (5, 5, 5, 5), (9, 4, 4, 0), (None,) * 4])
def test_tensorboard_rewinds_whether_it_is_running_or_started_later(steps):
    log, other = rl.Log("log.csv", tensorboard=True), rl.Log("other.csv", tensorboard=True)
    other.write(a=1, step=100)
    log.write(step=steps[0], a=0, note="12")
    log.write(step=steps[1], a=1)
    saved = pickle.dumps(log)
    log.write(step=steps[2], a=2, late=1)
    log.write(step=steps[3], a=3)
    running = viewers()
    assert len(running()["a"]) == 4
    shown = [number if step is None else step for number, step in enumerate(steps)]
    for value in (7, 8):
        pickle.loads(saved).write(step=steps[2], a=value)
        assert running() == viewers()() == {"a": list(zip(shown, (0, 1, value), strict=False))}
    assert viewers("tensorboard/other")() == {"a": [(100, 1)]}


@pytest.mark.heavy
def test_tensorboard_follows_the_table_after_damage_and_fresh_starts():
    early = pickled(rl.Log("log.csv", tensorboard=True))
    log = pickled(written(3, tensorboard=True))
    [file] = Path("tensorboard/log").iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    log.write(a=3)
    with pytest.raises(ValueError, match="step must be a whole number"):
        log.write(step=0.5)
    running = viewers()
    assert len(running()["a"]) == 4
    written(1, tensorboard=True)
    assert running() == {"a": [(0, 0)]}
    assert (viewers()(), viewers("tensorboard/log.1")()) == ({"a": [(0, 0)]}, {"a": [(n, n) for n in range(4)]})
    early.write(b=1e300)
    assert viewers()() == {"b": [(0, np.inf)]}


@pytest.mark.heavy
def test_tensorboard_needs_no_pytorch():
    source = "import sys, rlframe; rlframe.Log('a.csv', tensorboard=True).write(a=1); print('torch' in sys.modules)"
    assert python("-c", source).stdout == "False\n"


def test_a_curve_has_the_rows_with_both_numbers():
    log = rl.Log("log.csv")
    log.write(note="#1, or\n2", time=1.125, Loss=9, loss=1e-300)
    log.write(time=2.5, note="x" * 200_000)
    log.write(time=3.5, loss=np.nan, won=True)
    log.write(time=0.001, loss=-2, won=False)
    with pytest.warns(UserWarning, match="not finite in 1 of 3 rows, first on line 5"):
        assert progress.read_curve(Path("log.csv"), "time", "loss") == ([0.001, 1.125], [-2, 1e-300])
    assert progress.read_curve(Path("log.csv"), "time", "won") == ([0.001, 3.5], [0, 1])


def test_plot_takes_any_two_columns(capsys):
    for folder, offset in (("a", 50), ("a", 0), ("b", 0.002)):
        log = rl.Log(f"{folder}/log.csv")
        for step, loss in ((0, 1), (10, 0.001), (10, 0.003)):
            log.write(step=step, loss=loss + offset)
    assert main(["plot", "a", "b/log.csv", "--x", "step", "--y", "loss"]) == 0
    assert "log.csv, 2 runs: loss 0.003 ± 0.001 at step 10" in capsys.readouterr().out
    assert Path("progress.png").read_bytes().startswith(b"\x89PNG")
    assert main(["plot", "a", "--x", "step", "--y", "los"]) == 1
    assert "It begins: step,loss" in capsys.readouterr().err
