from .esr.report import ESRReport
from .evaluation import evaluate
from .report import Report

__all__ = ["ESRReport", "Report", "evaluate"]
