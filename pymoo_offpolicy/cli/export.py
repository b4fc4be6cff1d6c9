"""`export`: a saved policy in a form that runs without Python."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pymoo_offpolicy._util.files import replacing
from pymoo_offpolicy.cli import values

SUMMARY = "write a saved policy as ONNX or SQL"
USAGE = "%(prog)s POLICY [options]"
DESCRIPTION = """\
Write a policy that 'learn' saved as an ONNX model, or a tree as a SQL query.

This needs the extra 'export'."""
EXAMPLE = """\
examples:
  pymoo-offpolicy export results/policies/policy-2.npz --out policy.onnx
  pymoo-offpolicy export tree.npz --table customers --dialect postgres"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", type=Path, metavar="POLICY", help="a policy's .npz file")
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help="ONNX if the name ends in .onnx, and otherwise SQL (default: SQL on standard output)",
    )
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add = parser.add_argument_group("ONNX").add_argument
    add("--available", action="store_true", help="give the model an input of available actions")
    add = parser.add_argument_group("SQL").add_argument
    add("--table", metavar="NAME", help="the table of contexts, with any schema before a dot")
    add("--dialect", metavar="NAME", help="sqlite, duckdb, postgres, bigquery, snowflake, spark, …")
    add("--column", metavar="NAME", help="the name of the action's column (default: action)")
    add("--available-columns", **values.AVAILABLE)


def run(arguments: Namespace) -> None:
    from pymoo_offpolicy.loading import load_policy

    out, table, dialect = arguments.out, arguments.table, arguments.dialect
    values.check_new(out, arguments.overwrite)
    if out is not None and out.suffix.lower() == ".onnx":
        if table or dialect or arguments.column or arguments.available_columns:
            raise ValueError(
                "--table, --dialect, --available-columns and --column are for SQL, "
                f"and {out} is ONNX"
            )
        with replacing(out, overwrite=arguments.overwrite) as draft:
            load_policy(arguments.policy).to_onnx(draft, available=arguments.available)
        return
    if not (table and dialect):
        raise ValueError("give --out a name that ends in .onnx, or --table and --dialect for SQL")
    if arguments.available:
        raise ValueError("--available is for ONNX: for SQL, give --available-columns")
    query = load_policy(arguments.policy).to_sql(
        table, dialect, output=arguments.column or "action", available=arguments.available_columns
    )
    if out is None:
        print(query)
    else:
        with replacing(out, overwrite=arguments.overwrite) as draft:
            draft.write_text(f"{query}\n", encoding="utf-8")
