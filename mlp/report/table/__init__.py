"""The report on a model fitted to a user's table."""

from mlp.report.table.sections import document, summary
from mlp.report.table.validation import cross_validate

__all__ = ["cross_validate", "document", "summary"]
