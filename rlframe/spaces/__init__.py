"""The sets that observations and actions come from."""

from rlframe.spaces.base import Space
from rlframe.spaces.box import Box
from rlframe.spaces.composite import Dict, Product
from rlframe.spaces.discrete import Discrete
from rlframe.spaces.stacked import StackedBox

__all__ = ["Box", "Dict", "Discrete", "Product", "Space", "StackedBox"]
