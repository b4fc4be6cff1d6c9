"""The design of a study: factorial grids of settings, and the runs that they expand to."""

import math
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from pymoo_offpolicy._util.arguments import number, strict_methods, whole
from pymoo_offpolicy.simulation.bandit import SPLITS
from pymoo_offpolicy.studies.benchmarks import Benchmark, BenchmarkObject, as_source
from pymoo_offpolicy.studies.methods import Method, as_method

MAX_RUNS = 10**6
# Results use these names for the mean over a grid's problems, and for two references beside the
# methods. The references come from the truth, so they are neither ranked nor tested.
ALL = "all"
LOGGING, CONTEXT_FREE = REFERENCES = "(logging policy)", "(true context-free front)"


class Scenario(NamedTuple):
    """The settings that determine one simulated log, which all methods and all K share."""

    problem: str
    m: int
    n_var: int
    split: str
    logger: str
    epsilon: float
    n: int
    sigma: float | None
    n_actions: int | None
    seed: int

    @property
    def log_seed(self) -> int:
        """The seed of `simulate_logs`. It differs by problem, so that logs are independent."""
        entropy = [self.seed, zlib.crc32(self.problem.encode())]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])


class Run(NamedTuple):
    """One method's search for K policies on one log, which is simulated from `source`."""

    scenario: Scenario
    K: int
    method: Method
    source: str | BenchmarkObject

    @property
    def key(self) -> tuple[Any, ...]:
        """The values of the columns `KEY`, which identify a run within its study."""
        return *self.scenario, self.K, self.method.label


KEY = (*Scenario._fields, "K", "method")
SETTINGS = tuple(column for column in KEY if column not in ("seed", "method"))


@strict_methods
class Grid:
    """A full factorial design: one run for every combination of the arguments' values.

    Each argument takes one value or several.

    Args:
        problems: Registered names, other names of pymoo's `get_problem`, pymoo problems or
            `OutcomeTable`s. An object is named after its class, unless it is given in a dict from
            names to objects.
        methods: `Method`s, labels in `METHODS`, or "[LABEL=]ESTIMATOR/POLICY/ALGORITHM".
        n, epsilon, sigma, n_actions, split, logger: As in `simulate_logs`.
        K: The number of policies to find.
        m, n_var: The numbers of objectives and of variables of the registered problems. All other
            problems keep their own.
        seeds: How many seeds, counted from 0, or the seeds themselves.
    """

    def __init__(
        self,
        problems: str | Benchmark | Iterable[str | Benchmark] | Mapping[str, Benchmark],
        methods: str | Method | Iterable[str | Method],
        *,
        n: int | Iterable[int] = 500,
        K: int | Iterable[int] = 10,
        epsilon: float | Iterable[float] = 0.1,
        sigma: float | Iterable[float] | None = None,
        n_actions: int | Iterable[int] | None = None,
        m: int | Iterable[int] = 2,
        n_var: int | Iterable[int] = 6,
        split: str | Iterable[str] = "interleaved",
        logger: str | Iterable[str] = "pareto",
        seeds: int | Iterable[int] = 5,
    ) -> None:
        if isinstance(seeds, Integral):
            seeds = range(whole("seeds", seeds))
        sources: object = problems
        if isinstance(problems, Mapping):
            sources = [BenchmarkObject.of(each, str(name)) for name, each in problems.items()]
        self.axes: dict[str, Any] = {
            "problems": _axis("problems", sources, lambda _, problem: as_source(problem)),
            "methods": _axis("methods", methods, lambda _, method: as_method(method)),
            "n": _axis("n", n, whole),
            "K": _axis("K", K, whole),
            "epsilon": _axis("epsilon", epsilon, partial(number, at_most=1)),
            "sigma": _optional_axis("sigma", sigma, number),
            "n_actions": _optional_axis("n_actions", n_actions, partial(whole, at_least=2)),
            "m": _axis("m", m, whole),
            "n_var": _axis("n_var", n_var, partial(whole, at_least=2)),
            "split": _axis("split", split, partial(_choice, SPLITS)),
            "logger": _axis("logger", logger, partial(_choice, ("pareto", "misleading"))),
            "seeds": _axis("seeds", seeds, partial(whole, at_least=0)),
        }
        if (size := math.prod(map(len, self.axes.values()))) > MAX_RUNS:
            raise ValueError(f"the grid has {size:,} runs, above the limit of {MAX_RUNS:,}")

    def __repr__(self) -> str:
        return f"Grid({', '.join(f'{name}={values}' for name, values in self.axes.items())})"

    def runs(self) -> Iterator[Run]:
        """Yield every run of the grid. The runs that share a log are consecutive."""
        names = "split", "logger", "epsilon", "n", "sigma", "n_actions", "seeds", "K", "methods"
        for source in self.axes["problems"]:
            if isinstance(source, str):
                problems = list(product([source], self.axes["m"], self.axes["n_var"]))
            else:
                problems = [(source.name, source.m, source.n_var)]
            for problem, *log, K, method in product(problems, *(self.axes[name] for name in names)):
                yield Run(Scenario(*problem, *log), K, method, source)

    def replace(self, **changes: Any) -> "Grid":
        """Return a copy with other values for some axes."""
        return Grid(**self.axes | changes)

    def to_dict(self) -> dict[str, Any]:
        """Return the axes in a form that JSON can hold, with descriptions in place of objects."""
        problems = [p if isinstance(p, str) else p.to_dict() for p in self.axes["problems"]]
        methods = [method.described() for method in self.axes["methods"]]
        return self.axes | {"problems": problems, "methods": methods}

    @classmethod
    def from_dict(cls, axes: dict[str, Any]) -> "Grid":
        """Invert `to_dict`."""
        problems = [p if isinstance(p, str) else BenchmarkObject(**p) for p in axes["problems"]]
        methods = [Method(*method) for method in axes["methods"]]
        restored: dict[str, Any] = {"problems": problems, "methods": methods}
        return cls(**axes | restored)


