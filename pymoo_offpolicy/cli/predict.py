"""`predict`: a saved policy's decisions for the rows of a file."""

from __future__ import annotations

import sys
from argparse import Namespace, RawDescriptionHelpFormatter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pymoo_offpolicy.cli import values

if TYPE_CHECKING:
    import pandas as pd

DESCRIPTION = """\
Draw an action for each row of a table, from a policy that 'learn' saved.

Writes a row for each of the table's, in its order, with the columns action and
propensity: what to do, and what to record for the next log."""
EXAMPLE = """\
example:
  pymoo-offpolicy predict results/policies/policy-2.npz customers.csv \\
      --keep customer_id --keys customer_id --explore 0.05 \\
      --policy-id --out decisions.csv"""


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
    add("table", type=Path, metavar="TABLE", help=f"the context columns, in {values.FORMATS}")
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
    values.add_file_options(add)
    add("--seed", type=int, help="fixes the draws")
    add(
        "--keys",
        metavar="COLUMN",
        help="a column such as an id: a row's draw then depends on its key and the seed alone",
    )
    add("--policy-id", action="store_true", help="also write the policy's id, as policy_id")
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help="CSV, or Parquet if the name ends in .parquet (default: CSV on standard output)",
    )
    add("--overwrite", action="store_true", help="replace that file if it exists")


def run(arguments: Namespace) -> None:
    out = arguments.out
    values.check_new(out, arguments.overwrite)
    if out is not None and out.suffix.lower() in (".xlsx", ".xls", ".json", ".jsonl", ".tsv"):
        raise ValueError(f"--out: the decisions are written as CSV or Parquet, not {out.suffix}")

    from pymoo_offpolicy.tables.output import csv_text, write_table

    decisions = _decisions(arguments)
    if out is None:
        sys.stdout.write(csv_text(decisions))
    else:
        write_table(decisions, out)


def _decisions(arguments: Namespace) -> pd.DataFrame:
    import pandas as pd

    from pymoo_offpolicy.loading import load_policy
    from pymoo_offpolicy.tables.files import read_table
    from pymoo_offpolicy.tables.frames import column
    from pymoo_offpolicy.tables.masks import from_columns

    own = {"action", "propensity", *["policy_id"] * arguments.policy_id}
    if clashes := own.intersection(arguments.keep):
        raise ValueError(f"--keep: the output has its own column {min(clashes)!r}")
    policy = load_policy(arguments.policy)
    read = partial(read_table, arguments.table, **values.file_options(arguments), empty_rows=True)
    table = read(labels=policy.encoding.text_columns)
    written = read(verbatim=True) if arguments.keep or arguments.keys else table
    kept = {name: column(written, name, "--keep").array for name in arguments.keep}
    available = from_columns(table, arguments.available, policy.action_names)
    keys = column(written, arguments.keys, "--keys").to_numpy(object) if arguments.keys else None
    actions, propensities = policy.sample(
        table, arguments.seed, available, explore=arguments.explore, keys=keys
    )
    decisions = pd.DataFrame({**kept, "action": actions, "propensity": propensities})
    return decisions.assign(policy_id=policy.id) if arguments.policy_id else decisions
