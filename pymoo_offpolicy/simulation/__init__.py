"""Logs with a known truth, simulated from pymoo's benchmark problems or from tables."""

from pymoo_offpolicy.simulation.simulate import simulate_logs
from pymoo_offpolicy.simulation.table import OutcomeTable

__all__ = ["OutcomeTable", "simulate_logs"]
