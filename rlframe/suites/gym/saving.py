"""Saving a gym env and its wrappers, layer by layer. Their own pickling would give a fresh env, or a broken one.

A layer is saved by its attributes. Where some cannot be pickled, as in Box2D, the env is constructed again and its
present episode is replayed (replay.py), unless the user has registered how to save it.
"""

import copy
import pickle
import types
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import mujoco

from rlframe.core.randomness import global_state_kept
from rlframe.physics import models
from rlframe.physics.mjcf import read_model
from rlframe.physics.simulation import Simulation
from rlframe.serializable import SaveError
from rlframe.serializable.search import NEEDS_SAVER, UNSAVABLE, Purpose, Search
from rlframe.serializable.stand_ins import SavesItself
from rlframe.serializable.table import Reduction, blank_object, by_attributes, lender_of, saves, set_attributes
from rlframe.suites.gym import camera, internals
from rlframe.suites.gym.fingerprint import same_data
from rlframe.suites.gym.replay import Journal

E = TypeVar("E")
State = TypeVar("State")

LIBRARIES = ("gymnasium", "gym")
SIMULATION, FIELDS = "_rlframe_simulation", "_rlframe_fields"  # Attributes that `prepare` adds to an env.
ADVICE = "Say how to save it with rlframe.register_gym_state(EnvClass, get_state, set_state)."

_simulations: weakref.WeakKeyDictionary[object, Simulation | None] = weakref.WeakKeyDictionary()  # Of bare envs.
registered: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], object]]] = {}


def register_gym_state(
    env_class: type[E], get_state: Callable[[E], State], set_state: Callable[[E, State], object]
) -> None:
    """Say how to save a Gymnasium or gym env that has state which its attributes do not show.

    On load the env is constructed again, its picklable attributes are restored, and then `set_state` is called.
    Register in the process that loads, too. The workers of a batch are told by themselves.

    Args:
        env_class: The class of the env inside all wrappers. Its subclasses are saved in the same way.
        get_state: Takes the env, and returns its state as any value that pickles.
        set_state: Takes the new env and that value, and puts the env in that state.
    """
    if not (isinstance(env_class, type) and callable(get_state) and callable(set_state)):
        raise TypeError(f"Expected a class and two functions, got {env_class!r}, {get_state!r} and {set_state!r}")
    registered[env_class] = get_state, set_state


def registration(cls: type) -> Any:
    return next((registered[base] for base in cls.__mro__ if base in registered), None)


def library_of(cls: type | types.FunctionType) -> str:
    return cls.__module__.partition(".")[0]


def is_a(value: Any, class_name: str) -> bool:
    """`isinstance` for a class of either library, without importing them."""
    return any(base.__name__ == class_name and library_of(base) in LIBRARIES for base in type(value).__mro__)


def is_gym_env(value: Any) -> bool:
    return is_a(value, "Env")


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and the env itself."""
    return [env, *layers(env.env)] if is_a(env, "Wrapper") else [env]


def prepare(base: Any) -> None:
    """Start keeping what it takes to save the innermost env `base`."""
    if FIELDS in vars(base):
        return
    setattr(base, FIELDS, tuple(vars(base)))
    for env in [base] if is_a(base, "MujocoEnv") else held_mujoco_envs(base):
        camera.note_choice(env, library_of(type(env)) in LIBRARIES and env is base)
    if _has_model_file(base) and (sim := _simulation(base)):
        setattr(base, SIMULATION, sim)
    is_mujoco_env = is_a(base, "MujocoEnv") and hasattr(base, "fullpath")
    if not is_mujoco_env and (library_of(type(base)) not in LIBRARIES or split(base)[1]):
        Journal(base, _episode_start)


def held_mujoco_envs(base: Any) -> list[Any]:
    """The MujocoEnvs that `base` keeps in attributes, as a maze keeps its robot."""
    held = (layers(value)[-1] for value in vars(base).values() if is_gym_env(value))
    return [env for env in held if is_a(env, "MujocoEnv")]


def _has_model_file(env: Any) -> bool:
    """True of a MujocoEnv, and of the envs that are built like one, such as Gymnasium-Robotics' arms and hands."""
    found = vars(env)
    has_physics = isinstance(found.get("model"), mujoco.MjModel) and isinstance(found.get("data"), mujoco.MjData)
    return has_physics and isinstance(found.get("fullpath"), str | Path)


