"""Saving a gym env and its wrappers, layer by layer. Their own pickling would give a fresh env, or a broken one.

A layer is saved by its attributes. Where some cannot be pickled, as in Box2D, the env is constructed again and its
present episode is replayed (replay.py), unless the user has registered how to save it.
"""

import copy
import functools
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rlframe.envs.gym.fingerprint import same_data
from rlframe.envs.gym.replay import Journal
from rlframe.envs.mujoco import models
from rlframe.envs.mujoco.mjcf import read_model
from rlframe.envs.mujoco.simulation import Simulation
from rlframe.randomness import global_state_kept
from rlframe.serializable import SaveError, StandIn
from rlframe.serializable.stand_ins import blank_object, portable

LIBRARIES = ("gymnasium", "gym")
SIMULATION, FIELDS = "_rlframe_simulation", "_rlframe_fields"  # Attributes that `prepare` adds to an env.
ADVICE = "Say how to save it with rlframe.register_gym_state(EnvClass, get_state, set_state)."

_registered: dict[type, tuple[Callable[[Any], Any], Callable[[Any, Any], None]]] = {}


def register_gym_state(env_class: type, get_state: Callable[[Any], Any], set_state: Callable[[Any, Any], None]) -> None:
    """Say how a gym env of `env_class` is saved: `get_state(env)` gives a picklable value for `set_state(env, value)`.

    On load the env is constructed again, its picklable attributes are restored, and then `set_state` is called.
    Register in the process that loads, too.
    """
    if not (isinstance(env_class, type) and callable(get_state) and callable(set_state)):
        raise TypeError(f"Expected a class and two functions, got {env_class!r}, {get_state!r} and {set_state!r}")
    _registered[env_class] = get_state, set_state


def registration(cls: type) -> Any:
    return next((_registered[base] for base in cls.__mro__ if base in _registered), None)


def library_of(cls: type) -> str:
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
    if is_a(base, "MujocoEnv") and hasattr(base, "fullpath"):
        try:
            sim = Simulation(read_model(Path(base.fullpath)))
            models.find_edits(base.model, sim.model)
        except (OSError, ValueError):
            return  # It was not compiled from that file. MuJoCo's own pickle is exact, within one version of it.
        sim.model, sim.data = base.model, base.data
        setattr(base, SIMULATION, sim)
    elif library_of(type(base)) not in LIBRARIES or split(base)[1]:
        Journal(base, _episode_start)


def copy_gym_env(env: Any) -> Any:
    return copy.deepcopy(stand_in(env))


def stand_in(value: Any) -> StandIn | None:
    if hasattr(type(value), "step") and is_gym_env(value) and library_of(type(value)) != "rlframe":
        return StandIn.of(value, functools.partial(_reduce, value))
    return None


def finder(layer: Any) -> Callable[[Any], StandIn | None]:
    """The stand-ins for what lies in the attributes of `layer`."""
    sim = vars(layers(layer)[-1]).get(SIMULATION)

    def find(value: Any) -> StandIn | None:
        if type(value).__name__ == "MujocoRenderer":
            return StandIn.of(value, lambda: (saved_gym_layer, (type(value), portable(attributes(value), find))))
        return stand_in(value) or (sim._stand_in(value) if sim else None)

    return find


def attributes(layer: Any) -> dict[str, Any]:
    """The attributes of `layer`, as they would be had it never rendered."""
    found = {name: value for name, value in vars(layer).items() if not Journal.owns(value)}
    for name in [name for name, value in found.items() if is_display_object(value)]:
        found[name] = None
        if name not in found.get(FIELDS, found):  # Some envs ask hasattr(self, "screen").
            del found[name]
    if "_viewers" in found:
        found.update(viewer=None, _viewers={})
    return found


def is_display_object(value: Any) -> bool:
    if type(value) in (list, tuple, dict) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return library_of(type(value)) == "pygame"


def split(layer: Any) -> tuple[dict[str, Any], list[str]]:
    """The attributes that can be pickled, in the form for that, and the names of the others."""
    find, plain, handles = finder(layer), {}, []
    for name, value in attributes(layer).items():
        try:
            plain[name] = portable(value, find)
        except SaveError:
            handles.append(name)
    return plain, handles


def _episode_start(base: Any) -> dict[str, Any] | None:
    """What a replay starts from, or None if the env needs no replay."""
    plain, handles = split(base)
    if registration(type(base)) or (not handles and Journal.of(base).resets):
        return None  # The first reset may make handles, so that one is always kept.
    fixed = ("spec", "observation_space", "action_space")
    return copy.deepcopy({name: v for name, v in plain.items() if name not in fixed and not isinstance(v, StandIn)})


def _reduce(layer: Any) -> tuple[Any, ...]:
    cls = type(layer)
    plain, handles = split(layer)
    if registered := registration(cls):
        return saved_registered_gym_env, (cls, _arguments(layer), plain, registered[0](layer))
    journal = Journal.of(layer)
    if not handles:
        if journal is None and not hasattr(cls, "__setstate__"):
            return blank_object, (cls,), plain
        return saved_gym_layer, (cls, plain, journal is not None)
    if is_a(layer, "Wrapper") or (journal and journal.resets and journal.start is None):
        raise SaveError(f"Cannot save {cls.__name__}.{handles[0]}: it cannot be pickled. {ADVICE}")
    return saved_replayed_gym_env, (cls, _arguments(layer), plain, journal.episode() if journal else None)


def _arguments(env: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if hasattr(env, "_ezpickle_args"):
        return env._ezpickle_args, env._ezpickle_kwargs
    return (), dict(getattr(vars(env).get("spec"), "kwargs", {}))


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
    if not (registered := registration(cls)):
        raise pickle.UnpicklingError(f"{cls.__name__} was saved through register_gym_state: call that before loading.")
    env = _constructed(cls, arguments) if "env" not in plain else blank_object(cls)
    vars(env).update(plain)
    registered[1](env, state)
    return env


def saved_replayed_gym_env(cls: type, arguments: Any, plain: dict[str, Any], episode: Any) -> Any:
    env = _constructed(cls, arguments)
    journal = Journal(env, _episode_start)
    if episode is not None and not journal.replay(episode):
        raise pickle.UnpicklingError(
            f"Cannot restore {cls.__name__}.{', '.join(split(env)[1])}, which cannot be pickled: replaying the episode "
            f"gave results that differ from the saved ones. {ADVICE}"
        )
    # What the replay has made again stays, since handles may share it: CarRacing's tiles recolour its road.
    vars(env).update({name: value for name, value in plain.items() if not same_data(vars(env).get(name, env), value)})
    return env
