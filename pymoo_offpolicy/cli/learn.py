"""`learn`: from a file of logs to a report and a file for each policy.

A flag that is added through `read` is passed to `Logs.read` or `Logs.scan` as the keyword of the
same name, and one that is added through `learn` is passed to `learn`. So a new option is one call.
"""

import sys
import warnings
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from pymoo_offpolicy._util.files import local_path
from pymoo_offpolicy.cli import large, results, values
from pymoo_offpolicy.cli.results import SELECTED
from pymoo_offpolicy.cli.values import AddFlag, Keywords, Merge

SUMMARY = "learn policies from a log, and report on them"
USAGE = """\
%(prog)s LOGS... --context COLUMNS --action COLUMN --propensity P
         (--maximize COLUMNS | --minimize COLUMNS)... --out FOLDER [options]"""
DESCRIPTION = """\
Learn a few policies that trade off the objectives in a log of past decisions,
and compare them with the logging policy on held-out rows.

Writes report.html, report.csv and policies/NAME.npz; with --criterion esr also
utilities.csv, and with --subgroups also subgroups.csv. The recommended policy,
if there is one, is also written as selected.npz."""
EXAMPLE = """\
example:
  pymoo-offpolicy learn logs.csv --context recency,history --action segment \\
      --propensity 1/3 --maximize visit \\
      --cost "emails:No E-Mail=0,Mens E-Mail=1,Womens E-Mail=1" \\
      --at-most emails=0.3 --out results/

Lists take commas. Put double quotes around an item that has a comma of its own."""


def add_arguments(parser: ArgumentParser) -> None:
    reading, learning = Keywords(), Keywords()
    parser.set_defaults(reading=reading, learning=learning)
    parser.add_argument(
        "logs",
        type=Path,
        nargs="+",
        metavar="LOGS",
        help=f"one row per decision, in {values.FORMATS}; a file per logger, the current one last",
    )
    _add_table(reading.within(parser.add_argument_group("the table").add_argument))
    add = parser.add_argument_group("objectives").add_argument
    _add_objectives(reading.within(add), learning.within(add))
    _add_search(learning.within(parser.add_argument_group("learning and evaluation").add_argument))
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


def _add_table(read: AddFlag) -> None:
    about = "what was known before each decision; optional with --request"
    read("--context", help=about, **values.COLUMNS | {"default": None})
    read("--action", required=True, metavar="COLUMN", help="the action that was taken")
    read(
        "--propensity",
        type=values.propensity,
        required=True,
        metavar="P",
        help="the probability with which it was taken: a column; a number, such as 0.5 or 1/3; "
        "ACTION=P,… with numbers or columns, where one action may be left out; or 'estimate'",
    )
    read("--group", metavar="COLUMN", help="an id, such as a user's, shared by dependent rows")
    read("--time", metavar="COLUMN", help="dates or numbers; the latest rows are then held out")
    read("--logger", metavar="COLUMN", help="says which of several policies made each decision")
    read("--weight", metavar="COLUMN", help="sampling weights: for how many decisions a row stands")
    read("--subgroups", help="columns to report by", **values.COLUMNS)
    read("--categorical", help="context columns whose numbers are labels", **values.COLUMNS)
    read("--available", **values.AVAILABLE)
    read("--action-names", type=values.names, metavar="ACTIONS", help="all, logged or not")
    read(
        "--action-features",
        type=values.features,
        metavar="ACTION=NUMBERS,…",
        help="numbers that describe each action, with spaces between them",
    )
    read("--innocent", help="columns not to test against the propensities", **values.COLUMNS)
    read("--request", metavar="COLUMN", help="an id, if the table has a row for each candidate")
    read("--slot", metavar="COLUMN", help="with --request: 1, 2, … if shown, else empty or 0")
    read("--features", help="with --request: what describes a candidate", **values.COLUMNS)
    values.add_file_options(read)


