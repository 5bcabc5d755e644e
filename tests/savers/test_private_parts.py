"""What saving assumes of other libraries' private parts. An upgrade that changes one fails here, by name."""

import builtins
import concurrent.futures
import csv
import gc
import importlib
import io
import multiprocessing
import os
import pickle
import pkgutil
import random
import sys
import tempfile
import threading
import types

import cloudpickle
import gymnasium
import numpy as np
import pytest
from tqdm import tqdm

from rlframe.savers import control_suite, file_guard, random_streams, tensors, torch_internals
from rlframe.serializable import table
from rlframe.suites.control_suite.suite import import_suite
from rlframe.suites.gym import internals


def test_pickle_has_an_unpickler_with_a_table_of_operations_and_a_stack():
    stacks = []

    class Unpickler(pickle._Unpickler):
        def reduce(self):
            stacks.append(list(self.stack))
            pickle._Unpickler.dispatch[pickle.REDUCE[0]](self)

        dispatch = {**pickle._Unpickler.dispatch, pickle.REDUCE[0]: reduce}

    assert Unpickler(io.BytesIO(pickle.dumps(range(3)))).load() == range(3)
    assert stacks == [[range, (0, 3, 1)]]


def test_cloudpickle_makes_code_and_functions_through_the_names_that_a_load_looks_for():
    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            names.add((module.partition(".")[0], name))
            return super().find_class(module, name)

    names = set()
    Unpickler(io.BytesIO(cloudpickle.dumps(lambda: 1))).load()
    assert names >= {("cloudpickle", "_builtin_type"), ("cloudpickle", "_make_function")}


@pytest.mark.parametrize(("module", "alias"), file_guard.OPEN_ALIASES.items())
def test_modules_keep_open_under_these_names(module, alias):
    assert getattr(importlib.import_module(module), alias) is builtins.open


def test_the_file_guard_puts_every_function_back_after_an_error():
    modules = [builtins, io, os, *map(importlib.import_module, file_guard.OPEN_ALIASES)]
    before = [dict(vars(module)) for module in modules]
    with pytest.raises(KeyError), file_guard.existing_files_kept():
        raise KeyError
    assert [dict(vars(module)) for module in modules] == before


def test_savers_are_found_for_the_classes_with_private_names():
    with tempfile.NamedTemporaryFile() as temporary, open("file", "w") as file:
        values = [threading.Lock(), threading.RLock(), multiprocessing.Pipe()[0], temporary, file, csv.writer(file)]
        assert [value for value in values if table.saver_for(value) is None] == []


def test_a_conditions_lock_and_a_thread_pools_arguments_can_be_read():
    condition, pool = (
        threading.Condition(lock := threading.Lock()),
        concurrent.futures.ThreadPoolExecutor(3, "a", abs, (1,)),
    )
    assert table.saver_for(condition).reduce(condition)[1] == (lock,)
    assert table.saver_for(pool).reduce(pool)[1] == (3, "a", abs, (1,))


def test_the_collector_shows_a_files_newline_and_a_csv_writers_file():
    with open("file", "w", newline="\r") as file:
        assert "\r" in gc.get_referents(file)
        assert file.write in gc.get_referents(csv.writer(file))


def test_a_progress_bars_file_can_be_read():
    with tqdm(total=1, file=(file := io.StringIO())) as bar:
        assert table.saver_for(bar).reduce(bar)[1][2]["file"] is file


@pytest.mark.parametrize(("library", "draw"), [("random", random.random), ("numpy", np.random.normal)])
def test_the_global_generators_are_where_pickles_look_for_them(library, draw):
    assert pkgutil.resolve_name(f"{library}:{random_streams.PLACES[library]}") is draw.__self__


def test_gymnasium_keeps_arguments_generators_viewers_and_flags_under_these_names():
    env, twin = gymnasium.make("Hopper-v5", visual_options={1: True}).unwrapped, gymnasium.Env()
    env.reset(seed=0)
    internals.copy_generator(env, twin)
    assert twin.np_random.random() == env.np_random.random()
    assert internals.recorded_arguments(env)[1] == {"visual_options": {1: True}}
    assert (internals.visual_flags(env), vars(env.mujoco_renderer)[internals.VIEWERS]) == ({1: True}, {})


def test_an_env_of_box2d_can_give_up_its_world():
    env = gymnasium.make("LunarLander-v3").unwrapped
    env.reset(seed=0)
    world = env.world
    internals.renew_box2d_world(env)
    assert (env.world is world, len(world.bodies)) == (False, 0)


def test_dm_control_has_these_counters_and_makes_these_attributes_on_load():
    suite = import_suite()

    env = suite.load("cartpole", "balance")
    env.reset()
    env.step([0])
    assert [getattr(env, name) for name in control_suite.EPISODE_COUNTERS] == [1, False]
    private = {name for name in vars(env.physics) if name.startswith("_")}
    assert private - control_suite.MADE_ON_LOAD == {"_warnings_cause_exception"}  # A setting, which is saved.


@pytest.mark.heavy
def test_torch_keeps_hooks_tables_and_notes_under_these_names():
    import torch

    net = torch.nn.Sequential(torch.nn.BatchNorm1d(2))
    net[0].bias.register_hook(abs), net[0].bias.register_post_accumulate_grad_hook(print)
    assert [list(hooks.values()) for hooks in torch_internals.hook_tables(net[0].bias).values()] == [[abs], [print]]
    tables = {name for module in net.modules() for each in torch_internals.MODULE_TABLES for name in vars(module)[each]}
    assert tables >= {"0", "bias", "running_mean"}

    optimizer = torch.optim.SGD(net.parameters())
    optimizer.register_step_post_hook(hook := lambda *_: None)
    torch.optim.lr_scheduler.StepLR(optimizer, 1)
    optimizer.step(), optimizer.zero_grad()
    assert torch_internals.is_schedulers_step(optimizer.step)
    private = {name: value for name, value in vars(optimizer).items() if name.startswith("_")}
    hooks = [value for name, value in private.items() if not name.startswith(torch_internals.OPTIMIZER_NOTES)]
    assert hooks == [value for name, value in private.items() if name.startswith(torch_internals.OPTIMIZER_HOOKS)]
    assert [each for found in hooks for each in found.values()] == [hook]

    inverse = (squash := torch.distributions.TanhTransform()).inv
    assert (type(inverse).__name__, vars(inverse)[torch_internals.INVERSE]) == (
        torch_internals.INVERSE_TRANSFORM,
        squash,
    )
    assert hasattr(torch.nn.modules.module, torch_internals.WRAPPED_HOOK)


@pytest.mark.heavy
def test_torch_saves_through_this_function_and_its_storage_lies_at_its_address():
    import torch

    module, name = torch_internals.FILE_WRITER
    assert name in torch.save.__code__.co_names
    assert isinstance(getattr(sys.modules[module], name), types.FunctionType)
    tensor = torch.arange(12, dtype=torch.int32).reshape(3, 4)[1:, ::2]
    assert tensors.elements_of(tensor).view(np.int32).tolist() == tensor.tolist()
