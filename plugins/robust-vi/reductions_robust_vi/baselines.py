"""The direct methods for robust average reward of Wang et al. (AAAI 2023)."""

import numpy as np
from pydantic import Field

from reductions.plugin import MDP, Plan, Planner


class Baseline(Planner):
    criteria = ("average",)
    sets = ("any",)

    sweeps: int = Field(default=100_000, ge=1, description="the most sweeps")

    def limit_note(self) -> tuple[str]:
        return (f"{self.name} stopped at its limit of {self.sweeps:,} sweeps; the chain may be periodic.",)


class RVI(Baseline):
    """Robust VI with a rising discount: V <- max_a min_q q.((1 - g) r + g V), g = (t + 1) / (t + 2)."""

    name = "rvi"

    def plan(self, mdp: MDP) -> Plan:
        values = np.zeros(mdp.n_states)
        for t in range(self.sweeps):
            gamma = (t + 1) / (t + 2)
            scaled = gamma * values / (1 - gamma)  # the update is (1 - g) T(scaled), with T undiscounted
            backed_up, policy = mdp.backup(scaled)
            if mdp.done(scaled, backed_up):
                return Plan(policy, scaled)
            values = (1 - gamma) * backed_up
        return Plan(policy, scaled, self.limit_note())


class RRVI(Baseline):
    """Robust relative VI: V <- TV - (TV)(first state)."""

    name = "rrvi"

    def plan(self, mdp: MDP) -> Plan:
        values = np.zeros(mdp.n_states)
        for _ in range(self.sweeps):
            backed_up, policy = mdp.backup(values)
            if mdp.done(values, backed_up):
                return Plan(policy, values)
            values = backed_up - backed_up[0]
        return Plan(policy, values, self.limit_note())
