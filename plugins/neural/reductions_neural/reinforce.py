"""REINFORCE: one gradient step for each batch of whole episodes, with a value network as the baseline."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field

from reductions.plugin import Context

from .base import Neural
from .network import Network
from .rollouts import Rollouts


class Reinforce(Neural):
    """REINFORCE with a value baseline, for discrete and continuous actions."""

    name = "reinforce"

    rate: float = Field(default=3e-3, gt=0, le=1, description="Adam's step size")
    batch: int = Field(default=64, ge=8, le=2**16, description="the fewest steps between updates")

    def train(self, make: Callable[[], Any], context: Context, left: Callable[[], float]) -> Network:
        from .gradients import Descent

        rollouts = Rollouts(make, context, self.width)
        descend, padded = Descent(rollouts.network), 256
        for rate, bonus in self.schedule(self.rate, rollouts.network, left):
            # With a trace of 1 the differences telescope: the advantage is the return less the baseline.
            batch = rollouts.gather(self.batch, trace=1.0, whole=True)
            while padded < len(batch.x):  # each new size is compiled anew
                padded *= 2
            descend(batch, np.arange(padded)[None], rate, bonus)
        return rollouts.network
