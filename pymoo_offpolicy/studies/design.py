"""What a study runs: grids of settings, and the runs that they stand for."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from pymoo_offpolicy._util.arguments import number, strict_keywords, whole
from pymoo_offpolicy.studies.methods import Method, as_method

MAX_RUNS = 10**6


class Scenario(NamedTuple):
    """What decides a log. Every method and every K sees the same one."""

    problem: str
    m: int
    n_var: int
    split: str
    logger: str
    epsilon: float
    n: int
    seed: int

    @property
    def log_seed(self) -> int:
        """The seed of `simulate_logs`. Problems share neither their actions nor their noise."""
        entropy = [self.seed, zlib.crc32(self.problem.encode())]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])


class Run(NamedTuple):
    """One method's search for K policies on one log."""

    scenario: Scenario
    K: int
    method: Method

    @property
    def key(self) -> tuple[Any, ...]:
        """The values of the columns `KEY`, which tell a run from all others in its study."""
        return *self.scenario, self.K, self.method.label


KEY = (*Scenario._fields, "K", "method")
SETTINGS = tuple(column for column in KEY if column not in ("seed", "method"))


class Grid:
    """Every combination of some values. Each argument takes one value or several.

    Args:
        problems: Registered names.
        methods: `Method`s, names in `METHODS`, or "[LABEL=]ESTIMATOR/POLICY/ALGORITHM".
        n, epsilon, split, logger: As in `simulate_logs`.
        K: The number of policies to find.
        m, n_var: The problems' numbers of objectives and of variables.
        seeds: How many, counted from 0; or else the seeds themselves.
    """

    @strict_keywords
    def __init__(
        self,
        problems: str | Iterable[str],
        methods: str | Method | Iterable[str | Method],
        *,
        n: int | Iterable[int] = 500,
        K: int | Iterable[int] = 10,
        epsilon: float | Iterable[float] = 0.1,
        m: int | Iterable[int] = 2,
        n_var: int | Iterable[int] = 6,
        split: str | Iterable[str] = "interleaved",
        logger: str | Iterable[str] = "pareto",
        seeds: int | Iterable[int] = 5,
    ) -> None:
        if isinstance(seeds, Integral):
            seeds = range(whole("seeds", seeds))
        self.axes = {
            "problems": _axis("problems", problems, _name),
            "methods": _axis("methods", methods, lambda _, method: as_method(method)),
            "n": _axis("n", n, whole),
            "K": _axis("K", K, whole),
            "epsilon": _axis("epsilon", epsilon, partial(number, at_most=1)),
            "m": _axis("m", m, whole),
            "n_var": _axis("n_var", n_var, partial(whole, at_least=2)),
            "split": _axis("split", split, partial(_name, among=("interleaved", "paper"))),
            "logger": _axis("logger", logger, partial(_name, among=("pareto", "misleading"))),
            "seeds": _axis("seeds", seeds, partial(whole, at_least=0)),
        }
        if (size := math.prod(map(len, self.axes.values()))) > MAX_RUNS:
            raise ValueError(f"the grid has {size:,} runs, above the limit of {MAX_RUNS:,}")

    def __repr__(self) -> str:
        return f"Grid({', '.join(f'{name}={values}' for name, values in self.axes.items())})"

    def runs(self) -> Iterator[Run]:
        names = "problems", "m", "n_var", "split", "logger", "epsilon", "n", "seeds", "K", "methods"
        for *scenario, K, method in product(*(self.axes[name] for name in names)):
            yield Run(Scenario(*scenario), K, method)


class Study:
    """The union of some grids. A run that several of them hold is made once.

    Args:
        generations: Every method's budget is this many times K evaluations of a policy.
        paper_divisor: Also score by the paper's divisor, the hypervolume of 10,000 random
            policies, which takes seconds for each log.
    """

    @strict_keywords
    def __init__(self, *grids: Grid, generations: int = 200, paper_divisor: bool = False) -> None:
        if not grids or not all(isinstance(grid, Grid) for grid in grids):
            raise ValueError(f"a Study takes one or more Grids, not {grids!r}")
        self.grids, self.generations = grids, whole("generations", generations)
        self.paper_divisor = bool(paper_divisor)
        self.methods: dict[str, Method] = {}
        for method in (method for grid in grids for method in grid.axes["methods"]):
            if self.methods.setdefault(method.label, method) != method:
                raise ValueError(f"two different methods have the label {method.label!r}")

    def runs(self) -> list[Run]:
        """Seed by seed, so that an unfinished study already covers every setting."""
        runs = dict.fromkeys(run for grid in self.grids for run in grid.runs())
        return sorted(runs, key=lambda run: run.scenario.seed)

    def replace(self, **changes: Any) -> "Study":
        """A copy with other values for its own options, or for some axes of every grid."""
        options = {name: changes.pop(name, value) for name, value in self._options.items()}
        return Study(*(Grid(**(grid.axes | changes)) for grid in self.grids), **options)

    def to_dict(self) -> dict[str, Any]:
        return {**self._options, "grids": [grid.axes for grid in self.grids]}

    @classmethod
    @strict_keywords
    def from_dict(cls, stored: dict[str, Any]) -> "Study":
        grids = [
            Grid(**axes | {"methods": [Method(*method) for method in axes["methods"]]})
            for axes in stored["grids"]
        ]
        return cls(*grids, generations=stored["generations"], paper_divisor=stored["paper_divisor"])

    @property
    def _options(self) -> dict[str, Any]:
        return {"generations": self.generations, "paper_divisor": self.paper_divisor}


def _axis(name: str, values: Any, check: Callable[[str, Any], Any]) -> list[Any]:
    if isinstance(values, str | Method) or not isinstance(values, Iterable):
        values = [values]
    if isinstance(values, range) and len(values) > MAX_RUNS:
        raise ValueError(f"{name} has {len(values):,} values, above the limit of {MAX_RUNS:,} runs")
    checked = list(dict.fromkeys(check(name, value) for value in values))
    if not checked:
        raise ValueError(f"{name} is empty")
    return checked


def _name(axis: str, value: object, among: tuple[str, ...] = ()) -> str:
    if not isinstance(value, str) or (among and value not in among):
        wanted = " or ".join(map(repr, among)) or "registered names"
        raise ValueError(f"{axis} must be {wanted}, not {value!r}")
    return value
