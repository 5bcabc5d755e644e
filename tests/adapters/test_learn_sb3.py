"""`learn_sb3`, side by side with one `learn` call of Stable-Baselines3."""

import shutil
import signal
import zipfile
from pathlib import Path

import golden
import numpy as np
import pytest
from support import assert_identical, python

import rlframe as rl

pytestmark = pytest.mark.heavy

TOTAL = 96


@pytest.fixture
def runs(leaves_files_open):
    import sb3_runs

    return sb3_runs


def learn(runs, name, *callbacks, total=TOTAL, every=1000, **keywords):
    with rl.Checkpointer("run", every=every) as checkpoints:
        return rl.learn_sb3(checkpoints, lambda: runs.make(name, "run"), total, callback=list(callbacks), **keywords)


def stop_at(step):
    def stop(locals_, _):
        if locals_["self"].num_timesteps == step:
            signal.raise_signal(signal.SIGTERM)
        return True

    return stop


def fail_at(step):
    return lambda locals_, _: 1 / (locals_["self"].num_timesteps - step)


@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn", "td3", "sac", "her"])
def test_stops_and_crashes_change_nothing(runs, name):
    callbacks = runs.callbacks(name, "whole")
    whole = runs.make(name, "whole").learn(TOTAL, callback=callbacks, log_interval=2)
    expected = runs.outcome(whole, callbacks, "whole")
    assert expected["rows"] and expected["events"] and callbacks[0].evaluations_timesteps

    assert 6 <= learn(runs, name, *runs.callbacks(name, "run"), stop_at(6), log_interval=2).num_timesteps <= 8
    with pytest.raises(ZeroDivisionError):  # The logs are then far ahead of the checkpoint, and have more columns.
        learn(runs, name, *runs.callbacks(name, "run"), fail_at(70), log_interval=2)
    assert learn(runs, name, *runs.callbacks(name, "run"), stop_at(54), log_interval=2).num_timesteps < 60
    for last in (fail_at(0), lambda *_: pytest.fail("A finished run has trained")):
        callbacks = runs.callbacks(name, "run")
        model = learn(runs, name, *callbacks, last, log_interval=2)
        assert_identical(runs.outcome(model, callbacks, "run"), expected)


def test_a_killed_run_goes_on_in_a_copy_of_its_folder(runs):
    callbacks = runs.callbacks("ppo", "whole")
    expected = runs.outcome(runs.make("ppo", "whole").learn(TOTAL, callback=callbacks), callbacks, "whole")
    assert python(runs.__file__, "ppo", "killed", TOTAL, 62, check=False).returncode == -signal.SIGKILL
    shutil.copytree("killed", "run")
    callbacks = runs.callbacks("ppo", "run")
    assert_identical(runs.outcome(learn(runs, "ppo", *callbacks), callbacks, "run"), expected)


@pytest.mark.filterwarnings("ignore:rich is experimental")
def test_the_default_logger_keeps_its_folder_and_its_unwritten_values(runs):
    def make(folder):
        return runs.sb3.PPO("MlpPolicy", "CartPole-v1", n_steps=8, batch_size=8, tensorboard_log=folder, seed=0)

    make("whole").learn(32)
    for step in (12, 0):
        with rl.Checkpointer("run") as checkpoints:
            rl.learn_sb3(checkpoints, lambda: make("board"), 32, callback=stop_at(step), progress_bar=True)
    assert [path.name for path in Path("board").iterdir()] == ["PPO_1"]
    assert runs.events("board/PPO_1") == runs.events("whole/PPO_1") != {}


def test_a_run_that_a_callback_has_ended_stays_ended(runs):
    from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes

    end = runs.make("dqn", "whole").learn(TOTAL, StopTrainingOnMaxEpisodes(3)).num_timesteps
    assert learn(runs, "dqn", StopTrainingOnMaxEpisodes(3), stop_at(14)).num_timesteps < end < TOTAL
    assert learn(runs, "dqn", StopTrainingOnMaxEpisodes(3)).num_timesteps == end
    assert learn(runs, "dqn").num_timesteps == end
    with pytest.warns(UserWarning, match="trains no further"):
        assert learn(runs, "dqn", total=2 * TOTAL).num_timesteps == end


def test_a_changed_total_or_callback_warns_and_goes_on(runs):
    learn(runs, "a2c", runs.Tally(), total=16)
    with pytest.warns(UserWarning, match="total_timesteps is 32 now"):
        assert learn(runs, "a2c", tally := runs.Tally(), stop_at(20), total=32).num_timesteps == tally.n_calls * 2 == 24
    with pytest.warns(UserWarning, match=r"without \['Tally'\]"):
        assert learn(runs, "a2c", total=32).num_timesteps == 32


