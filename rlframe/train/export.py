"""A trained policy as a file that PyTorch or an ONNX runtime runs without rlframe."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from rlframe.core.extras import require
from rlframe.spaces import Discrete
from rlframe.train.policy import LinearPolicy


class LinearModule(nn.Module):
    """What a `LinearPolicy` computes."""

    def __init__(self, policy: LinearPolicy) -> None:
        super().__init__()
        self.space: Any = policy.spec.action_space
        for name in ("weights", "mean", "std", "limit", "middle", "half_range"):
            self.register_buffer(name, torch.tensor(getattr(policy, name)))

    def forward(self: Any, observations: Tensor) -> Tensor:
        outputs = ((observations - self.mean) / self.std) @ self.weights.T
        if isinstance(self.space, Discrete):
            return outputs.argmax(-1) + self.space.start
        return (self.middle + self.half_range * outputs.clamp(-self.limit, self.limit)).reshape(-1, *self.space.shape)


class RowsOrOne(nn.Module):
    """A policy that also takes a single observation, and refuses those of another width. TorchScript compiles this."""

    def __init__(self, policy: nn.Module, width: int) -> None:
        super().__init__()
        self.policy, self.width = policy, width

    def forward(self, observations: Tensor) -> Tensor:
        if observations.dim() not in (1, 2) or observations.shape[-1] != self.width:
            raise ValueError(f"Expected flat observations of {self.width} numbers, got shape {observations.shape}")
        actions = self.policy(observations.reshape(-1, self.width).double())
        return actions[0] if observations.dim() == 1 else actions


class InFloat32(nn.Module):
    """A policy that takes and gives float32, as a robot's runtime does."""

    def __init__(self, policy: nn.Module) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, observations: Tensor) -> Tensor:
        actions = self.policy(observations.double())
        return actions.float() if actions.is_floating_point() else actions


def exported(policy: object, width: int, suffix: str) -> bytes:
    """A file of the kind that `suffix` names, or else TorchScript. The policy's gradients are switched off."""
    module = LinearModule(policy) if isinstance(policy, LinearPolicy) else policy
    if not isinstance(module, nn.Module):
        raise ValueError(
            f"Cannot export a {type(policy).__name__}: the trainer's policy() must give a rlframe.LinearPolicy, or a "
            "torch.nn.Module whose forward turns rows of raw, flat float64 observations into actions"
        )
    module.requires_grad_(False)
    file = io.BytesIO()
    example = torch.zeros(2, width, dtype=torch.float64)
    any_rows = ({0: torch.export.Dim("n")},)
    if suffix == ".onnx":
        require("onnxscript", "onnx")
        names = {"input_names": ["observations"], "output_names": ["actions"]}
        with _quietly():
            model = torch.onnx.export(
                InFloat32(module).eval(), (example.float(),), dynamic_shapes=any_rows, verbose=False, **names
            )
        for node in (proto := model.model_proto).graph.node:
            node.ClearField("metadata_props")  # They name the exporting machine's files.
        file.write(proto.SerializeToString())
    elif suffix == ".pt2":
        program = torch.export.export(module, (example,), dynamic_shapes=any_rows)
        torch.export.save(program, file)
    else:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Robots and C++ still load it.
            torch.jit.save(torch.jit.script(RowsOrOne(torch.jit.trace(module, example), width)), file)
    return file.getvalue()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch's exporter logs each optional package that it lacks, and warns of its own deprecated calls."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logger.setLevel(level)