def _simulation(base: Any) -> Simulation | None:
    """A Simulation around the model and data of a MujocoEnv, through which they are saved by source and by name."""
    if isinstance(sim := lender_of(base.model), Simulation):
        return sim
    try:
        sim = Simulation(read_model(Path(base.fullpath)))
        models.find_edits(base.model, sim.model)
    except (OSError, ValueError):
        return None  # It was not compiled from that file. MuJoCo's own pickle is exact, within one version of it.
    sim.model, sim.data = base.model, base.data
    return sim


def copy_gym_env(env: Any) -> Any:
    """An exact copy, which `deepcopy` alone would not give."""
    return copy.deepcopy(Search(Purpose.COPYING).portable(env))


def attributes(layer: Any) -> dict[str, Any]:
    """The attributes of `layer`, as they would be had it never rendered."""
    found = {name: value for name, value in vars(layer).items() if not Journal.owns(value)}
    for name in [name for name, value in found.items() if is_display_object(value)]:
        found[name] = None
        if name not in found.get(FIELDS, found):  # Some envs ask hasattr(self, "screen").
            del found[name]
    if internals.VIEWERS in found:
        found.update({"viewer": None, internals.VIEWERS: {}})
    return found


def is_display_object(value: Any) -> bool:
    if type(value) in (list, tuple, dict) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return library_of(type(value)) == "pygame"


def split(layer: Any) -> tuple[dict[str, Any], list[str]]:
    """The attributes that can be saved, and the names of the others."""
    search, found = Search(Purpose.CONSTRUCTING, [layer]), attributes(layer)
    handles = [name for name, value in found.items() if search.flags(value) & UNSAVABLE]
    return {name: value for name, value in found.items() if name not in handles}, handles


def _episode_start(base: Any) -> dict[str, Any] | None:
    """What a replay starts from, or None if the env needs no replay."""
    journal = Journal.of(base)
    if registration(type(base)) or not journal.is_worth_a_search():
        return None
    plain, handles = split(base)
    journal.note_search(found_handles=bool(handles))
    if not handles and journal.resets:
        return None  # The first reset may make handles, so that one is always kept.
    search = Search(Purpose.COPYING, [base])
    fixed = ("spec", "observation_space", "action_space")

    def is_data(value: object) -> bool:
        return not (isinstance(value, types.ModuleType) or is_gym_env(value) or search.flags(value) & NEEDS_SAVER)

    return copy.deepcopy({name: v for name, v in plain.items() if name not in fixed and is_data(v)}, {id(base): base})


@saves("gymnasium.MujocoRenderer")
def _reduce_renderer(renderer: object) -> Reduction:
    found = attributes(renderer)
    if vars(renderer).get("viewer") is not None:  # Its frames may be observations.
        found["default_cam_config"] = camera.lasting_view(renderer)
    return by_attributes(renderer, found)


@saves("gymnasium.EzPickle", "gym.EzPickle", costly=True)
def _reduce_easily_pickled(obj: object) -> Reduction | None:
    """Its own pickle holds only the constructor's arguments."""
    return _reduce(obj) if is_gym_env(obj) else by_attributes(obj)