@strict_methods
class Study:
    """The union of one or more grids. A run that belongs to several of them is made once.

    Args:
        generations: Every method's budget is this many times K evaluations of a policy.
        all_policies: Score K policies, as equation 4 of Alizadeh et al. (2024) does: the
            algorithm's optimum, completed from its final population. If False, only the optimum
            `res.X` is scored, which leaves out the policies that are dominated by their estimates.
        paper_divisor: Also divide the hypervolume by that of 10,000 random policies, as the paper
            does. This takes seconds for each log.
    """

    def __init__(
        self,
        *grids: Grid,
        generations: int = 200,
        all_policies: bool = True,
        paper_divisor: bool = False,
    ) -> None:
        if not grids or not all(isinstance(grid, Grid) for grid in grids):
            raise ValueError(f"a Study takes one or more Grids, not {grids!r}")
        self.grids, self.generations = grids, whole("generations", generations)
        self.all_policies, self.paper_divisor = bool(all_policies), bool(paper_divisor)
        self.methods: dict[str, Method] = {}
        for method in (method for grid in grids for method in grid.axes["methods"]):
            if self.methods.setdefault(method.label, method).described() != method.described():
                raise ValueError(f"two different methods have the label {method.label!r}")
        sources: dict[str, object] = {}
        for source in (source for grid in grids for source in grid.axes["problems"]):
            name = source if isinstance(source, str) else source.name
            if sources.setdefault(name, source) != source:
                raise ValueError(
                    f"two different problems have the name {name!r}; give them in a dict from "
                    "names to problems"
                )
        if reserved := {ALL} & {*sources} or {*REFERENCES} & {*self.methods}:
            raise ValueError(f"the results use the name {reserved.pop()!r}; choose another")

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments of the constructor."""
        names = "generations", "all_policies", "paper_divisor"
        return {name: getattr(self, name) for name in names}

    def runs(self) -> list[Run]:
        """Return the runs in order of seed, so that an unfinished study covers every setting."""
        runs = {run.key: run for grid in self.grids for run in grid.runs()}
        return sorted(runs.values(), key=lambda run: run.scenario.seed)

    def replace(self, **changes: Any) -> "Study":
        """Return a copy with other values for its options, or for some axes of every grid."""
        options = {name: changes.pop(name, value) for name, value in self.options.items()}
        return Study(*(grid.replace(**changes) for grid in self.grids), **options)

    def to_dict(self) -> dict[str, Any]:
        """Return the design in a form that JSON can hold."""
        return {**self.options, "grids": [grid.to_dict() for grid in self.grids]}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Study":
        """Invert `to_dict`. An object is restored only as its description, which cannot run."""
        options = {name: value for name, value in stored.items() if name != "grids"}
        return cls(*map(Grid.from_dict, stored["grids"]), **options)


def checkpoints(K: int, generations: int) -> list[int]:
    """Return the numbers of evaluations at which a convergence curve is measured.

    >>> checkpoints(10, 12)
    [10, 20, 40, 80, 120]
    """
    return [K * 2**power for power in range((generations - 1).bit_length())] + [K * generations]


def _axis(name: str, values: Any, check: Callable[[str, Any], Any]) -> list[Any]:
    """Check one value or several, and return them as a list without repeats."""
    if isinstance(values, str | Method) or not isinstance(values, Iterable):
        values = [values]
    if isinstance(values, range) and len(values) > MAX_RUNS:
        raise ValueError(f"{name} has {len(values):,} values, above the limit of {MAX_RUNS:,} runs")
    checked = [check(name, value) for value in values]
    if not checked:
        raise ValueError(f"{name} is empty")
    # A method may hold objects that cannot be hashed.
    return list({v.described() if isinstance(v, Method) else v: v for v in checked}.values())


def _optional_axis(name: str, values: Any, check: Callable[[str, Any], Any]) -> list[Any]:
    """As `_axis`, but a single None leaves the setting to `simulate_logs`."""
    unset = values is None or (isinstance(values, list) and values == [None])
    return [None] if unset else _axis(name, values, check)


def _choice(choices: Collection[str], axis: str, value: object) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{axis} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value
