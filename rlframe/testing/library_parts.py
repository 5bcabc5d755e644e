"""What matters in the objects of libraries whose attributes hold too little, or hold clocks, caches and handles.

Classes are known by their package and name, so that no library is imported for this. Hence the `Any`.
"""

import functools
import operator
import os
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from rlframe.physics import models, state
from rlframe.savers import torch_internals
from rlframe.suites.gym.saving import registration
from rlframe.testing.parts import Parts, array_text, attributes, holder, library_of

Rule = Callable[[Any], Parts]

CLOCKS = frozenset(
    {"start_time", "t_start", "episode_times", "episode_start_time", "episode_start_times", "time_queue"}
)
CLOCKS_OF = ("stable_baselines3", "gymnasium", "gym")


def _by_type_alone(value: Any) -> Parts:
    return holder(value, {}, mutable=False)


def _by(*names: str) -> Rule:
    return lambda value: holder(value, {name: getattr(value, name, None) for name in names})


def _fields(value: Any, names: tuple[str, ...]) -> Parts:
    return holder(value, {name: operator.attrgetter(name)(value) for name in names})


def _mujoco_data(data: Any) -> Parts:
    """The state comes first, so that it is named before what follows from it."""
    names = ("time", *state.STATE_FIELDS, *state.derived_fields(), "ncon")
    return Parts("a MjData", {f".{name}": getattr(data, name) for name in names})


def _box2d_world(world: Any) -> Parts:
    bodies = [(*b.position, b.angle, *b.linearVelocity, b.angularVelocity, b.awake) for b in world.bodies]
    return holder(world, {"bodies": np.array(bodies), "gravity": tuple(world.gravity)})


def _box2d_part(part: Any) -> Parts:
    """Only what Python has added: a body may have been destroyed, and the world lists those that live."""
    return holder(part, {name: child for name, child in attributes(part).items() if name != "this"})


def _without_clocks(value: Any) -> dict[str, object]:
    return {name: child for name, child in attributes(value).items() if name not in CLOCKS}


def _without(*names: str) -> Rule:
    return lambda value: holder(value, {k: v for k, v in _without_clocks(value).items() if k not in names})


def _gym_env(env: Any) -> Parts:
    def matters(name: str, child: object) -> bool:
        if name.startswith("_rlframe") or name in ("step", "reset"):  # rlframe's notes for saving it.
            return False
        first = child[0] if isinstance(child, list | tuple) and child else child
        return child is not None and library_of(type(first)) != "pygame"  # Displays are made on first use.

    children = {name: child for name, child in _without_clocks(env).items() if matters(name, child)}
    if registered := registration(type(env)):  # What stands for its handles.
        children = {name: child for name, child in children.items() if not isinstance(child, types.GeneratorType)}
        children["get_state()"] = registered[0](env)
    return holder(env, children)


def _without_compiler_notes(value: Any) -> dict[str, object]:
    return {name: child for name, child in attributes(value).items() if name not in torch_internals.COMPILER_NOTES}


def _tensor(tensor: Any) -> Parts:
    import torch

    children = _without_compiler_notes(tensor) | {"requires_grad": tensor.requires_grad}
    children["grad"] = tensor.grad if tensor.is_leaf else None
    text, data = f"{tensor.dtype} tensor of shape {tuple(tensor.shape)} on {tensor.device}", tensor.detach()
    if data.is_meta or not data.numel():
        return holder(tensor, children)._replace(text=text)
    memory = None
    if data.layout != torch.strided:
        data = data.to_sparse_coo().coalesce()
        children["indices()"], data = data.indices().clone(), data.values()
    elif data.is_quantized:
        data = data.dequantize()
    else:
        memory = _array_at(data)
    data = data.cpu().resolve_conj().resolve_neg()
    try:
        array = data.numpy()
    except TypeError:  # NumPy lacks the small floats, all of which fit a float32.
        array = data.float().numpy()
    text += array_text(array).partition(str(array.shape))[2]
    return holder(tensor, children)._replace(text=text, memory=memory)


def _array_at(tensor: Any) -> np.ndarray:
    """An array with the addresses of `tensor`, on whichever device. It must never be read."""
    size = tensor.element_size()
    interface = {"shape": tuple(tensor.shape), "strides": tuple(size * stride for stride in tensor.stride())}
    where = {"data": (tensor.data_ptr(), True), "typestr": f"|V{size}", "version": 3}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface | where))


def _network(module: Any) -> Parts:
    children: dict[str, Any] = _without_compiler_notes(module)
    for table in torch_internals.MODULE_TABLES:
        children |= children.pop(table, {})
    return holder(module, children)


def _compiled_module(module: Any) -> Parts:
    return compiled_parts(module) or holder(module, {"children()": list(module.children())})


def compiled_parts(value: object) -> Parts | None:
    """What `torch.compile` was given, if it made `value`. The rest is its caches."""
    if (found := torch_internals.compiled_from(value)) is None:
        return None
    return Parts("a result of torch.compile", {".__wrapped__": found[0], ".options": found[1]}, mutable=False)


def _jax_array(array: Any) -> Parts:
    import jax

    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    if array.is_deleted():  # It was donated to a jitted function.
        return Parts("a deleted JAX array", mutable=False)
    values = np.asarray(jax.random.key_data(array) if is_key else array)
    weak = "weakly typed " if getattr(array, "weak_type", False) else ""
    return Parts(f"a {weak}JAX {f'{array.dtype} of ' if is_key else ''}{array_text(values)}", mutable=False)


def _jitted(function: Any) -> Parts:
    state = function.__getstate__()
    return holder(function, {name: state[name] for name in ("fun", "static_argnums", "static_argnames")}, mutable=False)


