"""One `learn` call of Stable-Baselines3, spread over any number of starts."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from rlframe.adapters import sb3_outside
from rlframe.adapters.sb3_progress import SB3Progress
from rlframe.checkpoint import Checkpointer
from rlframe.core.checks import count, warn
from rlframe.core.extras import require

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

Model = TypeVar("Model", bound="BaseAlgorithm")

PROGRESS = "_rlframe_progress"  # The model's attribute, so that a checkpoint loads as the model itself.


def learn_sb3(
    checkpoints: Checkpointer, make_model: Callable[[], Model], total_timesteps: int, **learn_kwargs: Any
) -> Model:
    """Train a model of Stable-Baselines3, in a run that can be stopped or killed. It needs the `sb3` extra.

    However often the run starts again, its weights, schedules, callbacks and logs end up as those of one
    `model.learn(total_timesteps, **learn_kwargs)`. It saves between rollouts, and at the end.

    Args:
        checkpoints: Says where and how often to save, and when to stop. For `keep_best`, the first save after an
            episode's end is scored by the mean return of the latest episodes.
        make_model: Makes the model with its envs, and sets any logger. It is not called on a resume.
        total_timesteps: The length of the whole run. If it differs from the saved run's, the run goes on to the new
            one, with a warning.
        **learn_kwargs: Keywords for `model.learn`. Pass the same at every start. On a resume, the objects in `callback`
            get the attributes of the saved ones.

    Returns:
        The model. After a stop request it is partly trained, and saved. That of a finished run is returned as it is.

    Raises:
        SaveError: If a part of the model or of a callback cannot be saved. The first save is before the first step.
    """
    algorithms = require("stable_baselines3.common.base_class", "sb3")
    from rlframe.adapters import sb3_callbacks

    if not isinstance(checkpoints, Checkpointer):
        raise TypeError(f"checkpoints must be a Checkpointer, got {checkpoints!r}")
    if not callable(make_model):
        raise TypeError(f"make_model must be a function that makes the model, got {make_model!r}")
    total_timesteps = count("total_timesteps", total_timesteps, minimum=0)
    given = sb3_callbacks.listed(learn_kwargs.pop("callback", None))
    is_resumed = True

    @functools.wraps(make_model, updated=())  # `load_or_create` compares the arguments in its signature.
    def create() -> Model:
        nonlocal is_resumed
        is_resumed = False
        return make_model()

    model = checkpoints.load_or_create(create)
    if not isinstance(model, algorithms.BaseAlgorithm):
        source = f"{checkpoints.folder} must hold" if is_resumed else "make_model must return"
        raise TypeError(f"{source} a model of Stable-Baselines3, got {model!r}")
    saved = getattr(model, PROGRESS, None)
    progress = saved if is_resumed else SB3Progress(total_timesteps, logs=saved and saved.logs)
    if progress is None:
        warn(f"learn_sb3 did not start the run in {checkpoints.folder}. It goes on, but cannot equal one learn call.")
        progress, is_resumed = SB3Progress(total_timesteps), False
        learn_kwargs["reset_num_timesteps"] = False
        total_timesteps -= model.num_timesteps
    elif progress.total_timesteps != total_timesteps:
        _change_total(progress, total_timesteps, model.num_timesteps)
    setattr(model, PROGRESS, progress)
    progress.model = model
    if is_resumed:
        functions = [getattr(callback, "callback", None) for callback in given]
        sb3_outside.warn_of_unused(make_model, progress.numbers or {}, functions)
    else:
        progress.numbers = sb3_outside.numbers_of(make_model)

    callback = sb3_callbacks.Checkpointing(checkpoints, progress, given, is_resumed)
    if not progress.is_finished:
        callback.learn(model, total_timesteps, learn_kwargs)
    elif progress.logs:
        progress.logs.refill()
    return model


def _change_total(progress: SB3Progress, total: int, timestep: int) -> None:
    is_over = progress.is_ended_by_callback or progress.first_timestep + total <= timestep
    outcome = "It trains no further." if is_over else "It goes on to the new total, so its schedules jump."
    warn(
        f"total_timesteps is {total} now, but the run has reached step {timestep} with "
        f"total_timesteps={progress.total_timesteps}. {outcome}"
    )
    progress.total_timesteps = total
    progress.is_finished = progress.is_finished and is_over
