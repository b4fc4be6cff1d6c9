"""`learn`: from a file of logs to a report and a file for each policy."""

from __future__ import annotations

import sys
import warnings
from argparse import BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pymoo_offpolicy.cli import large, results, values
from pymoo_offpolicy.cli.results import SELECTED

if TYPE_CHECKING:
    from pymoo_offpolicy.reports import Report

# The options that go to `learn` as they are.
OPTIONS = (
    *("criterion", "utilities", "holdout", "sample", "confidence", "joint", "seed"),
    *("algorithm", "termination", "estimator", "policy", "model"),
)
DESCRIPTION = """\
Learn a few policies that trade off the objectives in a log of past decisions,
and compare them with the logging policy on held-out rows.

Writes report.html, report.csv and policies/NAME.npz, and with --criterion esr
also utilities.csv. With limits, the best policy that is shown to meet them is
also written as selected.npz."""
EXAMPLE = """\
example:
  pymoo-offpolicy learn logs.csv --context recency,history --action segment \\
      --propensity 1/3 --maximize visit \\
      --cost "emails:No E-Mail=0,Mens E-Mail=1,Womens E-Mail=1" \\
      --at-most emails=0.3 --out results/

Lists take commas. Put double quotes around an item that has a comma of its own."""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "learn",
        help="learn policies from a log, and report on them",
        usage="%(prog)s LOGS... --context COLUMNS --action COLUMN --propensity P\n"
        "         (--maximize COLUMNS | --minimize COLUMNS)... --out FOLDER [options]",
        description=DESCRIPTION,
        epilog=EXAMPLE,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    parser.add_argument(
        "logs",
        type=Path,
        nargs="+",
        metavar="LOGS",
        help=f"a decision to a row, in {values.FORMATS}; one for each logger, the current one last",
    )
    _add_table(parser.add_argument_group("the table").add_argument)
    _add_objectives(parser.add_argument_group("objectives").add_argument)
    _add_search(parser.add_argument_group("learning and evaluation").add_argument)
    large.add_options(parser.add_argument_group("large logs").add_argument)
    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, required=True, metavar="FOLDER", help="where to write the results")
    add("--overwrite", action="store_true", help="replace earlier results in that folder")
    add(
        "--progress",
        action=BooleanOptionalAction,
        help="by default shown on a terminal, and for a scan",
    )
    add("--quiet", action="store_true", help="print neither progress nor the report")


def _add_table(add: Any) -> None:
    add("--context", required=True, help="what was known before each decision", **values.COLUMNS)
    add("--action", required=True, metavar="COLUMN", help="the action that was taken")
    add(
        "--propensity",
        type=values.propensity,
        required=True,
        metavar="P",
        help="the probability with which it was taken: a column; a number, such as 0.5 or 1/3; "
        "ACTION=P,… with numbers or columns, where one action may be left out; or 'estimate'",
    )
    add("--group", metavar="COLUMN", help="marks rows that depend on each other, as a user's do")
    add("--time", metavar="COLUMN", help="dates or numbers; the latest rows are then held out")
    add("--logger", metavar="COLUMN", help="says which of several policies made each decision")
    add("--categorical", help="context columns whose numbers are labels", **values.COLUMNS)
    add("--available", **values.AVAILABLE)
    add("--action-names", type=values.names, metavar="ACTIONS", help="all, if some were not logged")
    add(
        "--action-features",
        type=values.features,
        metavar="ACTION=NUMBERS,…",
        help="numbers that describe each action, with spaces between them",
    )
    add("--innocent", help="columns not to test against the propensities", **values.COLUMNS)
    values.add_file_options(add)


def _add_objectives(add: Any) -> None:
    add("--maximize", "--maximise", help="outcomes to increase", **values.COLUMNS)
    add("--minimize", "--minimise", help="outcomes to decrease", **values.COLUMNS)
    add(
        "--cost",
        type=values.cost,
        action="append",
        default=[],
        metavar="NAME:ACTION=COST,…",
        help="a cost to decrease that is known for each action, as a number or a column; "
        "may be repeated",
    )
    add(
        "--bounds",
        type=values.bounds,
        action="append",
        default=[],
        metavar="NAME:LOWEST,HIGHEST",
        help="the range that an outcome can take, without which its intervals are approximate; "
        "not needed for outcomes of 0 and 1; may be repeated",
    )
    limits = {"type": values.limits, "action": "extend", "default": [], "metavar": "NAME=LIMIT,…"}
    add("--at-most", help="ceilings on the means of objectives, such as a budget", **limits)
    add("--at-least", help="floors under them", **limits)