def _optimizer(optimizer: Any) -> Parts:
    bookkeeping = (torch_internals.OPTIMIZER_HOOKS, *torch_internals.OPTIMIZER_NOTES)
    found = attributes(optimizer).items()
    children = {name: child for name, child in found if name != "step" and not name.startswith(bookkeeping)}
    children["defaults"] = {"differentiable": False} | optimizer.defaults  # Loading adds this one.
    return holder(optimizer, children)


def _bit_generator(generator: Any) -> Parts:
    spawned = getattr(generator.seed_seq, "n_children_spawned", 0)
    return holder(generator, {"state": repr(_listed(generator.state)), "seed_seq.n_children_spawned": spawned})


def _listed(value: Any) -> object:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value


def _table(table: Any) -> Parts:
    columns = table.items() if table.ndim == 2 else [(table.name, table)]
    data = [(name, column.to_numpy(copy=True)) for name, column in columns]
    return holder(table, {"index": table.index.to_numpy(copy=True), "items()": data})


RULES: dict[tuple[str, str], Rule] = {
    ("rlframe", "Backend"): lambda backend: Parts("a batch's members", {".groups()": list(backend.groups())}),
    ("rlframe", "SuiteTask"): lambda task: holder(task, attributes(task) | {"env": task.env}),
    ("rlframe", "DeferredRenderer"): lambda _: Parts("a Renderer", mutable=False),
    ("mujoco", "Renderer"): _by_type_alone,
    ("mujoco", "MjData"): _mujoco_data,
    ("mujoco", "MjModel"): lambda model: _fields(model, models.field_names()),
    ("dm_control", "Physics"): lambda physics: _fields(physics, ("model.ptr", "data.ptr")),
    ("dm_control", "MjData"): _by("ptr"),
    ("dm_control", "MjModel"): _by("ptr"),
    ("Box2D", "b2World"): _box2d_world,
    ("Box2D", "b2Vec2"): _by("x", "y"),
    ("gymnasium", "Env"): _gym_env,
    ("gym", "Env"): _gym_env,
    ("gymnasium", "MujocoRenderer"): _by_type_alone,
    ("numpy", "Generator"): _by("bit_generator"),
    ("numpy", "BitGenerator"): _bit_generator,
    ("numpy", "RandomState"): lambda rng: holder(rng, {"get_state()": repr(_listed(rng.get_state(legacy=False)))}),
    ("random", "SystemRandom"): _by_type_alone,
    ("random", "Random"): lambda rng: holder(rng, attributes(rng) | {"getstate()": repr(rng.getstate())}),
    ("torch", "Tensor"): _tensor,
    ("torch", "Module"): _network,
    ("torch", torch_internals.COMPILED_MODULE): _compiled_module,
    ("torch", "Optimizer"): _optimizer,
    ("torch", torch_internals.WRAPPED_HOOK): _by("hook", "with_module"),
    ("torch", "Transform"): _without(torch_internals.INVERSE),
    ("torch", torch_internals.INVERSE_TRANSFORM): _by(torch_internals.INVERSE),
    ("torch", "GradScaler"): lambda scaler: holder(scaler, {"state_dict()": scaler.state_dict()}),
    ("torch", "Generator"): lambda rng: holder(rng, {"get_state()": rng.get_state()}),
    ("torch", "SummaryWriter"): lambda writer: holder(writer, {"log_dir": os.path.realpath(writer.log_dir)}),
    ("jaxlib", "ArrayImpl"): _jax_array,
    ("jax", "PRNGKeyArray"): _jax_array,
    ("jaxlib", "PjitFunction"): _jitted,
    ("functools", "_lru_cache_wrapper"): lambda cached: holder(cached, {"__wrapped__": cached.__wrapped__}, False),
    ("stable_baselines3", "BaseCallback"): _without("globals"),
    ("stable_baselines3", "Logger"): _by("output_formats", "level"),
    ("stable_baselines3", "KVWriter"): _by("file", "writer", "keys"),
    ("pandas", "NDFrame"): _table,
    ("matplotlib", "Artist"): _by_type_alone,
    ("tqdm", "tqdm"): _by("n", "total"),
    ("itertools", "count"): lambda counter: holder(counter, {"__repr__()": repr(counter)}),
    ("logging", "Logger"): _by("name"),
    ("logging", "Handler"): _by("level", "baseFilename"),
    ("_csv", "writer"): lambda writer: _fields(writer, ("dialect.delimiter", "dialect.quoting")),
    ("threading", "Thread"): _by_type_alone,
    ("threading", "Condition"): _by(),
    ("concurrent", "Executor"): _by_type_alone,
    ("subprocess", "Popen"): _by_type_alone,
    ("multiprocessing", "BaseProcess"): _by_type_alone,
    ("multiprocessing", "Pool"): _by_type_alone,
    ("multiprocessing", "SemLock"): _by(),
    ("multiprocessing", "_ConnectionBase"): _by(),
    ("tempfile", "_TemporaryFileWrapper"): _by("file"),
    ("weakref", "finalize"): _by_type_alone,
}


@functools.lru_cache(maxsize=1024)
def rule_for(cls: type) -> Rule | None:
    """What takes an object of `cls` apart, or None if its attributes serve as they are."""
    for base in cls.__mro__:
        if rule := RULES.get((library_of(base), base.__name__)):
            return rule
    if library_of(cls) == "Box2D":
        return _box2d_part
    if any(library_of(base) in CLOCKS_OF for base in cls.__mro__) and not issubclass(cls, dict | list | tuple):
        return lambda value: holder(value, _without_clocks(value))
    return None
