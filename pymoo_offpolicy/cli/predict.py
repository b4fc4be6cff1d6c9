"""`predict`: a saved policy's decisions for the rows of a file."""

from __future__ import annotations

import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from pymoo_offpolicy._util.files import replacing
from pymoo_offpolicy.cli import values

if TYPE_CHECKING:
    import pandas as pd

    from pymoo_offpolicy.serving.policy import Policy

SUMMARY = "apply a saved policy to new rows"
USAGE = "%(prog)s POLICY TABLE [options]"
DESCRIPTION = """\
Draw an action for each row of a table, from a policy that 'learn' saved.

Writes a row for each of the table's, in its order, with the columns action and
propensity: what to do, and what to record for the next log. A file of any size
is read in pieces, and nothing is written unless all rows are decided.

A policy that ranks candidates takes a row for each, with the rows of a request
together. It writes the request, the item, slot and propensity, which are 0 for
what is not shown."""
EXAMPLE = """\
example:
  pymoo-offpolicy predict results/policies/policy-2.npz customers.csv \\
      --keep customer_id --keys customer_id --explore 0.05 \\
      --policy-id --out decisions.csv"""
# If standard error is no terminal, a line of progress is printed every this many rows.
ROWS_PER_LINE = 500_000


def add_arguments(parser: ArgumentParser) -> None:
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
    add("--quiet", action="store_true", help="show no progress")


def run(arguments: Namespace) -> None:
    out = arguments.out
    values.check_new(out, arguments.overwrite)
    if out is not None and out.suffix.lower() in (".xlsx", ".xls", ".json", ".jsonl", ".tsv"):
        raise ValueError(f"--out: the decisions are written as CSV or Parquet, not {out.suffix}")

    from pymoo_offpolicy.loading import load_policy
    from pymoo_offpolicy.tables.output import write_table

    decisions = _decisions(load_policy(arguments.policy), arguments)
    if out is not None:
        with replacing(out, overwrite=arguments.overwrite) as draft:
            write_table(decisions, draft)
        return
    # What is printed cannot be taken back, should a later row be refused.
    with TemporaryDirectory() as folder:
        write_table(decisions, draft := Path(folder, "decisions.csv"))
        with draft.open(encoding="utf-8", newline="") as text:
            shutil.copyfileobj(text, sys.stdout)


def _decisions(policy: Policy, arguments: Namespace) -> Iterator[pd.DataFrame]:
    import pandas as pd

    from pymoo_offpolicy.serving.batch import Batch
    from pymoo_offpolicy.serving.draws import keys_of_file
    from pymoo_offpolicy.serving.ranking import RankingBatch, RankingPolicy
    from pymoo_offpolicy.tables.cells import rows_at
    from pymoo_offpolicy.tables.frames import column

    keep, labels, decided = arguments.keep, policy.encoding.text_columns, "action"
    if ranks := isinstance(policy, RankingPolicy):
        if arguments.available:
            raise ValueError("--available is for fixed actions: leave out a candidate's row")
        request, decided = policy.encoding.request, "slot"
        keep, labels = [request, policy.encoding.item.name, *keep], [request, *labels]
    if clashes := {decided, "propensity", *["policy_id"] * arguments.policy_id}.intersection(keep):
        raise ValueError(f"--keep: the output has its own column {min(clashes)!r}")
    tables = _pieces(arguments, labels=labels)
    copies = _pieces(arguments, verbatim=True) if keep or arguments.keys else repeat(None)
    tables = tables if arguments.quiet else _with_progress(tables)
    pairs = zip(tables, copies, strict=False)
    given = arguments.seed, arguments.explore, policy.availability.renamed(arguments.available)
    with (RankingBatch if ranks else Batch)(policy, *given) as batch, closing(tables):
        for table, written in _whole_requests(pairs, request) if ranks else pairs:
            result = {name: _copied(column(written, name, "--keep")) for name in keep}
            keys = arguments.keys and keys_of_file(column(written, arguments.keys, "--keys"))
            with rows_at(range(batch.rows, batch.rows + len(table))):
                drawn, propensities = batch.sample(table, None, keys)
            result[decided] = drawn if ranks else policy.labels[drawn]
            result["propensity"] = propensities
            yield pd.DataFrame(result | ({"policy_id": policy.id} if arguments.policy_id else {}))


def _whole_requests(pairs: Iterator[tuple], request: Any) -> Iterator[tuple]:
    """Cut pairs of pieces again, so that each has whole requests, and enough to seed the draws."""
    import numpy as np
    import pandas as pd

    from pymoo_offpolicy.serving.draws import HASHED_ROWS, REQUEST_ROWS
    from pymoo_offpolicy.tables.cells import spellings
    from pymoo_offpolicy.tables.frames import column

    held, finished = next(pairs), set[Any]()
    for pair in pairs:
        codes, names = spellings(column(held[1], request, "request"))
        cut = np.flatnonzero(codes != codes[-1]).max(initial=-1) + 1
        if cut >= HASHED_ROWS and len(whole := np.unique(codes[:cut])) > REQUEST_ROWS:
            yield tuple(piece.iloc[:cut] for piece in held)
            held = tuple(piece.iloc[cut:] for piece in held)
            finished.update(names[code] for code in whole)
        held = tuple(map(pd.concat, zip(held, pair, strict=True)))
        _, names = spellings(column(held[1], request, "request"))
        if apart := [name for name in names if name in finished]:
            raise ValueError(
                f"the rows of the request {apart[0]!r} lie apart, and the table is read in "
                f"pieces: sort it by {request!r}"
            )
    yield held


def _copied(cells: pd.Series) -> Any:
    """Copy a column. Booleans become objects, as a later piece of JSON Lines may hold others."""
    return cells.to_numpy(object) if cells.dtype == bool else cells.array


def _with_progress(tables: Iterator[pd.DataFrame]) -> Generator[pd.DataFrame, None, None]:
    rows, line, terminal = 0, "", sys.stderr.isatty()
    try:
        for table in tables:
            yield table
            line = f"decided: {(rows := rows + len(table)):,} rows"
            if terminal or rows % ROWS_PER_LINE < len(table):
                print(line, end="\r" if terminal else "\n", file=sys.stderr, flush=True)
    finally:
        if terminal:
            print(" " * len(line), end="\r", file=sys.stderr)


def _pieces(arguments: Namespace, **options: Any) -> Generator[pd.DataFrame, None, None]:
    """Yield the table in pieces, each with enough rows to seed the draws."""
    import pandas as pd

    from pymoo_offpolicy.serving.draws import HASHED_ROWS
    from pymoo_offpolicy.tables.files import read_pieces

    held, rows = [], 0
    options |= values.file_options(arguments)
    for piece in read_pieces(arguments.table, **options, empty_rows=True):
        held.append(piece)
        if (rows := rows + len(piece)) >= HASHED_ROWS:
            yield pd.concat(held)
            held, rows = [], 0
    if held:
        yield pd.concat(held)
