"""Studies that compare methods on simulated logs. `pymoo-offpolicy bench` is their command."""

from pymoo_offpolicy.studies.design import Grid, Study
from pymoo_offpolicy.studies.methods import METHODS, Method
from pymoo_offpolicy.studies.presets import PRESETS
from pymoo_offpolicy.studies.results import Results
from pymoo_offpolicy.studies.runner import load_results, run_study

__all__ = ["METHODS", "PRESETS", "Grid", "Method", "Results", "Study", "load_results", "run_study"]
