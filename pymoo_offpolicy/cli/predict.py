"""`predict`: a saved policy's decisions for the rows of a file."""

from __future__ import annotations

import sys
from argparse import Namespace, RawDescriptionHelpFormatter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pymoo_offpolicy.cli import values

if TYPE_CHECKING:
    import pandas as pd

DESCRIPTION = """\
Draw an action for each row of a table, from a policy that 'learn' saved.

Writes CSV, in the table's order, with the columns action and propensity: what
to do, and what to record for the next log."""
EXAMPLE = """\
example:
  pymoo-offpolicy predict results/policies/policy-2.npz customers.csv \\
      --keep customer_id --explore 0.05 --out decisions.csv"""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "predict",
        help="apply a saved policy to new rows",
        usage="%(prog)s POLICY TABLE [options]",
        description=DESCRIPTION,
        epilog=EXAMPLE,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("policy", type=Path, metavar="POLICY", help="a policy's .npz file")
    add("table", type=Path, metavar="TABLE", help="CSV, TSV or Parquet, with the context columns")
    add("--keep", help="columns to copy to the output, such as an id", **values.COLUMNS)
    add(
        "--explore",
        type=values.number,
        default=0.0,
        metavar="SHARE",
        help="the share of decisions to make uniformly at random, so that the next log can judge "
        "other policies (default: 0)",
    )
    add("--available", **values.AVAILABLE)
    add("--decimal", **values.DECIMAL)
    add("--seed", type=int, help="fixes the draws")
    add("--out", type=Path, metavar="FILE", help="where to write (default: standard output)")
    add("--overwrite", action="store_true", help="replace that file if it exists")


def run(arguments: Namespace) -> None:
    out = arguments.out
    if out is not None and out.exists() and not arguments.overwrite:
        raise ValueError(f"{out} exists; choose another --out, or pass --overwrite")

    from pymoo_offpolicy.reports.labels import csv_text

    text = csv_text(_decisions(arguments))
    if out is None:
        sys.stdout.write(text)
    else:
        out.write_text(text, encoding="utf-8")


def _decisions(arguments: Namespace) -> pd.DataFrame:
    import pandas as pd

    from pymoo_offpolicy.loading import load_policy
    from pymoo_offpolicy.logs import checks, frames, read_table
    from pymoo_offpolicy.tables.cells import column

    if clashes := {"action", "propensity"}.intersection(arguments.keep):
        raise ValueError(f"--keep: the output has its own column {min(clashes)!r}")
    policy = load_policy(arguments.policy)
    table = read_table(arguments.table, decimal=arguments.decimal)
    written = read_table(arguments.table, verbatim=True) if arguments.keep else table
    kept = {name: column(written, name, "--keep") for name in arguments.keep}
    available = None
    if arguments.available is not None:
        available = checks.available(
            frames.available(table, arguments.available, policy.action_names)
        )
    actions, propensities = policy.sample(
        table, arguments.seed, available, explore=arguments.explore
    )
    return pd.DataFrame({**kept, "action": actions, "propensity": propensities})
