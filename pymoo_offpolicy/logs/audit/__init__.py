"""Tests of a log's propensities against its actions, contexts, ids and times."""

from pymoo_offpolicy.logs.audit.decisions import Decisions
from pymoo_offpolicy.logs.audit.findings import contradiction
from pymoo_offpolicy.logs.audit.ids import repeated_ids
from pymoo_offpolicy.logs.audit.weights import repeats_decisions

__all__ = ["Decisions", "contradiction", "repeated_ids", "repeats_decisions"]