@saves("gymnasium.Env", "gym.Env", costly=True)
def _reduce(layer: Any) -> Reduction | None:
    cls, journal, found = type(layer), Journal.of(layer), attributes(layer)
    if isinstance(layer, SavesItself):
        return None
    if functions := registration(cls):
        return saved_registered_gym_env, (cls, _arguments(layer), split(layer)[0], functions[0](layer))
    if journal is not None:
        return _reduce_journaled(layer, journal)
    if any(type(value).__name__ == "b2World" for value in found.values()):
        raise SaveError("Box2D's world cannot be saved. Put the env in an rlframe.GymEnv, which replays it")
    is_mujoco = _has_model_file(layer)
    if is_mujoco and SIMULATION not in found:
        if layer not in _simulations or getattr(_simulations[layer], "model", layer.model) is not layer.model:
            _simulations[layer] = _simulation(layer)
        if sim := _simulations[layer]:
            found[SIMULATION] = sim  # The loaded env then needs no file to be saved again.
    if is_mujoco or _needs_help(layer, found):
        return by_attributes(layer, found)
    return None


def _needs_help(layer: Any, found: dict[str, Any]) -> bool:
    """Whether the pickling that a layer has by itself would lose its state, or fail."""
    cls = type(layer)
    own = [getattr(cls, name) for name in ("__getstate__", "__reduce__", "__reduce_ex__")]
    if written := [method for method in own if isinstance(method, types.FunctionType)]:
        return is_a(layer, "EzPickle") or FIELDS in vars(layers(layer)[-1]) or library_of(written[0]) in LIBRARIES
    has_changed = found.keys() != vars(layer).keys() or any(found[name] is not vars(layer)[name] for name in found)
    return has_changed or any(isinstance(value, types.ModuleType) for value in found.values())


def _reduce_journaled(base: Any, journal: Journal) -> Reduction:
    cls, (plain, handles) = type(base), split(base)
    if not handles:
        return saved_gym_layer, (cls, {}, True), plain, None, None, set_attributes
    if journal.resets and journal.start is None:
        raise SaveError(f"{cls.__name__}.{handles[0]} cannot be pickled. {ADVICE}")
    return saved_replayed_gym_env, (cls, _arguments(base), plain, journal.episode())


def _arguments(env: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return internals.recorded_arguments(env) or ((), dict(getattr(vars(env).get("spec"), "kwargs", {})))


def _constructed(cls: type, arguments: tuple[tuple[Any, ...], dict[str, Any]]) -> Any:
    try:
        with global_state_kept():
            return cls(*arguments[0], **arguments[1])
    except Exception as error:
        raise pickle.UnpicklingError(
            f"Cannot construct {cls.__name__} again ({error!r}). Make it with an id, or derive it from EzPickle."
        ) from error


def saved_gym_layer(cls: type, plain: dict[str, Any], journaled: bool = False) -> Any:
    layer = blank_object(cls)
    vars(layer).update(plain)
    if journaled:
        Journal(layer, _episode_start)
    return layer


def saved_registered_gym_env(cls: type, arguments: Any, plain: dict[str, Any], state: Any) -> Any:
    if not (functions := registration(cls)):
        raise pickle.UnpicklingError(f"{cls.__name__} was saved through register_gym_state: call that before loading.")
    env = _constructed(cls, arguments) if "env" not in plain else blank_object(cls)
    vars(env).update(plain)
    functions[1](env, state)
    return env


def saved_replayed_gym_env(cls: type, arguments: Any, plain: dict[str, Any], episode: Any) -> Any:
    env = _constructed(cls, arguments)
    journal = Journal(env, _episode_start)
    if episode is not None and not journal.replay(episode):
        raise pickle.UnpicklingError(
            f"Cannot restore {cls.__name__}.{', '.join(split(env)[1])}, which cannot be pickled: replaying the episode "
            f"gave results that differ from the saved ones. {ADVICE}"
        )
    # What the replay has rebuilt stays, since handles may share it: CarRacing's tiles recolour its road.
    vars(env).update({name: value for name, value in plain.items() if not same_data(vars(env).get(name, env), value)})
    return env
