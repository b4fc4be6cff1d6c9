"""Logged decisions: reading them, checking them and encoding their contexts."""

from pymoo_offpolicy.logs.logs import Logs
from pymoo_offpolicy.logs.schema import Truth
from pymoo_offpolicy.tables.encoding import Encoding
from pymoo_offpolicy.tables.files import read_table
from pymoo_offpolicy.tables.provenance import Provenance

__all__ = ["Encoding", "Logs", "Provenance", "Truth", "read_table"]
