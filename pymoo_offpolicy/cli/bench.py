"""`bench`: run a study that compares methods on simulated logs."""

from __future__ import annotations

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pymoo_offpolicy.cli import values
from pymoo_offpolicy.cli.values import AddFlag, Keywords

if TYPE_CHECKING:
    from pymoo_offpolicy.studies import Results, Study

SUMMARY = "compare methods on simulated logs"
USAGE = "%(prog)s (PRESET | --problems NAMES --methods METHODS | --report) --out FOLDER"
DESCRIPTION = """\
Compare methods on logs that are simulated from benchmark problems. All methods
see the same logs, and get the same K and the same budget of evaluations.

Writes CSV files of the runs and their statistics, tables.md, tables.tex and
plots/NAME.png. Each run is on disk as soon as it ends, and the same command
resumes a study that was stopped.

presets:
  quick               six methods on three problems, in about a minute
  figure3 … figure9   the experiments of Alizadeh et al. (2024), at full size
  reproduction        all of those, with fewer points, and some with fewer seeds
  tuning              the learning rates and populations of the paper's methods
  defaults            the default method against the paper's and the baselines"""
EXAMPLE = """\
examples:
  pymoo-offpolicy bench quick --out results/quick
  pymoo-offpolicy bench figure3 --seeds 5 --out results/figure3
  pymoo-offpolicy bench --problems zdt1,wfg4 -n 500,5000 \\
      --methods default,pessHVI,mine=dr/bilinear/nsga2 --out results/mine
  pymoo-offpolicy bench --report --measure igd_plus --out results/mine"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("preset", nargs="?", metavar="PRESET", help="one of the studies above")
    grid = parser.add_argument_group("the grid", "Lists take commas, and replace the preset's.")
    parser.set_defaults(design=(design := Keywords()))
    _add_problems(design.within(grid.add_mutually_exclusive_group().add_argument))
    _add_grid(design.within(grid.add_argument))
    add = parser.add_argument_group("running").add_argument
    add("--out", type=Path, required=True, metavar="FOLDER", help="new, or this study's own")
    add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster instead")
    add("--retry-failed", action="store_true", help="repeat the runs that are recorded as failed")
    add("--quiet", action="store_true", help="print neither progress nor the summary")
    add = parser.add_argument_group("tables and plots").add_argument
    add("--report", action="store_true", help="make no runs, and report those that FOLDER holds")
    add(
        "--measure",
        default="share",
        help="share (the default), igd_plus, additive_epsilon, or another column of results.csv",
    )
    add(
        "--indicators",
        type=_imported_by_name,
        metavar="FUNCTIONS",
        help="further measures, each MODULE:NAME, of the true F and front, such as moocore:igd",
    )


def _add_problems(add: AddFlag) -> None:
    add(
        "--problems",
        type=_specifications,
        metavar="NAMES",
        help="those that 'pymoo-offpolicy list' shows, which take -m and --n-var, or any other of "
        "pymoo's, as in zdt5 or 'c2dtlz2(n_obj=3)'",
    )
    add(
        "--problem-objects",
        dest="problems",
        type=_imported_by_name,
        metavar="OBJECTS",
        help="in place of --problems: pymoo problems or OutcomeTables, each MODULE:NAME",
    )


def _add_grid(add: AddFlag) -> None:
    names = {"type": values.names, "metavar": "NAMES"}
    counts = {"type": _list_of(_count), "metavar": "COUNTS"}
    add(
        "--methods",
        type=_specifications,
        help="[LABEL=]ESTIMATOR/POLICY/ALGORITHM, where a part may take options, as in "
        "'pessimistic-ips(beta=0.5)'; or default, ridge-sweep, context-free, most-logged, pessHVI, "
        "meanHVI, EHVI, NSGA-II, NSGA-III, MOEA/D, SMS-EMOA, Random, pessGreedy, meanGreedy",
    )
    add("-n", "--n", help="logged rows (default: 500)", **counts)
    add("-K", "--K", help="policies to find (default: 10)", **counts)
    add("-m", "--m", help="objectives (default: 2)", **counts)
    add("--n-var", help="a problem's variables (default: 6)", **counts)
    add(
        "--epsilon",
        type=_list_of(values.number),
        metavar="SHARES",
        help="the share of the logger's decisions that are uniformly random (default: 0.1)",
    )
    add(
        "--sigma",
        type=_list_of(values.number),
        metavar="NUMBERS",
        help="the standard deviation of the rewards' noise (default: 1, and 0 for a table)",
    )
    add("--n-actions", help="actions (default: 20)", **counts)
    add("--split", help="interleaved (the default), shifted or paper", **names)
    add("--logger", help="pareto (the default) or misleading", **names)
    add("--seeds", type=_seeds, help="how many (default: 5), or which: FIRST-LAST or a list")
    add("--generations", type=int, metavar="N", help="the budget is N×K evaluations (default: 200)")
    add(
        "--all-policies",
        action=BooleanOptionalAction,
        help="score all K policies (the default), or only those not dominated by their estimates",
    )
    add(
        "--paper-divisor",
        action=BooleanOptionalAction,
        help="also divide by the hypervolume of 10,000 random policies: seconds for each log",
    )


def _list_of(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [convert(item) for item in values.names(text)]


def _specifications(text: str) -> list[str]:
    """Split a list at the commas that are not inside the parentheses around options.

    >>> _specifications("default,pessimistic-ips(beta=1,sigma=2)/bilinear/nsga2")
    ['default', 'pessimistic-ips(beta=1,sigma=2)/bilinear/nsga2']
    """
    # A list's items cannot hold a NUL, so it stands in for the commas that must not split it.
    protected = re.sub(r"\([^()]*\)", lambda options: options[0].replace(",", "\0"), text)
    return [item.replace("\0", ",") for item in values.names(protected)]


def _imported_by_name(text: str) -> dict[str, Any]:
    """Import each MODULE:NAME, and label it with the last part of its NAME."""
    items = values.names(text)
    return values.once((re.split("[:.]", item)[-1], values.imported(item)) for item in items)


def _count(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a whole number") from None


def _seeds(text: str) -> int | Sequence[int]:
    """Parse a number of seeds, a range FIRST-LAST, or a list.

    >>> _seeds("5"), _seeds("10-14"), _seeds("3,7")
    (5, range(10, 15), [3, 7])
    """
    first, dash, last = text.partition("-")
    if "," in text:
        return _list_of(_count)(text)
    return range(_count(first), _count(last) + 1) if first and dash else _count(text)


def run(arguments: Namespace) -> int:
    study = _study(arguments)
    from pymoo_offpolicy.studies import load_results, run_study

    if study is None:
        results = load_results(arguments.out, indicators=arguments.indicators)
        results.save(arguments.out, arguments.measure)
    else:
        results = run_study(
            study,
            arguments.out,
            workers=arguments.workers,
            scheduler=arguments.scheduler,
            retry_failed=arguments.retry_failed,
            progress=not arguments.quiet,
            measure=arguments.measure,
            indicators=arguments.indicators,
        )
    if not arguments.quiet:
        done = f"{len(results.table):,} of {len(results.study.runs()):,} runs are finished"
        print(results.to_text(arguments.measure))
        print(f"\n{done}. Tables and plots are in {arguments.out}")
    _warn(results)
    return 1 if len(results.failures) else 0


def _study(arguments: Namespace) -> Study | None:
    """Return the study to run, or None for `--report`."""
    given = {k: value for k, value in arguments.design.of(arguments).items() if value is not None}
    if arguments.report:
        if given or arguments.preset:
            raise ValueError("--report reads the study from its folder, so give no preset or grid")
        return None
    if arguments.preset is None and not {"problems", "methods"} <= set(given):
        raise ValueError("name a preset, such as quick, or give --problems and --methods")
    from pymoo_offpolicy.studies import PRESETS, Grid, Study

    if arguments.preset is None:
        return Study(Grid(given["problems"], given["methods"])).replace(**given)
    if arguments.preset not in PRESETS:
        raise ValueError(f"{arguments.preset!r} is not a preset; known: {', '.join(PRESETS)}")
    return PRESETS[arguments.preset].replace(**given)


def _warn(results: Results) -> None:
    for (method, K), runs in results.over_budget.groupby(["method", "K"], sort=False):
        used, budget = runs["evaluations"].max(), runs["budget"].max()
        print(f"{method} took {used} evaluations at K={K}; its budget is {budget}", file=sys.stderr)
    for method, runs in results.failures.groupby("method", sort=False):
        first = " ".join(runs["error"].iloc[0].split())
        print(f"{method} failed in {len(runs)} of its runs, first with: {first}", file=sys.stderr)
    if len(results.failures):
        print("results.csv has every error; --retry-failed repeats those runs", file=sys.stderr)