def _add_search(add: Any) -> None:
    share: dict[str, Any] = {"type": values.number, "metavar": "SHARE"}
    add("-K", type=int, default=5, help="the most policies to learn (default: 5)")
    add(
        "--criterion",
        choices=["ser", "esr"],
        default="ser",
        help="ser if the averages over many decisions count (the default); esr if someone lives "
        "with each single outcome, as a patient does",
    )
    add(
        "--utilities",
        type=values.imported,
        metavar="MODULE:NAME",
        help="for esr, your own list or dict of functions, in a module that Python can import",
    )
    add("--holdout", default=0.3, help="of the rows, kept for the report (default: 0.3)", **share)
    add("--test", type=Path, metavar="FILE", help="separate logs to report on instead")
    add("--confidence", default=0.95, help="of all intervals together (default: 0.95)", **share)
    add(
        "--joint",
        action=BooleanOptionalAction,
        default=True,
        help="with --no-joint, each interval has that confidence by itself",
    )
    add(
        "--baseline",
        default="logging",
        metavar="NAME",
        help="what to compare with: logging (the default), an action, a policy or its .npz file",
    )
    add("--seed", type=int, help="fixes the split and the search")
    for option in "--algorithm", "--estimator", "--policy", "--model":
        add(option, metavar="NAME", help="one that 'pymoo-offpolicy list' shows")
    add(
        "--termination", type=values.termination, metavar="n_gen=N", help="or n_eval=N, as in pymoo"
    )


def run(arguments: Namespace) -> None:
    results.check(out := arguments.out, overwrite=arguments.overwrite)
    large.make_room()
    limits = {name: values.once(getattr(arguments, name)) for name in ("at_most", "at_least")}
    options: dict[str, Any] = {name: getattr(arguments, name) for name in OPTIONS} | limits

    from pymoo_offpolicy.learning import learn

    baseline, scan = _baseline(arguments.baseline), large.scans(arguments)
    progress = scan or sys.stdout.isatty() if arguments.progress is None else arguments.progress
    if progress := progress and not arguments.quiet:
        print("Scanning" if scan else "Reading", *arguments.logs, flush=True)
    with large.cluster(arguments.scheduler):
        read = partial(_read, arguments, scan=scan, progress=progress)
        logs, test = read(arguments.logs), arguments.test and read(arguments.test)
        report = learn(
            logs, arguments.K, test=test, baseline=baseline, progress=progress, **options
        )
    with results.replacing(out) as folder:
        results.write(report, folder)
        choice = _select(report, limits, folder) if any(limits.values()) else ""
    if not arguments.quiet:
        tables = "report.csv, utilities.csv" if arguments.criterion == "esr" else "report.csv"
        print(f"{report}\n\n{choice}Written to {out}: report.html, {tables} and policies/")


def _baseline(name: str) -> Any:
    from pymoo_offpolicy.loading import load_policy

    return load_policy(name) if name.endswith(".npz") else name


def _select(report: Report, limits: dict[str, Any], folder: Path) -> str:
    """Save the policy that is best on the first objective without a limit, and say which it is."""
    goal = min(report.objectives, key=lambda each: any(each.name in own for own in limits.values()))
    wishes: dict[str, Any] = limits | {"maximize" if goal.maximize else "minimize": goal.name}
    try:
        policy = report.select(**wishes)
    except ValueError as error:
        warnings.warn(f"{SELECTED} is not written, since {error}", stacklevel=1)
        return ""
    policy.save(folder / SELECTED)
    return (
        f"Of the policies whose bounds meet the limits, {policy.name} is the best on {goal.name}.\n"
        f"It is saved as {SELECTED}.\n\n{policy}\n\n"
    )


def _read(arguments: Namespace, path: Path | list[Path], *, scan: bool, progress: bool) -> Any:
    from pymoo_offpolicy.logs import Logs

    scanned = partial(Logs.scan, scratch=arguments.scratch, progress=progress)
    return (scanned if scan else Logs.read)(
        path,
        **values.file_options(arguments),
        context=arguments.context,
        action=arguments.action,
        propensity=arguments.propensity,
        maximize=arguments.maximize,
        minimize=arguments.minimize,
        costs=values.once(arguments.cost),
        bounds=values.once(arguments.bounds),
        group=arguments.group,
        time=arguments.time,
        logger=arguments.logger,
        categorical=arguments.categorical,
        available=arguments.available,
        action_names=arguments.action_names,
        action_features=arguments.action_features,
        innocent=arguments.innocent,
    )
