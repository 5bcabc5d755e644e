"""The callback behind `learn_sb3`. It has a file to itself because Stable-Baselines3 is optional."""

import contextlib
import inspect
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import (
    BaseCallback,
    CallbackList,
    ConvertCallback,
    EvalCallback,
    ProgressBarCallback,
)
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import safe_mean

from rlframe.adapters.sb3_logs import SB3Logs
from rlframe.adapters.sb3_progress import SB3Progress
from rlframe.checkpoint import Checkpointer
from rlframe.core.checks import warn
from rlframe.serializable import SaveError
from rlframe.serializable.table import Reduction, saves


class _Stopped(BaseException):
    """Leaves `learn` between two rollouts. Returning False would take a step, and end the callbacks' training."""


class Checkpointing(CallbackList):
    """Saves before each rollout, and hides from the user's callbacks that `learn` has been called again."""

    def __init__(
        self, checkpoints: Checkpointer, progress: SB3Progress, given: list[BaseCallback], is_resumed: bool
    ) -> None:
        saved = list(progress.callbacks)
        super().__init__([_saved_twin(callback, saved) for callback in given])
        self.checkpoints, self.progress, self.is_resumed = checkpoints, progress, is_resumed
        self.starting = [callback for callback in self.callbacks if any(callback is own for own in given)]
        added = [callback for callback in self.starting if not _is_function(callback)]
        if is_resumed and not progress.is_finished and (added or saved):
            warn(
                f"The callbacks differ from those of the run in {checkpoints.folder}. It goes on with new ones "
                f"{list(map(_kind, added))}, and without {list(map(_kind, saved))}. "
                "Callbacks of one class are matched with the saved ones in their order."
            )
        self.log_interval: int | None = None
        self.set_aside: dict[str, object] = {}
        self.has_begun = False

    def learn(self, model: BaseAlgorithm, total_timesteps: int, keywords: dict[str, Any]) -> None:
        """Train until the run ends or is asked to stop, and save it."""
        progress = self.progress
        progress.callbacks = [callback for callback in self.callbacks if not _is_function(callback)]
        bars = [ProgressBarCallback()] if keywords.pop("progress_bar", False) else []
        self.callbacks += bars
        self.starting += bars
        if isinstance(model, OnPolicyAlgorithm):  # Its `learn` counts iterations from 0, so the logging is done here.
            declared = inspect.signature(model.learn).parameters.get("log_interval")
            self.log_interval = keywords.get("log_interval", declared.default if declared else 1)
            keywords["log_interval"] = None
        if self.is_resumed:
            if not model.learn.__module__.startswith(("stable_baselines3.", "sb3_contrib.")):
                warn(
                    f"{type(model).__name__}.learn runs again on a resume, and gets only the remaining timesteps. "
                    "If it changes the model or keeps that number, the resume is not exact: do that in a callback."
                )
            total_timesteps += progress.first_timestep - model.num_timesteps
            keywords["reset_num_timesteps"] = False
            if progress.logs:
                progress.logs.keeps_later_rows |= progress.shares_logs
                progress.logs.rewind(_evaluation_files(progress.callbacks))
            # `learn` would reset the action noise, and replace the logger, which holds values for the next row.
            self._set_aside(model, action_noise=None, _custom_logger=True)
        try:
            with contextlib.suppress(_Stopped):
                model.learn(total_timesteps, callback=self, **keywords)
                progress.is_finished = True
                self._save(force=True)
        except SaveError as error:
            error.add_note(
                "A SubprocVecEnv cannot be saved: use rlframe.to_sb3 or DummyVecEnv. A callback that is a plain "
                "function is not saved, and so may use anything, such as the Checkpointer."
            )
            raise
        finally:
            self.checkpoints.discard_skipped()  # After an error, the model may be halfway through a rollout.
            for callback in _family(CallbackList(self.callbacks)).values():
                if isinstance(callback, ProgressBarCallback) and hasattr(callback, "pbar"):
                    callback.pbar.close()

    def _init_callback(self) -> None:
        for callback in self.starting:
            callback.init_callback(self.model)

    def _on_training_start(self) -> None:
        end = self.locals["total_timesteps"]
        self.progress.first_timestep = end - self.progress.total_timesteps
        if isinstance(self.model, OnPolicyAlgorithm):
            self.locals["log_interval"] = self.log_interval
        self._put_back()
        family = [member for callback in self.progress.callbacks for member in _family(callback).values()]
        for callback in family:
            if "total_timesteps" in callback.locals:  # It was started before the checkpoint, which has no globals.
                callback.locals["total_timesteps"], callback.globals = end, self.globals
        for callback in self.starting:
            callback.on_training_start(self.locals, self.globals)
        envs = [self.model.env, *(getattr(callback, "eval_env", None) for callback in family)]
        held = [value for callback in family for value in vars(callback).values()]
        former, self.progress.logs = self.progress.logs, SB3Logs.of(self.logger, envs, held)
        if not self.is_resumed and former and former.overlaps(self.progress.logs):
            self.progress.shares_logs = True
            warn(
                "make_model has loaded another run's model, which writes to that run's logs. Set a new logger and env."
            )
        if self.progress.is_in_rollout and self.model.num_timesteps < end:
            self._set_aside(self.model, use_sde=False)  # The saved model has drawn the next rollout's noise already.

    def _on_rollout_start(self) -> None:
        if self.set_aside:
            self._put_back()
        self.progress.is_in_rollout = True
        if self._save(force=not self.has_begun) and self.checkpoints.stop_requested:
            raise _Stopped
        super()._on_rollout_start()

    def _on_step(self) -> bool:
        goes_on = super()._on_step()
        self.progress.is_ended_by_callback = not goes_on
        return goes_on

    def _on_rollout_end(self) -> None:
        super()._on_rollout_end()
        self.progress.is_in_rollout = False
        self.progress.iteration += 1
        if self.log_interval is not None and self.progress.iteration % self.log_interval == 0:
            self.model.dump_logs(self.progress.iteration)  # type: ignore[call-arg, unused-ignore]

    def _set_aside(self, model: BaseAlgorithm, **meanwhile: object) -> None:
        self.set_aside = {name: getattr(model, name) for name in meanwhile}
        vars(model).update(meanwhile)

    def _put_back(self) -> None:
        for name, value in self.set_aside.items():
            setattr(self.model, name, value)
        self.set_aside = {}

    def _save(self, force: bool) -> bool:
        """Whether a checkpoint was written."""
        episodes, score = self.model.ep_info_buffer, None
        if episodes and episodes[-1] is not self.progress.last_scored:  # Or one score would fill all the best places.
            score, self.progress.last_scored = safe_mean([episode["r"] for episode in episodes]), episodes[-1]
        self.has_begun = True
        return self.checkpoints.save(self.model, force=force, score=score) is not None


