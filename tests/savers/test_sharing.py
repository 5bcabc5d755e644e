"""Arrays and tensors that share memory, and other libraries' trainers."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from subjects import Point
from support import assert_identical, python, run_script
from test_savers import Plain, saved

import rlframe as rl

VIEWS = [
    lambda a: a,
    lambda a: a[1],
    lambda a: a[1:3],
    lambda a: a.T,
    lambda a: a[:, 1],
    lambda a: a[::-1, ::2],
    lambda a: a.reshape(-1)[3:9],
    lambda a: a.view(np.int32)[2],
    lambda a: a.reshape(2, 2, -1).transpose(1, 0, 2),
    lambda a: np.broadcast_to(a[2], (3, a.shape[1])),
]


@given(st.lists(st.sampled_from(VIEWS), min_size=1, max_size=4), st.sampled_from([4, 6000]))
def test_views_keep_their_values_strides_and_sharing(views, width):
    base = np.arange(4.0 * width).reshape(4, width)
    arrays = [view(base) for view in views]
    loaded = saved(arrays)
    assert_identical(loaded, arrays)
    assert [array.strides for array in loaded] == [array.strides for array in arrays]
    for index, (one, twin) in enumerate(zip(arrays, loaded, strict=True)):
        if one.flags.writeable:
            one[...] = twin[...] = -index
            assert_identical(loaded, arrays)


def test_a_base_that_is_not_saved_does_not_come_along():
    base = np.random.rand(1000, 1000)
    column, row, _ = saved([base[:, 5], base[7], base[::100, ::100]])
    assert os.path.getsize("saved.rlf") < 40_000
    column[7] = 3
    assert row[5] == 3


class Windowed(Point):
    def __init__(self):
        self.history = np.zeros(4)
        self.latest = self.history[-1:]

    def push(self, value):
        self.latest[0] = value
        return self.history[-1]


def test_views_survive_the_way_to_and_from_workers():
    with rl.EnvBatcher(Windowed, n=2, backend="serial") as batch:
        batch.set_backend("process", 1)
        assert batch.call("push", 2) == [2, 2]
        assert batch.get_env(0).push(3) == 3


def test_large_strings_and_a_models_files_are_written_once_beside_a_growing_list():
    for index in range(12):
        heights = np.array([256, 256], np.int32).tobytes() + np.random.rand(256, 256).astype(np.float32).tobytes()
        Path(f"{index}.bin").write_bytes(heights)
    fields = "".join(f'<hfield name="h{index}" file="{index}.bin" size="1 1 1 1"/>' for index in range(12))
    Path("model.xml").write_text(f"<mujoco><asset>{fields}</asset></mujoco>")
    run = {"log": [], "text": os.urandom(2 << 20), "env": rl.MujocoEnv("model.xml")}
    with rl.Checkpointer("run", keep=9) as checkpoints:
        checkpoints.save(run)
        chunks = set(Path("run").rglob("*.rlchunk"))
        run["log"] += range(1000)
        assert checkpoints.save(run).stat().st_size < 100_000
    assert set(Path("run").rglob("*.rlchunk")) == chunks
    loaded = rl.load("run")
    assert (loaded["text"], loaded["log"]) == (run["text"], run["log"])
    assert_identical(loaded["env"].model.hfield_data, run["env"].model.hfield_data)


@pytest.mark.heavy
@pytest.mark.parametrize("size", [8, 100_000])
def test_tensors_share_storage_with_each_other_and_with_arrays(size):
    import torch

    whole, array = torch.rand(4, size), np.random.rand(4, size)
    one, other = torch.nn.Linear(size, 2), torch.nn.Linear(size, 2)
    other.weight.data = one.weight.data
    run = saved(
        Plain(flat=whole.view(-1), whole=whole, one=one, other=other, tensor=torch.from_numpy(array)[1], array=array)
    )
    assert torch.equal(run.whole, whole)
    run.whole[1, 1] = run.one.weight.data[0, 0] = run.array[1, 2] = 5
    assert run.flat[size + 1] == run.other.weight[0, 0] == run.tensor[2] == 5
    assert (type(run.one.weight), run.one.weight.requires_grad) == (torch.nn.Parameter, True)
    whole.resize_(8, size), run.whole.resize_(8, size)


@pytest.mark.heavy
def test_views_of_a_tensor_take_its_size_once_and_a_slice_only_its_own():
    import torch

    whole = torch.rand(400, 250)
    rows = saved(list(whole))
    assert os.path.getsize("saved.rlf") < 460_000
    assert torch.equal(torch.stack(rows), whole)
    assert len({row.untyped_storage().data_ptr() for row in rows}) == 1
    column = saved(whole[:, 3].view(torch.int32))
    assert os.path.getsize("saved.rlf") < 25_000
    assert (column.stride(), torch.equal(column.view(torch.float32), whole[:, 3])) == ((250,), True)


@pytest.mark.heavy
def test_gradients_hooks_and_unusual_tensors_are_kept_and_a_lost_graph_is_named():
    import torch

    net, table = torch.nn.Linear(3, 1), torch.nn.Embedding(5, 2, sparse=True)
    net.bias.register_hook(torch.neg)
    (net(torch.ones(3)).sum() + table(torch.tensor(1)).sum()).backward()
    odd = [torch.ones(2, dtype=torch.bfloat16), torch.zeros(0, 2), torch.tensor(1j).conj(), torch.tensor(True)]
    loaded, loaded_table, output, loaded_odd = saved([net, table, net(torch.ones(3)), odd])
    assert torch.equal(loaded.weight.grad, net.weight.grad)
    assert torch.equal(loaded_table.weight.grad.to_dense(), table.weight.grad.to_dense())
    assert all(map(torch.equal, loaded_odd, odd))
    loaded(torch.ones(3)).sum().backward()
    assert loaded.bias.grad.item() == -2
    with pytest.warns(UserWarning, match="computed before the checkpoint"):
        saved(output).sum().backward()


@pytest.mark.heavy
def test_an_unsavable_compiled_function_is_named_by_its_path_and_torch_save_overwrites_nothing():
    import torch

    class Experiment(rl.Serializable):
        def __init__(self):
            self.net = torch.nn.Linear(2, 2)
            net, numbers = self.net, iter(n for n in ())
            self.act = torch.compile(lambda x: net(x) + next(numbers))

    class Saves(rl.Serializable):
        rebuild_on_load = ("numbers",)

        def __init__(self):
            self.numbers = iter(n for n in ())
            torch.save(0, "best.pt")

    with pytest.raises(rl.SaveError, match=r"Cannot save Experiment\.act\b"):
        saved(Experiment())
    run = Saves()
    torch.save(1, "best.pt")
    saved(run)
    assert torch.load("best.pt") == 1


SB3 = """
    import sys, gymnasium, rlframe, torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import configure
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

    def make():
        env = VecNormalize(VecFrameStack(DummyVecEnv([lambda: Monitor(gymnasium.make("Hopper-v5"), "monitor")]), 2))
        model = PPO("MlpPolicy", env, n_steps=64, n_epochs=2, seed=0)
        model.set_logger(configure("logs", ["csv", "json", "log", "tensorboard"]))
        return model

    with rlframe.Checkpointer("run") as checkpoints:
        model = checkpoints.load_or_create(make)
        while model.num_timesteps < int(sys.argv[1]):
            checkpoints.save(model.learn(64, reset_num_timesteps=False))
    print(torch.nn.utils.parameters_to_vector(model.policy.parameters()).double().sum().item())
