"""Measure the time and the memory of the fit and the search, without files or a report.

    python benchmarks/speed.py [step example sizes population]

Every figure comes from a fresh process, so that its peak memory is its own.
"""

import argparse
import time

import numpy as np
import torch
from large import alone, peak_memory
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.optimize import minimize
from pymoo.problems.many.dtlz import DTLZ2
from scipy.special import softmax

from pymoo_offpolicy import Logs, OffPolicyProblem, PessHVI, recovered_hypervolume, simulate_logs

K, SEEDS = 10, range(1, 6)
# Rows, actions and features. The last two have the widths of common text embeddings.
SIZES = [
    (100_000, 20, 10),
    (1_000_000, 20, 10),
    (100_000, 1000, 10),
    (100_000, 20, 200),
    (20_000, 3, 384),
    (20_000, 3, 1536),
]


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return result, time.perf_counter() - start


def median_seconds(function, repeats):
    function()
    return np.median([timed(function)[1] for _ in range(repeats)])


def direct_step(features, logs, distribution, batched):
    """One step of the paper's method by plain autograd on dense n×A×p features."""
    n, rows, actions = len(logs), torch.arange(len(logs)), torch.tensor(logs.actions)
    rewards = torch.tensor(logs.rewards, dtype=torch.float32)
    theta = torch.randn(K, features.shape[2], generator=torch.Generator().manual_seed(0))
    theta = (theta / 10).requires_grad_()
    adam = torch.optim.Adam([theta], lr=0.1)

    def bound(logits):
        weights = logits.softmax(-1) / distribution
        return (
            weights[..., rows, actions] @ rewards - 0.2 * weights.amax(-1).norm(dim=-1)[..., None]
        ) / n

    def step():
        if batched:
            values = bound(torch.einsum("nap,kp->kna", features, theta))
        else:
            values = torch.stack([bound(features @ one) for one in theta])
        x, y = values[values[:, 0].argsort(descending=True)].clamp(min=0).T
        adam.zero_grad()
        (-x @ y.cummax(0).values.diff(prepend=y.new_zeros(1))).backward()
        adam.step()

    return step


def dense_features(logs):
    """n×A×p: the paper's x ⊕ a ⊕ vec(xaᵀ) ⊕ 1."""
    x, a = (torch.tensor(v, dtype=torch.float32) for v in (logs.contexts, logs.action_features))
    x, a = x[:, None].expand(-1, len(a), -1), a.expand(len(x), -1, -1)
    return torch.cat([x, a, (x[..., None] * a[:, :, None]).flatten(2), x[..., :1] * 0 + 1], dim=2)


def generation_times():
    benchmark = DTLZ2(n_var=6, n_obj=2)
    logs = simulate_logs(benchmark, 30_000, seed=1)
    problem = OffPolicyProblem(benchmark, logs, estimator="pessimistic-ips", policy="bilinear")
    algorithm = PessHVI(K, plain=True, batch_size=len(logs))
    algorithm.setup(problem, termination=("n_gen", 10**6), seed=1)
    dense = dense_features(logs), logs, torch.tensor(logs.distribution, dtype=torch.float32)
    steps = [algorithm.next, direct_step(*dense, False), direct_step(*dense, True)]
    return np.median([[median_seconds(step, 10) for step in steps] for _ in range(5)], axis=0)


def step():
    """The peer's time depends on how a process's memory happens to lie, so this takes five."""
    times = 1000 * np.array([alone(generation_times) for _ in range(5)])
    ours, looped, batched = np.median(times, axis=0)
    ratios = np.sort(times[:, 1:].min(1) / times[:, 0]).round(1)
    return (
        f"one generation {ours:.1f} ms; direct autograd {looped:.1f} ms policy by policy, "
        f"{batched:.1f} ms in one einsum; times as fast: {ratios}"
    )


def example_runs():
    runs = []
    for seed in SEEDS:
        logs = simulate_logs(DTLZ2(), n=5000, seed=seed)
        problem, fitting = timed(OffPolicyProblem, DTLZ2(), logs)
        run = [fitting]
        for algorithm in PessHVI(K), SMSEMOA(pop_size=K):
            res, seconds = timed(minimize, problem, algorithm, seed=seed)
            run += [seconds, recovered_hypervolume(problem, res.X)]
        runs.append(run)
    return np.mean(runs, axis=0)


def example():
    fitting, ours, our_share, theirs, their_share = alone(example_runs)
    return (
        f"the problem {fitting:.2f} s; PessHVI {ours:.2f} s for {our_share:.3f} of the front; "
        f"SMS-EMOA {theirs:.2f} s for {their_share:.3f}"
    )


def solve(logs):
    problem = OffPolicyProblem(logs=logs)
    return problem.policies(minimize(problem, PessHVI(K), seed=1).X)


def true_values(policies, contexts, means):
    return np.array(
        [np.einsum("na,nam->m", p.predict_proba(contexts), means) for p in policies]
    ) / len(means)


def linear_world(n, A, d):
    """Logs of two linear rewards with mean 0, and as much noise as signal; and the slopes."""
    rng = np.random.default_rng(0)
    slopes = rng.standard_normal((A, d, 2)) / d**0.5
    chances = softmax(rng.standard_normal(A) / 2)
    contexts, actions = rng.standard_normal((n, d)), rng.choice(A, n, p=chances)
    rewards = rng.standard_normal((n, 2))
    for action in range(A):
        rewards[actions == action] += contexts[actions == action] @ slopes[action]
    return Logs(contexts, actions, rewards, chances[actions]), slopes


def linear_run(n, A, d):
    """Seconds, GB, and the least share of the best value that is reached for a weighted sum."""
    logs, slopes = linear_world(n, A, d)
    policies, seconds = timed(solve, logs)
    peak, fresh = peak_memory(), np.random.default_rng(1).standard_normal((4000, d))
    means = np.einsum("nd,adm->nam", fresh, slopes)
    values, weights = true_values(policies, fresh, means), np.linspace([1, 0], [0, 1], 5)
    return seconds, peak, min((values @ w).max() / (means @ w).max(1).mean() for w in weights)


def sizes():
    lines = ["", "| n | actions | features | time | memory | value |", "|---" * 6 + "|"]
    for n, A, d in SIZES:
        seconds, peak, share = alone(linear_run, n, A, d)
        lines.append(f"| {n:,} | {A:,} | {d:,} | {seconds:.1f} s | {peak:.1f} GB | {share:.1%} |")
    return "\n".join(lines)


def genetic_run(size):
    problem = OffPolicyProblem(logs=linear_world(10**5, 20, 10)[0])
    _, seconds = timed(minimize, problem, NSGA2(pop_size=size), ("n_gen", 3), seed=1)
    return seconds / 3, peak_memory()


def population():
    runs = {size: alone(genetic_run, size) for size in (10, 100, 1000)}
    return "; ".join(
        f"{size}: {s:.2f} s a generation, {peak:.2f} GB" for size, (s, peak) in runs.items()
    )


if __name__ == "__main__":
    rows = {f.__name__: f for f in (step, example, sizes, population)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(rows))
    for name in parser.parse_args().rows:
        print(f"{name}: {rows[name]()}", flush=True)
