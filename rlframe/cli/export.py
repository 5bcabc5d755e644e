"""Write a trained policy with its normalisation, for plain PyTorch."""

import argparse
import importlib
from pathlib import Path

from rlframe.checkpoint import atomic
from rlframe.cli import options
from rlframe.core.extras import require
from rlframe.train import runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", metavar="DIR", type=options.path, help="a folder that `rlframe train` wrote")
    formats = "TorchScript, or with the suffix .pt2 a program of torch.export (%(default)s)"
    parser.add_argument("-o", "--output", metavar="FILE", type=options.path, default=Path("policy.pt"), help=formats)


def run(given: argparse.Namespace) -> int:
    require("torch", "torch")
    export = importlib.import_module("rlframe.train.export")
    as_program = given.output.suffix == ".pt2"
    with runs.opened(given.dir) as trainer:
        atomic.write_bytes(given.output, export.exported(trainer.policy(), as_program=as_program))
    name, width = str(given.output), trainer.spec.observation_space.flat_dim
    loading = f"torch.export.load({name!r}).module()" if as_program else f"torch.jit.load({name!r})"
    print(f"Wrote {name}. It turns raw observations of shape (n, {width}) into actions:")
    print(f"policy = {loading}")
    return 0