def test_a_callable_object_keeps_its_state(runs):
    learn(runs, "a2c", runs.Calls(), stop_at(4), total=16)
    learn(runs, "a2c", calls := runs.Calls(), total=16)
    assert calls.count == 8


def test_a_stop_leaves_the_block_as_preempted_and_the_folder_loads_as_the_model(runs):
    with pytest.raises(rl.Preempted), rl.Checkpointer("run", every=1000, exit_on_stop=True, keep_best=1) as checkpoints:
        rl.learn_sb3(checkpoints, lambda: runs.make("a2c", "run"), TOTAL, callback=[runs.Tally(), stop_at(20)])
    assert rl.load("run", best=True).ep_info_buffer
    rl.load("run").save("model.zip")
    assert runs.sb3.A2C.load("model.zip").num_timesteps == 24
    assert len(zipfile.ZipFile("model.zip").read("data")) < 30_000


def test_an_error_that_is_caught_inside_the_block_saves_no_half_rollout(runs):
    with rl.Checkpointer("run", every=1000) as checkpoints, pytest.raises(ZeroDivisionError):
        rl.learn_sb3(checkpoints, lambda: runs.make("a2c", "run"), TOTAL, callback=fail_at(20))
    assert rl.load("run").num_timesteps == 0


def test_a_model_that_a_loop_has_saved_goes_on_with_a_warning(runs):
    with rl.Checkpointer("run") as checkpoints:
        checkpoints.save(runs.make("a2c", "run").learn(16))
    with pytest.warns(UserWarning, match="did not start the run"):
        assert learn(runs, "a2c", stop_at(20), total=32).num_timesteps == 24
    assert learn(runs, "a2c", total=32).num_timesteps == 32


def test_bad_arguments_are_named(runs):
    with rl.Checkpointer("run") as checkpoints:
        for name, arguments, keywords in [
            ("checkpoints", ("run", dict, 1), {}),
            ("make_model must be", (checkpoints, None, 1), {}),
            ("make_model must return", (checkpoints, list, 1), {}),
            ("total_timesteps", (checkpoints, dict, None), {}),
            ("callback", (checkpoints, dict, 1), {"callback": runs.Tally}),
        ]:
            with pytest.raises(TypeError, match=name):
                rl.learn_sb3(*arguments, **keywords)


def test_a_callback_added_inside_a_saved_one_warns(runs):
    from stable_baselines3.common.callbacks import CallbackList

    learn(runs, "a2c", CallbackList([]), stop_at(4), total=16)
    with pytest.warns(UserWarning, match=r"without the Tally that is now at .callbacks\[0\]"):
        learn(runs, "a2c", CallbackList([runs.Tally()]), total=16)


@pytest.mark.filterwarnings("ignore:.*trajectories may differ")
def test_a_golden_stopped_run_goes_on():
    from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes

    expected = golden.small_a2c().learn(20).policy.parameters_to_vector()
    golden.unpack(golden.VALUES_FOLDER / "stopped-sb3-run.gz")
    with rl.Checkpointer("run") as checkpoints:
        checkpoints.save(rl.load("golden.rlf", restore_rng=True))
        model = rl.learn_sb3(checkpoints, pytest.fail, 20, callback=(callback := StopTrainingOnMaxEpisodes(99)))
    golden.assert_close(model.policy.parameters_to_vector(), expected, 1e-5)
    assert callback.n_calls == 20


def test_a_finished_run_gets_back_the_rows_that_a_new_monitor_has_emptied(runs):
    learn(runs, "ppo", total=24)
    rows = Path("run/train.monitor.csv").read_text()
    runs.make_env("ppo", "run/train")
    learn(runs, "ppo", total=24)
    assert Path("run/train.monitor.csv").read_text() == rows and rows.count("\n") > 2


def test_a_callback_inside_a_dict_and_its_own_file_go_on_exactly(runs):
    with pytest.raises(ZeroDivisionError):
        learn(runs, "ppo", runs.Parent(), fail_at(14), total=24, every=None)
    learn(runs, "ppo", parent := runs.Parent(), total=24)
    assert Path("steps.txt").read_text().split() == [str(step) for step in range(2, 25, 2)]
    assert parent.children["steps"].n_calls == 12


def test_a_resume_names_what_the_script_has_made_or_changed_in_vain(runs):
    def start(rate):
        env = runs.make_env("ppo", None)
        with rl.Checkpointer("run") as checkpoints:
            rl.learn_sb3(checkpoints, lambda: runs.sb3.A2C("MlpPolicy", env, rate, device="cpu"), 10)

    start(0.1)
    with pytest.warns(UserWarning, match="make_model uses env"), pytest.warns(UserWarning, match="rate is 0.2 now"):
        start(0.2)