def _add_objectives(read: AddFlag, learn: AddFlag) -> None:
    read("--maximize", "--maximise", help="outcomes to increase", **values.COLUMNS)
    read("--minimize", "--minimise", help="outcomes to decrease", **values.COLUMNS)
    repeated = {"action": Merge, "default": {}}
    read(
        "--cost",
        dest="costs",
        type=values.cost,
        metavar="NAME:ACTION=COST,…",
        help="a cost to decrease that is known for each action, as a number or a column; "
        "with --request, NAME:COLUMN; may be repeated",
        **repeated,
    )
    read(
        "--bounds",
        type=values.bounds,
        metavar="NAME:LOWEST,HIGHEST",
        help="the range that an outcome can take, without which its intervals are approximate; "
        "not needed for outcomes of 0 and 1; may be repeated",
        **repeated,
    )
    limits = {"type": values.limits, "metavar": "NAME=LIMIT,…", **repeated}
    learn("--at-most", help="upper limits on the means of objectives, such as a budget", **limits)
    learn("--at-least", help="lower limits on the means of objectives", **limits)
    learn(
        "--every-subgroup",
        action="store_true",
        help="recommend only a policy that meets the limits in each of the --subgroups, or without "
        "limits, that is shown to lose on no outcome in any",
    )


def _add_search(learn: AddFlag) -> None:
    share: dict[str, Any] = {"type": values.number, "metavar": "SHARE"}
    learn("-K", type=int, default=5, help="the most policies to learn (default: 5)")
    learn(
        "--criterion",
        choices=["ser", "esr"],
        default="ser",
        help="ser (scalarised expected returns, the default) if averages over many decisions "
        "count; esr (expected scalarised returns) if each single outcome does, as for a patient",
    )
    learn(
        "--utilities",
        type=values.imported,
        metavar="MODULE:NAME",
        help="for esr, your own list or dict of functions, in a module that Python can import",
    )
    learn("--actions", type=values.names, help="those that a policy may take (default: all)")
    learn("--holdout", default=0.3, help="of the rows, kept for the report (default: 0.3)", **share)
    learn("--test", type=Path, metavar="FILE", help="separate logs to report on instead")
    learn("--confidence", default=0.95, help="of all intervals together (default: 0.95)", **share)
    learn(
        "--joint",
        action=BooleanOptionalAction,
        default=True,
        help="with --no-joint, each interval has that confidence by itself",
    )
    learn(
        "--baseline",
        default="logging",
        metavar="NAME",
        help="what to compare with: logging (the default), an action, a policy or its .npz file",
    )
    learn("--seed", type=int, help="fixes the split and the search")
    for option in "--algorithm", "--estimator", "--policy", "--model":
        learn(option, metavar="NAME", help="one that 'pymoo-offpolicy list' shows")
    learn("--termination", type=values.termination, metavar="n_gen=N", help="or n_eval=N")


def run(arguments: Namespace) -> None:
    """Read the logs with the `reading` flags, learn with the others, and write the results."""
    if arguments.context is None and arguments.request is None:
        raise ValueError("--context is required, unless there is a --request")
    results.check(out := arguments.out, overwrite=arguments.overwrite)
    large.limit_address_reservation()

    from pymoo_offpolicy.learning import learn
    from pymoo_offpolicy.loading import load_policy
    from pymoo_offpolicy.logs import Logs
    from pymoo_offpolicy.reports.subgroups import harm

    options, scan = arguments.learning.of(arguments), large.scans(arguments)
    if arguments.baseline.endswith(".npz"):
        options["baseline"] = load_policy(local_path(arguments.baseline))
    progress = scan or sys.stdout.isatty() if arguments.progress is None else arguments.progress
    if progress := progress and not arguments.quiet:
        print("Scanning" if scan else "Reading", *arguments.logs, flush=True)
    scanner = partial(Logs.scan, scratch=arguments.scratch, progress=progress)
    reader: Any = scanner if scan else Logs.read
    with large.cluster(arguments.scheduler):
        read = partial(reader, **arguments.reading.of(arguments))
        logs, options["test"] = read(arguments.logs), arguments.test and read(arguments.test)
        report = learn(logs, sample=arguments.sample, progress=progress, **options)
    with results.replacing(out, overwrite=arguments.overwrite) as folder:
        results.write(report, folder)
        written = sorted(path.name + "/" * path.is_dir() for path in folder.iterdir())
    if report.nearest_miss:
        warnings.warn(f"{SELECTED} is not written, since {report.nearest_miss}", stacklevel=1)
    if harmed := harm(report, report.recommended_name):
        warnings.warn(f"{SELECTED} leaves a subgroup worse off. {harmed}", stacklevel=1)
    if not arguments.quiet:
        print(f"{report}\n\nWritten to {out}: {', '.join(written)}")
        if (policy := report.recommended) is not None:
            print(f"The recommended policy, {policy.name}, is saved as {SELECTED}.\n\n{policy}")
