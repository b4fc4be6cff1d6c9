"""Ready-made studies. Those named after figures repeat the figures of Alizadeh et al. (2024)."""

from functools import partial
from typing import Any

from pymoo_offpolicy.studies.components import parse
from pymoo_offpolicy.studies.design import Grid, Study
from pymoo_offpolicy.studies.methods import METHODS, Method

ZDT = [f"zdt{i}" for i in (1, 2, 3, 4, 6)]
DTLZ = [f"dtlz{i}" for i in range(1, 8)]
WFG = [f"wfg{i}" for i in range(1, 10)]
SUITE = ZDT + DTLZ + WFG
ONE_OF_EACH = ["zdt1", "dtlz2", "wfg4"]

BASELINES = ["context-free", "most-logged"]
PAPER_METHODS = ["pessHVI", "meanHVI", "EHVI", "NSGA-II", "SMS-EMOA", "Random"]
GRADIENT, GREEDY = ["pessHVI", "meanHVI"], ["pessGreedy", "meanGreedy"]
CONTENDERS = ["default", "pessHVI", "ridge-sweep", *BASELINES]
BOTH_SPLITS = ["interleaved", "shifted"]

ALL_N = [100, 200, 500, 1000, 2000, 5000, 10_000, 30_000]
ALL_K = [2, 3, 5, 10, 20, 30]
ALL_EPSILON = [0.01, 0.03, 0.1, 0.3, 1.0]
FOUR_OBJECTIVES: dict[str, Any] = {"m": 4, "n_var": 10, "n": 5000}
# The costliest grids take every tenth seed, so an unfinished study covers them in proportion.
EVERY_TENTH_SEED = range(0, 20, 10)


def _variants(labels: list[str], option: str, values: list[float]) -> list[Method]:
    """Return each of the named methods once for each value of one option of its algorithm."""
    return [
        method._replace(
            label=f"{method.label} {option}={value}",
            algorithm=f"{parse(method.algorithm)[0]}({option}={value})",
        )
        for method in (METHODS[label] for label in labels)
        for value in values
    ]


def _paper(problems: str | list[str], methods: list[str] = PAPER_METHODS, **axes: Any) -> Grid:
    """Return a grid with the paper's split and 20 seeds, and with the context-free baselines."""
    return Grid(problems, [*methods, *BASELINES], split="paper", seeds=20).replace(**axes)


_figure = partial(Study, paper_divisor=True)
_two_seeds = partial(_paper, seeds=EVERY_TENTH_SEED)
_contenders = partial(Grid, SUITE, CONTENDERS, split=BOTH_SPLITS, seeds=3)
_tuning = partial(Grid, SUITE, split="paper", seeds=[1000, 1001])

PRESETS = {
    "quick": Study(
        Grid(ONE_OF_EACH, [*GRADIENT, "NSGA-II", "Random", *BASELINES], split=BOTH_SPLITS, seeds=4)
    ),
    "figure3": _figure(_paper(ONE_OF_EACH, n=ALL_N)),
    "figure4": _figure(_paper(ONE_OF_EACH, K=ALL_K)),
    "figure5": _figure(
        _paper("dtlz2", ["pessHVI"], n=ALL_N, K=ALL_K),
        _paper("dtlz2", GRADIENT, n=5000, epsilon=ALL_EPSILON),
        _paper("dtlz2", GRADIENT + GREEDY, n=ALL_N),
    ),
    "figure6": _figure(_paper(ZDT, n=ALL_N), _paper(ZDT, K=ALL_K)),
    "figure7": _figure(_paper(DTLZ, n=ALL_N), _paper(DTLZ, K=ALL_K)),
    "figure8": _figure(_paper(DTLZ, K=ALL_K, **FOUR_OBJECTIVES)),
    "figure9": _figure(_paper(WFG, n=ALL_N), _paper(WFG, K=ALL_K)),
    "reproduction": Study(
        _paper(ONE_OF_EACH, n=[100, 500, 5000]),
        _paper(ONE_OF_EACH, K=[2, 10, 30]),
        _paper("dtlz2", ["pessHVI"], n=[100, 500, 5000], K=[2, 10, 30]),
        _paper("dtlz2", GRADIENT, n=5000, epsilon=[0.01, 0.1, 1.0]),
        _paper("dtlz2", GRADIENT + GREEDY, n=[100, 500, 5000]),
        _two_seeds(SUITE, n=[500, 5000]),
        _two_seeds(DTLZ, **FOUR_OBJECTIVES),
    ),
    "tuning": Study(
        _tuning(_variants([*GRADIENT, "EHVI"], "learning_rate", [0.1, 0.3, 1, 3, 10])),
        _tuning(_variants(["NSGA-II", "SMS-EMOA"], "pop_factor", [1, 2, 5, 20, 50])),
    ),
    "defaults": Study(
        _contenders(n=2000, epsilon=1.0, sigma=[0.1, 1.0]),
        _contenders(n=500),
        _contenders(n=2000, epsilon=0.3, logger="misleading"),
    ),
}
