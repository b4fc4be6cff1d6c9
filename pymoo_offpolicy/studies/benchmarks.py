"""Benchmarks that a study is given as objects, and not by a registered name."""

import zlib
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from pymoo.core.problem import Problem
from pymoo.problems import get_problem

from pymoo_offpolicy._util import registry
from pymoo_offpolicy.simulation import OutcomeTable, simulate_logs
from pymoo_offpolicy.studies.components import build, parse

Benchmark: TypeAlias = Problem | OutcomeTable
CHECKSUM_CONTEXTS = 64


@dataclass(frozen=True)
class BenchmarkObject:
    """A benchmark with what a study's folder stores of it.

    Attributes:
        name: The value of the column `problem`.
        m, n_var: Its numbers of objectives and variables. A table has no variables, so n_var is 0.
        checksum: Of its mean rewards. It stops another benchmark from resuming under this name.
        instance: The object itself. A folder does not store it, so it is None in a loaded study.
    """

    name: str
    m: int
    n_var: int
    checksum: int
    instance: Benchmark | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, benchmark: Benchmark, name: str | None = None) -> "BenchmarkObject":
        """Wrap a benchmark, by default under the name of its class."""
        truth = simulate_logs(benchmark, 1, seed=0).truth
        assert truth is not None
        means = truth.mean_rewards(truth.fresh_contexts()[:CHECKSUM_CONTEXTS])
        # Single precision hides the differences in rounding between machines.
        checksum = zlib.crc32(means.astype(np.float32).tobytes())
        n_var = benchmark.n_var if isinstance(benchmark, Problem) else 0
        name = type(benchmark).__name__ if name is None else name
        return cls(name, int(benchmark.n_obj), int(n_var), checksum, benchmark)

    def to_dict(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "instance"}


def as_source(problem: object) -> str | BenchmarkObject:
    """Keep a registered name, and wrap an object or any other problem of pymoo's `get_problem`.

    >>> as_source("zdt1"), as_source("c2dtlz2(n_obj=4)").m
    ('zdt1', 4)
    """
    if isinstance(problem, Benchmark):
        return BenchmarkObject.of(problem)
    if isinstance(problem, BenchmarkObject):
        return problem
    if not isinstance(problem, str):
        raise ValueError(
            f"problems must be names, pymoo problems or OutcomeTables, not {problem!r}"
        )
    name, options = parse(problem)
    if name.lower() in registry.registered("problems"):
        return problem
    try:
        benchmark = get_problem(name, **options)
    except (AssertionError, TypeError, ValueError) as error:
        raise ValueError(f"pymoo cannot build the problem {problem!r}: {error}") from error
    except Exception:
        # pymoo raises a bare Exception for an unknown name. Running the study reports the name.
        return problem
    return BenchmarkObject.of(benchmark, problem)


def benchmark_of(source: str | BenchmarkObject, m: int, n_var: int) -> Benchmark:
    """Return the given object, or build a registered problem with m objectives."""
    if isinstance(source, BenchmarkObject):
        if source.instance is None:
            raise ValueError("it was given as an object, so give the study that object again")
        return source.instance
    benchmark = build("problems", source, n_var=n_var, n_obj=m)
    if benchmark.n_obj != m:
        raise ValueError(f"it has {benchmark.n_obj} objectives")
    return benchmark
