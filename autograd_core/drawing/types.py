"""Names for what the drawing functions take and pass around."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from autograd_core.graph.tensor import Tensor
from autograd_core.typing import Tree

# What is drawn: Tensors, or a function whose result they will be.
Target: TypeAlias = Tree | Callable[..., object]
# A Tensor in the graph, or its name.
Variable: TypeAlias = Tensor | str
# True at the elements that are meant. One truth value stands for them all.
Mask: TypeAlias = np.ndarray | np.bool_