def test_a_resume_says_that_a_subclasss_learn_runs_again(runs):
    class Own(runs.sb3.A2C):
        def learn(self, total_timesteps, **keywords):
            return super().learn(total_timesteps, **keywords)

    def start(*callbacks):
        with rl.Checkpointer("run") as checkpoints:
            return rl.learn_sb3(checkpoints, lambda: Own("MlpPolicy", "CartPole-v1"), 20, callback=list(callbacks))

    start(stop_at(5))
    with pytest.warns(UserWarning, match=r"Own\.learn runs again"):
        assert start().num_timesteps == 20


def test_going_back_sets_the_later_rows_aside_and_logs_each_row_once(runs):
    callbacks = runs.callbacks("ppo", "whole")
    expected = runs.outcome(runs.make("ppo", "whole").learn(TOTAL, callback=callbacks), callbacks, "whole")
    learn(runs, "ppo", *runs.callbacks("ppo", "run"), stop_at(22))
    older = max(Path("run").glob("*.rlf"))
    learn(runs, "ppo", *runs.callbacks("ppo", "run"), stop_at(70))
    evaluations = Path("run/evaluations.npz").read_bytes()
    later_rows, later_events = Path("run/logs/progress.csv").read_bytes(), runs.events("run/logs")
    with rl.Checkpointer("run") as checkpoints:
        model = rl.load(older, restore_rng=True)
        print("1,1,1", file=model.env.venv.envs[0].results_writer.file_handler, flush=True)  # As an evaluation does.
        checkpoints.save(model)
    callbacks = runs.callbacks("ppo", "run")
    assert_identical(runs.outcome(learn(runs, "ppo", *callbacks), callbacks, "run"), expected)
    assert Path("run/logs/progress.1.csv").read_bytes() == later_rows
    assert runs.events("run/logs/earlier.1") == later_events
    assert Path("run/evaluations.1.npz").read_bytes() == evaluations and Path("run/best_model.1.zip").exists()


def test_a_copied_run_keeps_the_originals_rows_of_a_log_outside_its_folder(runs):
    def learn_in(folder, *callbacks):
        with rl.Checkpointer(folder, every=1000) as checkpoints:
            rl.learn_sb3(checkpoints, lambda: runs.make("a2c", "outside"), TOTAL, callback=callbacks, log_interval=1)

    learn_in("run", stop_at(22))
    shutil.copytree("run", "copy")
    learn_in("run")
    whole = Path("outside/logs/progress.csv").read_bytes()
    learn_in("copy", stop_at(30))
    assert Path("outside/logs/progress.1.csv").read_bytes() == whole


def test_a_crash_sets_no_rows_aside(runs):
    learn(runs, "ppo", stop_at(22))
    with pytest.raises(ZeroDivisionError):
        learn(runs, "ppo", fail_at(70))
    learn(runs, "ppo")
    assert not [*Path("run").rglob("*.1.csv"), *Path("run").rglob("earlier.*")]


def test_a_run_that_starts_from_anothers_model_warns_and_keeps_that_ones_rows(runs):
    def fine_tune(*callbacks):
        with rl.Checkpointer("tuned", every=1000) as checkpoints:
            rl.learn_sb3(checkpoints, lambda: rl.load("run"), 40, callback=callbacks)

    learn(runs, "ppo", stop_at(22))
    with pytest.warns(UserWarning, match="writes to that run's logs"):
        fine_tune(stop_at(6))
    learn(runs, "ppo")
    whole = Path("run/logs/progress.csv").read_bytes()
    fine_tune()
    assert whole in [path.read_bytes() for path in Path("run/logs").glob("progress.*.csv")]


def test_the_best_are_kept_across_a_start_that_inherits_keep_best_and_have_scores_of_their_own(runs):
    def scores(folder, *starts):
        for keep_best, *callbacks in starts:
            with rl.Checkpointer(folder, keep=1, every=1000, keep_best=keep_best) as checkpoints:
                rl.learn_sb3(checkpoints, lambda: runs.make("td3", folder), TOTAL, callback=callbacks)
        return rl.load(folder, best=True).num_timesteps, sorted(
            np.mean([episode["r"] for episode in rl.load(path).ep_info_buffer]) for path in Path(folder).glob("*.rlf")
        )

    whole = scores("whole", [3])
    assert scores("run", [3, stop_at(14)], [None]) == whole
    assert len(set(whole[1])) >= 3
