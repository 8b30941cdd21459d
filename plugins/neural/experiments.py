"""PPO on MuJoCo: is it sound, does robust training help, and what does the discount do?

Each finished run is appended to a table in `--results`, and a run that is already there is not repeated.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

import reductions as rd

HERE = Path(__file__).resolve().parent
SOUND = {"InvertedPendulum-v5": 50_000, "Hopper-v5": 300_000}
STEPS = {"hopper": 300_000, "walker": 100_000, "humanoid": 100_000}
LEVELS = {"hopper": (0, 10, 25, 40, 55), "walker": (0, 10, 20, 30, 45), "humanoid": (0, 0.1, 0.2, 0.4, 0.8)}
METHODS = {  # the uncertainty set, and the oracle's options
    "plain": (None, {}),
    "double-sampling": (rd.DoubleSampling(radius=1 / 6), {}),
    "ipm": (None, {"ipm": 1e-3}),
    "attack": (None, {"attack": 0.2}),
}
ROBUST = {"hopper": "double-sampling", "walker": "double-sampling", "humanoid": "attack"}
DISCOUNT, DISCOUNTS = 0.99, (0.9, 0.99, 0.999)
CHAINS, STRETCH = 4, 1500  # an average reward is measured over this many runs of this many steps


def train(model, method, discount, steps, seed, restart):
    uncertainty, options = METHODS[method]
    criterion = rd.Discounted(discount=discount)
    problem = rd.Problem(model=model, criterion=criterion, uncertainty=uncertainty, restart=restart)
    return rd.solve(problem, rd.oracle("ppo", steps=steps, **options), seed=seed, trials=2).policy


def sound(task, steps, seed):
    """The mean return of 20 episodes of Gymnasium's own task."""
    model = rd.load(f"gym:{task}")
    policy = train(model, "plain", DISCOUNT, steps, seed, restart=False)
    problem = rd.Problem(model=model, criterion=rd.Finite(horizon=1000))
    yield {"return": round(rd.evaluate(problem, policy, trials=20, seed=seed + 1).value, 1)}


def perturbed(robot, method, discount, steps, seed):
    """Train with no spring and no attacker but the method's own, then measure at each level."""
    policy = train(rd.load(f"builtin:{robot}"), method, discount, steps, seed, restart=True)
    network = rd.oracle("ppo").network(policy.function.network.arrays())
    for level in LEVELS[robot]:
        springs, radius = ("", level) if robot == "humanoid" else (f",stiffness={level}", 0)
        reward, falls = average(rd.load(f"builtin:{robot}{springs}"), network, radius, seed)
        yield {"level": level, "reward": round(reward, 3), "falls": round(falls, 2)}


def average(model, network, radius, seed):
    """The reward a step and the falls in 1,000 steps, starting again after each fall."""
    random, envs = np.random.default_rng([seed, 3]), [model.make() for _ in range(CHAINS)]
    now = np.array([env.reset(seed=int(random.integers(2**31)))[0] for env in envs])
    total = falls = 0
    for _ in range(STRETCH):
        x = network.normalised(now)
        for i, action in enumerate(network.likeliest(network.attacked(x, radius, random) if radius else x)):
            space = envs[i].action_space
            after, reward, fell, _, _ = envs[i].step(action.clip(space.low, space.high))
            now[i], total, falls = envs[i].reset()[0] if fell else after, total + reward, falls + fell
    return total / (CHAINS * STRETCH), 1000 * falls / (CHAINS * STRETCH)


def recorded(folder, measure, **run):
    """The rows of one run, from the table if they are there."""
    path, key = folder / f"{measure.__name__}.csv", {name: str(value) for name, value in run.items()}
    table = list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []
    if rows := [row for row in table if key.items() <= row.items()]:
        return rows
    print("training", *run.values(), flush=True)
    rows = [key | found for found in measure(**run)]
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("a", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writerows(rows if table else [{name: name for name in rows[0]}, *rows])
    return rows


def spread(values):
    """The mean over seeds, then the least and the greatest."""
    return f"{np.mean(values):.2f}" + f" ({min(values):.2f} to {max(values):.2f})" * (len(values) > 1)


def table(head, rows):
    for row in (head, ["---"] * len(head), *rows):
        print("|", " | ".join(map(str, row)), "|")


def compare(options, runs):
    """`runs` gives a method and a discount for each label. Returns their rewards, as (seeds, levels)."""
    robot, rewards, rows = options.robot, {}, []
    steps, levels = options.steps or STEPS[robot], LEVELS[robot]
    for label, (method, discount) in runs.items():
        run = {"robot": robot, "method": method, "discount": discount, "steps": steps}
        found = [recorded(options.results, perturbed, **run, seed=seed) for seed in range(options.seeds)]
        rewards[label] = np.array([[float(row["reward"]) for row in each] for each in found])
        falls = np.mean([float(each[0]["falls"]) for each in found])
        rows.append([label, *map(spread, rewards[label].T), f"{falls:.1f}"])
    table(
        ["training", *(f"{perturbation(robot)} {level}" for level in levels), "falls in 1,000 steps, at 0"],
        rows,
    )
    return rewards


def perturbation(robot):
    return "attack" if robot == "humanoid" else "stiffness"


def draw(options, x, curves, **labels):
    """Each curve is (seeds, x): a line through the means, and a band from the least to the greatest."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for label, values in curves.items():
        axes.plot(x, values.mean(axis=0), "o-", label=label)
        axes.fill_between(x, values.min(axis=0), values.max(axis=0), alpha=0.15)
    title = f"{options.robot}: {options.steps or STEPS[options.robot]:,} steps, {options.seeds} seed(s)"
    axes.set(ylabel="average reward", title=title, **labels)
    axes.legend()
    figure.savefig(options.figure, dpi=110)


def soundness(options):
    rows = []
    for task, steps in SOUND.items():
        run = {"task": task, "steps": options.steps or steps}
        found = [recorded(options.results, sound, **run, seed=seed)[0] for seed in range(options.seeds)]
        rows.append([task, f"{run['steps']:,}", ", ".join(f"{float(row['return']):.0f}" for row in found)])
    table(["task", "steps", "return, by seed"], rows)


def robustness(options):
    methods = ("plain", options.method or ROBUST[options.robot])
    rewards = compare(options, {method: (method, DISCOUNT) for method in methods})
    if options.figure:
        draw(options, LEVELS[options.robot], rewards, xlabel=perturbation(options.robot))


def discounting(options):
    method, levels = options.method or "plain", LEVELS[options.robot]
    rewards = compare(options, {f"{method}, γ = {discount}": (method, discount) for discount in DISCOUNTS})
    if options.figure:
        by_level = np.stack(list(rewards.values()), axis=-1)
        curves = {f"{perturbation(options.robot)} {levels[i]}": by_level[:, i] for i in (0, -1)}
        x = range(len(DISCOUNTS))
        draw(options, x, curves, xlabel=f"γ of {method} training", xticks=x, xticklabels=DISCOUNTS)


def main(arguments=None):
    experiments = {"sound": soundness, "robust": robustness, "gamma": discounting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("robot", nargs="?", choices=STEPS, default="hopper")
    parser.add_argument(
        "--method", choices=METHODS, help="by default the robot's robust one; for gamma, plain"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, help="of each training run")
    parser.add_argument("--results", type=Path, default=HERE / "results", help="the folder of finished runs")
    parser.add_argument("--figure", type=Path, help="a PNG file to draw; it needs Matplotlib")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    experiments[options.experiment](options)


if __name__ == "__main__":
    main()
