"""Write a trained policy with its normalisation, for plain PyTorch or as ONNX."""

import argparse
import contextlib
import importlib
import warnings
from pathlib import Path

import numpy as np

from rlframe.checkpoint import atomic
from rlframe.cli import options
from rlframe.core.extras import require
from rlframe.env.proxy import layers
from rlframe.spaces import Box, Dict, Product
from rlframe.train import protocol, runs
from rlframe.wrappers.normalizer import Normalizer

FORMATS = {
    ".pt": ("TorchScript", "torch.jit.load({!r})"),
    ".pt2": ("a program of torch.export", "torch.export.load({!r}).module()"),
    ".onnx": (
        "ONNX, for float32",
        'onnxruntime.InferenceSession({!r})  # policy.run(None, {{"observations": rows}})[0]',
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", metavar="DIR", type=options.path, help="a folder that `rlframe train` wrote")
    parser.add_argument("--best", action="store_true", help="take the checkpoint with the highest mean return")
    formats = ".onnx for ONNX, .pt2 for a program of torch.export, or else TorchScript (%(default)s)"
    parser.add_argument("-o", "--output", metavar="FILE", type=options.path, default=Path("policy.pt"), help=formats)


def run(given: argparse.Namespace) -> int:
    require("torch", "torch")
    export = importlib.import_module("rlframe.train.export")
    name, suffix = str(given.output), given.output.suffix.lower()
    with runs.opened(given.dir, best=given.best) as trainer:
        policy = trainer.policy()
        space = getattr(policy, "spec", trainer.spec).observation_space
        atomic.write_bytes(given.output, export.exported(policy, space.flat_dim, suffix))
        if _normalises_observations(trainer):
            warnings.warn(
                "A wrapper of the task normalises observations, and its statistics are not in the file: give the "
                "policy what that wrapper returns. Training normalises by itself, so a new run can do without it.",
                stacklevel=1,
            )
    kind, loading = FORMATS.get(suffix, FORMATS[".pt"])
    reason = "" if suffix in FORMATS else f", since its suffix is none of {', '.join(FORMATS)}"
    print(f"Wrote {name} as {kind}{reason}.")
    print(f"It turns the task's observations of shape (n, {space.flat_dim}) into actions:")
    print(f"policy = {loading.format(name)}")
    if isinstance(space, Dict):
        parts = ", then ".join(f"{key} ({part.flat_dim})" for key, part in space.spaces.items())
        print(f"Each row has the flattened keys {parts}.")
    if hasattr(trainer, "with_skills"):
        appended = trainer.with_skills(protocol.training_batch(trainer).get_env(0)).skill_space.flat_dim
        print(f"The last {appended} numbers of each observation are the skill.")
    return 0


def _normalises_observations(trainer: protocol.Trainer) -> bool:
    with contextlib.closing(protocol.training_batch(trainer).get_env(0)) as env:
        for layer in layers(protocol.as_policy_expects(trainer, env)):
            if isinstance(layer, Normalizer) and isinstance(space := layer.observation_space, Box | Dict | Product):
                probe = space.unflatten(np.ones(space.flat_dim))
                return not np.array_equal(space.flatten(layer.apply_obs_stats(probe)), space.flatten(probe))
    return False
