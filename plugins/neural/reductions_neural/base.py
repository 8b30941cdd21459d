"""What the two oracles share: their declarations, some options and their schedule."""

from collections.abc import Callable, Iterator, Mapping

from pydantic import Field

from reductions.plugin import Array, Trainer

from .network import Network


class Neural(Trainer):
    criteria = ("finite", "discounted")
    actions = ("discrete", "continuous")

    width: int = Field(default=64, ge=1, le=1024, description="units in each of the two hidden layers")
    entropy: float | None = Field(
        default=None,
        ge=0,
        description="the weight of the entropy bonus at first; 0.1 for discrete actions, else 0",
    )

    def network(self, arrays: Mapping[str, Array]) -> Network:
        return Network.of(arrays)

    def schedule(
        self, rate: float, network: Network, left: Callable[[], float]
    ) -> Iterator[tuple[float, float]]:
        """For each update, the step size and the entropy's weight. Both fall to 0, the first from half-way."""
        entropy = 0.1 * network.discrete if self.entropy is None else self.entropy
        while share := left():
            yield rate * min(1.0, 2 * share), entropy * share
