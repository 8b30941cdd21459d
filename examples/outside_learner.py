"""Another library's learner as an oracle: Stable-Baselines3's PPO, which knows nothing of risk, under CVaR.

pip install . stable-baselines3
python examples/outside_learner.py
"""

from gymnasium.wrappers import TransformObservation
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import reductions as rd
from reductions.plugin import Trainer

GAIN = 8  # on inputs from -1 to 1, a new network is too smooth to tell near budgets apart


class StableBaselines(Trainer):
    """PPO from Stable-Baselines3."""

    name = "sb3"
    criteria = ("finite", "discounted")
    actions = ("discrete", "continuous")

    def train(self, make, context, left):
        # The environments hold the step and the budget in their observations, and pay the risk's utility.
        envs = DummyVecEnv([lambda: TransformObservation(make(), lambda x: GAIN * x, None)] * 8)
        seed = int(context.random.integers(2**31))
        model = PPO("MlpPolicy", envs, gamma=context.discount, n_steps=64, ent_coef=0.05, seed=seed)
        while left():
            model.learn(512, reset_num_timesteps=False)
        return lambda observations: model.predict(GAIN * observations, deterministic=True)[0]


# A fair coin pays 0 or 1. Then choose between a sure 0.5, and 1.5 with probability 3/4.
model = rd.load(
    {
        "state": ["first", "first", "second", "second", "second"],
        "action": ["toss", "toss", "sure", "gamble", "gamble"],
        "next_state": ["second", "second", "end", "end", "end"],
        "probability": [0.5, 0.5, 1, 0.75, 0.25],
        "reward": [0, 1, 0.5, 1.5, 0],
    }
)
worst_quarter = rd.Objective(name="reward", risk=rd.CVaR(level=0.25))
problem = rd.Problem(model=model, criterion=rd.Finite(horizon=2), objectives=[worst_quarter])
solution = rd.solve(problem, StableBaselines(), episodes=10_000)
print(" >> ".join(solution.route), f"gets {solution.value:.4g}; the optimum is {solution.upper:.4g}")
print("A policy that does not remember the coin gets at most 0.5.")