@saves("rlframe.Checkpointing")
def _leave_out(callback: Checkpointing) -> Reduction:
    """It is in the other callbacks' `locals`, and belongs to this start alone."""
    return type(None), ()


def listed(callback: object) -> list[BaseCallback]:
    """The `callback` argument of `learn` as a list of callback objects."""
    found: list[Any] = [] if callback is None else list(callback) if isinstance(callback, list | tuple) else [callback]
    if not all(isinstance(each, BaseCallback) or (callable(each) and not isinstance(each, type)) for each in found):
        raise TypeError(f"callback must be a BaseCallback object, a function or a list of them, got {callback!r}")
    return [each if isinstance(each, BaseCallback) else ConvertCallback(each) for each in found]


def _evaluation_files(callbacks: list[BaseCallback]) -> Iterator[Path]:
    for callback in _family(CallbackList(callbacks)).values():
        if isinstance(callback, EvalCallback) and callback.log_path:
            yield Path(f"{callback.log_path}.npz")
        if isinstance(callback, EvalCallback) and callback.best_model_save_path:
            yield Path(callback.best_model_save_path, "best_model.zip")


def _is_function(callback: BaseCallback) -> bool:
    """Whether it only calls a plain function. That is not saved, so it may use anything, such as the Checkpointer."""
    return type(callback) is ConvertCallback and isinstance(callback.callback, types.FunctionType)


def _holder(callback: BaseCallback) -> object:
    """The object with the user's state: the callback, or the callable or the method's owner that it calls."""
    if type(callback) is not ConvertCallback:
        return callback
    return getattr(callback.callback, "__self__", callback.callback)


def _kind(callback: BaseCallback) -> str:
    return type(_holder(callback)).__name__


def _saved_twin(given: BaseCallback, saved: list[BaseCallback]) -> BaseCallback:
    """Take the first callback of `given`'s class out of `saved`, or return `given` if there is none.

    The saved one runs, since the rest of the checkpoint refers to it. The user reads the given one, so from now on the
    two have one `__dict__`, and so have the callbacks inside them.
    """
    twin = next((callback for callback in saved if _kind(callback) == _kind(given)), None)
    if twin is None:
        return given
    saved.remove(twin)
    twins = _family(twin)
    for place, callback in _family(given).items():
        holder = _holder(callback)
        if place not in twins or _kind(twins[place]) != _kind(callback):
            warn(f"The saved {_kind(twin)} goes on as it was, without the {_kind(callback)} that is now at {place}.")
        elif hasattr(holder, "__dict__") and not isinstance(holder, type | types.FunctionType | types.ModuleType):
            holder.__dict__ = vars(_holder(twins[place]))
    return twin


def _family(root: BaseCallback) -> dict[str, BaseCallback]:
    """`root` and the callbacks inside it, by the path to each."""
    seen: set[int] = set()

    def walk(place: str, value: object) -> Iterator[tuple[str, BaseCallback]]:
        if isinstance(value, BaseCallback) and id(value) not in seen:
            seen.add(id(value))
            yield place, value
            for name, attribute in vars(value).items():
                if name not in ("parent", "locals", "globals"):
                    parts = attribute if isinstance(attribute, list | tuple) else [attribute]
                    for key, part in attribute.items() if isinstance(attribute, dict) else enumerate(parts):
                        yield from walk(f"{place}.{name}[{key}]", part)

    return dict(walk("", root))
