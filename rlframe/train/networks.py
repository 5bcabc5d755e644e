"""The neural networks that the off-policy trainers share."""

import contextlib
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rlframe.core.checks import Array
from rlframe.core.trees import Info
from rlframe.env.base import EnvSpec
from rlframe.spaces import Box

MAX_INPUT = 10.0  # Standardised observations are clipped to this.
MIN_LOG_STD, MAX_LOG_STD = -5.0, 2.0


def one_thread() -> contextlib.ExitStack:
    """Run PyTorch on one thread in a `with` block.

    Its sums depend on the number of threads, and so would a run on the machine's number of cores.
    """
    block = contextlib.ExitStack()
    block.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(1)
    return block


class MLP(nn.Module):
    """Linear layers with ReLU between them, in float32.

    Args:
        sizes: The widths of the input, of each hidden layer and of the output.
        generator: Draws the first weights. PyTorch's global generator is left alone.
        copies: Makes it this many independent networks that run at once. The output gains a leading axis for them.
        layer_norm: Whether each hidden layer is normalised before its ReLU.
    """

    def __init__(
        self, sizes: Sequence[int], generator: torch.Generator, *, copies: int | None = None, layer_norm: bool = False
    ) -> None:
        super().__init__()
        self.leading, self.layer_norm, self.depth = () if copies is None else (copies,), layer_norm, len(sizes) - 1
        for number, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            for name, rows in (("weight", inputs), ("bias", 1)):
                values = torch.empty(*self.leading, rows, outputs, dtype=torch.float32)
                values.uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator)
                self.register_parameter(f"{name}{number}", nn.Parameter(values))

    def forward(self, rows: Tensor) -> Tensor:
        """Return the outputs for `rows`, a matrix with one input in each row."""
        values, linear = (rows.expand(*self.leading, -1, -1), torch.baddbmm) if self.leading else (rows, torch.addmm)
        for number in range(self.depth):
            if number:
                values = (torch.layer_norm(values, values.shape[-1:]) if self.layer_norm else values).relu_()
            values = linear(getattr(self, f"bias{number}"), values, getattr(self, f"weight{number}"))
        return values


class SquashedGaussianPolicy(nn.Module):
    """A Gaussian that tanh squashes into the bounds of the actions, with the normalisation of its observations.

    Calling it on raw, flat observations gives the actions at the Gaussian's mean, in the env's own units.

    Args:
        spec: The env's spaces. Its actions must be a `Box` of floats with finite bounds.
        hidden: The widths of the hidden layers.
        generator: Draws the first weights.
    """

    mean: Tensor
    std: Tensor
    middle: Tensor
    half_range: Tensor

    def __init__(self, spec: EnvSpec, hidden: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()
        space, width = spec.action_space, spec.observation_space.flat_dim
        if not (isinstance(space, Box) and space.dtype.kind == "f"):
            raise ValueError(f"This trainer needs continuous actions, got {space}. For Discrete ones, use PPO.")
        low, high = (np.ravel(bound).astype(float) for bound in space.bounds)
        if not (np.isfinite(high - low) & (high > low)).all():
            raise ValueError(f"This trainer needs a finite range with low < high for each action, got {space}")
        self.spec, self.action_shape = spec, space.shape
        self.network = MLP([width, *hidden, 2 * space.flat_dim], generator)
        self.register_buffer("mean", torch.tensor(np.zeros(width)))
        self.register_buffer("std", torch.tensor(np.ones(width)))
        self.register_buffer("middle", torch.tensor((high + low) / 2))
        self.register_buffer("half_range", torch.tensor((high - low) / 2))

    def inputs(self, observations: Tensor) -> Tensor:
        """Standardise and clip raw, flat `observations`, and return them as the float32 rows that networks take."""
        return ((observations - self.mean) / self.std).clamp(-MAX_INPUT, MAX_INPUT).float()

    def sample(self, inputs: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Draw a choice within ±1 from `generator` for each row of `inputs`. Return them and their log-densities."""
        mean, spread = self.network(inputs).chunk(2, -1)
        log_std = MIN_LOG_STD + (MAX_LOG_STD - MIN_LOG_STD) * spread.sigmoid()
        noise = torch.randn(mean.shape, generator=generator, dtype=mean.dtype)
        drawn = mean + log_std.exp() * noise
        log_slope = 2 * (math.log(2) - drawn - nn.functional.softplus(-2 * drawn))  # Of tanh, without overflow.
        return drawn.tanh(), (-0.5 * (noise.square() + math.log(2 * math.pi)) - log_std - log_slope).sum(-1)

    def actions(self, choices: Tensor) -> Tensor:
        """Turn `choices` within ±1 into actions in the env's own units."""
        return (self.middle + self.half_range * choices).reshape(-1, *self.action_shape)

    def choices(self, actions: Tensor) -> Tensor:
        """Turn `actions` in the env's own units back into choices within ±1."""
        return ((actions.reshape(len(actions), -1) - self.middle) / self.half_range).float()

    def forward(self, observations: Tensor) -> Tensor:
        """Return the action at the mean for each row of raw, flat `observations`."""
        return self.actions(self.network(self.inputs(observations)).chunk(2, -1)[0].tanh())

    @torch.no_grad()
    def get_actions(self, observations: ArrayLike | Mapping[str, object]) -> tuple[Array, Info]:
        """Return the actions at the mean for a batch's `observations`, and an empty info, as `rollout` expects."""
        with one_thread():
            return self(torch.tensor(self.spec.observation_space.flatten_n(observations))).numpy(), {}
