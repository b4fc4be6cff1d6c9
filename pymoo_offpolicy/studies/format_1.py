"""Migration of study folders of format 1.

Their runs scored only `res.X`, used the algorithms' default options, and stored no arrays.
"""

from typing import Any

from pymoo_offpolicy.studies.components import parse
from pymoo_offpolicy.studies.design import LOGGING, Study
from pymoo_offpolicy.studies.measures import HYPERVOLUMES
from pymoo_offpolicy.studies.methods import METHODS, Method

OPTIONS = {"all_policies": False}


def migrated_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row of `runs.jsonl` in today's format."""
    row = {**row, "sigma": None, "n_actions": None}
    if "logging_share" in row:
        logging = {"share": row.pop("logging_share")}
        if row["share"] > 0:
            # These measures differ only in their divisors, which are the same for all on a log.
            ratio = logging["share"] / row["share"]
            logging = {name: ratio * row[name] for name in HYPERVOLUMES if name in row} | logging
        row["references"] = {LOGGING: logging}
    return row


def as_begun(study: Study) -> Study:
    """Return the study as format 1 ran it, so that resuming it does not mix two protocols."""
    grids = [grid.replace(methods=map(_untuned, grid.axes["methods"])) for grid in study.grids]
    return Study(*grids, **study.options | OPTIONS)


def _untuned(method: Method) -> Method:
    if method != METHODS.get(method.label):
        return method
    return method._replace(algorithm=parse(method.algorithm)[0])
