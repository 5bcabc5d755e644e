import copy
import numbers
import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlframe.batch import trial
from rlframe.batch.members import Member
from rlframe.batch.native import NativeMembers, is_batched
from rlframe.checkpoint.pickling import dumps
from rlframe.core import trees
from rlframe.core.checks import warn
from rlframe.core.randomness import global_state_kept
from rlframe.env.base import SPACES, Env, seed_env
from rlframe.env.protocols import Batch
from rlframe.env.proxy import layers
from rlframe.physics.protocol import NotNative
from rlframe.spaces import Space
from rlframe.suites.gym.fingerprint import fingerprint
from rlframe.testing.misspelt import misspelt_hook
from rlframe.wrappers.time_limit import TimeLimit

STEPS = 45
RESET_EVERY = 15
ROUNDS = 4  # Each has restarts and finished members.
BATCH_SIZES = (2, 7)  # Two sizes, so that a wrong axis cannot fit by chance.


class EnvCheckError(AssertionError, ValueError):
    """`check_env` found a fault. The message says what to change."""


def check_env(env: Env | Batch) -> None:
    """Check that an env keeps the rules that batches, samplers and checkpoints rely on.

    - No hook's name is misspelt.
    - Observations lie in `observation_space`, and are fresh arrays. Rewards are finite, and `done` is a boolean.
    - `step` leaves the caller's action alone, and neither it nor `reset` draws from the global random state.
    - The same seed and actions give the same results.
    - A pickle taken in the middle of an episode continues exactly.
    - If the class declares `batched`, a native batch gives the same results as single envs.

    It works on copies, so `env` and the global random states stay as they are.

    Args:
        env: The env, bare or in wrappers. Of a batch, member 0 is checked.

    Raises:
        EnvCheckError: At the first fault. The message says what to change.
    """
    if not isinstance(env, Env):
        raise EnvCheckError(f"{env!r} is not an rlframe env: derive from Env, or put a gym env in a GymEnv")
    with global_state_kept():
        env = env if env.nenvs is None else env.get_env(0)  # type: ignore[attr-defined]
        for name in SPACES:
            if not isinstance(space := getattr(env, name, None), Space):
                raise EnvCheckError(f"{name} is {space!r}: set it to a space from rlframe.spaces")
        if found := misspelt_hook(type(env.unwrapped)):
            raise EnvCheckError(f"{type(env.unwrapped).__name__}.{found[0]} is never used: did you mean {found[1]}?")
        actions = _actions(env.action_space, STEPS)
        _check_returns(_pickled(env.wrapped_env if type(env) is TimeLimit else env))
        _check_steps(_pickled(env), actions)
        _check_seeding(env, actions)
        _check_resume(_pickled(env), actions)
        if is_batched(type(env.unwrapped)):
            _check_batched(env.unwrapped)


def _pickled(env: Any) -> Any:
    try:
        return pickle.loads(dumps(env))
    except Exception as error:
        raise EnvCheckError(f"The env does not survive a pickle: {error}") from error


def _actions(space: Space, n: int) -> list[Any]:
    space = copy.deepcopy(space)
    space.seed(0)
    return [space.sample() for _ in range(n)]


def _global_states() -> dict[str, str]:
    return {
        "the global np.random": fingerprint(np.random.mtrand._rand),
        "the module random": fingerprint(random.getstate()),
    }


def _call(env: Any, method: str, *args: Any) -> Any:
    before = _global_states()
    result = getattr(env, method)(*args)
    for source, state in _global_states().items():
        if state != before[source]:
            raise EnvCheckError(f"{method} draws from {source}: use self.rng, or resume with Checkpointer")
    return result


def _check_returns(bare: Any) -> None:
    """The `TimeLimit` that `make` adds would fail on Gymnasium's forms without saying why."""
    match bare.reset():
        case tuple([_, dict()]) as first if not bare.observation_space.contains(first):
            raise EnvCheckError("reset returned (observation, info), as Gymnasium's does: return the observation alone")
    match bare.step(_actions(bare.action_space, 1)[0]):
        case tuple([_, _, _, _, _]):
            raise EnvCheckError(
                "step must return Step(observation, reward, done, **info), and not five values as Gymnasium's does"
            )