"""


@pytest.mark.heavy
def test_stable_baselines3_resumes_with_its_normaliser_and_loggers():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    os.mkdir("straight")
    script = Path("script.py").absolute()
    run_script(SB3, 128)
    resumed, straight = python(script, 256), python(script, 256, cwd="straight")
    assert (resumed.stdout, resumed.stderr) == (straight.stdout, straight.stderr)
    for name in ("monitor.monitor.csv", "logs/progress.csv", "logs/progress.json"):
        assert Path(name).read_text().count("\n") == Path("straight", name).read_text().count("\n") > 3
    assert [event.step for event in EventAccumulator("logs").Reload().Scalars("time/fps")] == [64, 128, 192, 256]


class Lengths(np.ndarray):
    unit = None


@pytest.mark.parametrize("cls", [Lengths, np.recarray, np.ma.MaskedArray])
def test_a_subclass_of_ndarray_stays_a_view_and_keeps_its_attributes(cls):
    base = np.zeros((3, 4))
    view = base[:, ::2].view(cls)
    view.unit = "m"
    rl.save([base, view], "saved.rlf")
    base, loaded = rl.load("saved.rlf")
    base += 1
    assert (type(loaded), loaded.unit, loaded.strides, np.asarray(loaded).sum()) == (cls, "m", view.strides, 6)


def test_a_row_of_a_structured_array_stays_a_view():
    table = np.zeros(3, [("x", "f8"), ("n", "i4")])
    rl.save([table, table[1]], "saved.rlf")
    table, row = rl.load("saved.rlf")
    row["n"] = 5
    assert table["n"].tolist() == [0, 5, 0]


def test_a_view_of_an_array_of_objects_is_named():
    table = np.zeros(3, [("x", "f8"), ("info", object)])
    with pytest.warns(UserWarning, match="loads as a copy"):
        rl.save([table, table["x"]], "saved.rlf")


@pytest.mark.heavy
def test_an_optimiser_keeps_its_hooks_and_own_attributes_and_check_resume_has_no_false_alarm():
    import torch

    def make():
        net = torch.nn.utils.spectral_norm(torch.nn.Linear(2, 2))
        optimizer = torch.optim.LBFGS(net.parameters(), max_iter=2)
        optimizer.register_step_post_hook(lambda *_: net.bias.data.mul_(0.5))
        return net, optimizer, torch.amp.GradScaler("cpu"), torch.distributions.TanhTransform(), torch.default_generator

    def advance(experiment):
        net, optimizer, scaler, squash, generator = experiment

        def loss():
            optimizer.zero_grad()
            (value := net(torch.rand(2, generator=generator) + torch.rand(2)).square().sum()).backward()
            return value

        squash.inv(scaler.scale(optimizer.step(loss).detach()))

    rl.check_resume(make, advance)


@pytest.mark.heavy
def test_a_callback_of_stable_baselines3_does_not_bring_the_built_ins_along(monkeypatch):
    from stable_baselines3 import DQN
    from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes

    def advance(experiment):
        experiment[0].learn(4, callback=experiment[1], reset_num_timesteps=False)

    monkeypatch.setattr("builtins._", (x for x in ()), raising=False)  # As a prompt's last result.
    rl.check_resume(lambda: (DQN("MlpPolicy", "CartPole-v1", buffer_size=50), StopTrainingOnMaxEpisodes(99)), advance)
