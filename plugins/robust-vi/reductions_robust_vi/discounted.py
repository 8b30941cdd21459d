import numpy as np
from pydantic import Field

from reductions.plugin import MDP, Plan, Planner


class RobustVI(Planner):
    """Robust value iteration: V <- max_a min_q q.(r + gamma V)."""

    name = "robust-vi"
    criteria = ("finite", "discounted")
    sets = ("any",)

    damping: float = Field(
        default=0.1,
        ge=0,
        lt=1,
        description="the share of the old values kept; above 0, periodic chains settle",
    )
    sweeps: int = Field(default=100_000, ge=1, description="the most sweeps for one discounted problem")

    def plan(self, mdp: MDP) -> Plan:
        if mdp.horizon is not None:
            values, rules = np.zeros(mdp.n_states), []
            for step in reversed(range(mdp.horizon)):
                values, policy = mdp.backup(values, step)
                rules.append(policy)
            return Plan(np.array(rules[::-1]))

        values = mdp.warm
        for _ in range(self.sweeps):
            backed_up, policy = mdp.backup(values)
            if mdp.done(values, backed_up):
                return Plan(policy, values)
            values = self.damping * values + (1 - self.damping) * backed_up
            values -= values[0]  # a constant changes no choice, and would eat the digits as gamma nears 1
        return Plan(policy, values, (f"robust-vi stopped at its limit of {self.sweeps:,} sweeps.",))