def _check_steps(env: Any, actions: list[Any]) -> None:
    handed_out: list[tuple[Any, str]] = []

    def check_observation(method: str, observation: Any) -> None:
        if not env.observation_space.contains(observation):
            raise EnvCheckError(
                f"{method} returned an observation of shape {getattr(observation, 'shape', None)} that is not in "
                f"observation_space {env.observation_space}: {observation!r}. Change one to fit the other."
            )
        shared = any(_share_memory(observation, earlier) for earlier, _ in handed_out[-2:])
        if shared or any(fingerprint(earlier) != digest for earlier, digest in handed_out):
            raise EnvCheckError(
                f"{method} reuses or changes an observation that it has handed out: return a fresh copy"
            )
        handed_out.append((observation, fingerprint(observation)))

    done = True
    for t, action in enumerate(actions):
        if done or t % RESET_EVERY == 0:
            check_observation("reset", _call(env, "reset"))
        given = trees.snapshot(action)
        result = _call(env, "step", given)
        if not (isinstance(result, tuple) and len(result) == 4 and isinstance(result[3], dict)):
            raise EnvCheckError(f"step must return Step(observation, reward, done, **info), got {result!r}")
        observation, reward, done, _ = result
        check_observation("step", observation)
        if not (isinstance(reward, numbers.Real) and np.isfinite(float(reward))):
            raise EnvCheckError(f"step returned the reward {reward!r}: return one finite number")
        if not isinstance(done, bool | np.bool_):
            raise EnvCheckError(f"step returned done={done!r}: return a bool")
        if fingerprint(given) != fingerprint(action):
            raise EnvCheckError("step changes the caller's action: work on a copy")


def _share_memory(a: Any, b: Any) -> bool:
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.shares_memory(a, b)


def _trace(env: Any, actions: list[Any], start: int = 0) -> Iterator[str]:
    """A digest of what each step, and any reset before it, returns."""
    for t in range(start, len(actions)):
        first = env.reset() if t % RESET_EVERY == 0 else None
        observation, reward, done, _ = env.step(trees.snapshot(actions[t]))
        yield fingerprint((first, observation, reward, done, env.reset() if done else None))


def _streams(env: Any) -> dict[str, str]:
    found = {}
    for layer in layers(env):
        for name, value in getattr(layer, "__dict__", {}).items():
            if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
                found[f"{type(layer).__name__}.{name}"] = fingerprint(value)
    return found


def _check_seeding(env: Any, actions: list[Any]) -> None:
    one, same, other = (_pickled(env) for _ in range(3))
    for twin, seed in ((one, 1), (same, 1), (other, 2)):
        seed_env(twin, seed)
    seeded = _streams(one)
    if list(_trace(one, actions)) != list(_trace(same, actions)):
        raise EnvCheckError(
            "Two copies differ after the same seed and actions: draw all random numbers from self.rng, and keep all "
            "state in attributes of the env, since a pickle does not hold that of a class or module"
        )
    for name, state in seeded.items():
        if state == _streams(other).get(name) and state != _streams(one).get(name):
            raise EnvCheckError(f"seed() does not reach {name}: use self.rng, or override seed() to seed it too")


def _check_resume(env: Any, actions: list[Any]) -> None:
    expected, copies = [], {}
    for t, digest in enumerate(_trace(env, actions), start=1):
        expected.append(digest)
        if t in (1, 7, RESET_EVERY + 5):
            copies[t] = _pickled(env)
    for start, loaded in copies.items():
        for t, digest in enumerate(_trace(loaded, actions, start), start):
            if digest != expected[t]:
                raise EnvCheckError(
                    f"A pickle taken after step {start} does not resume exactly: step {t + 1} differs. Keep all "
                    "state in attributes, and check that __getstate__, __setstate__ and rebuild_on_load leave none "
                    "out. A NumPy view of another attribute comes back as a copy."
                )


def _check_batched(env: Any) -> None:
    try:
        group = NativeMembers.of(0, [Member(_pickled(env), 0, None)], 1)
        for size in BATCH_SIZES:
            trial.try_out(group, size, rounds=ROUNDS, always=True)
    except trial.RoundsDifferently as error:
        warn(str(error))
    except NotNative as error:
        raise EnvCheckError(f"It declares batched = True, but {error}") from error
