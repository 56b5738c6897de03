"""From a table's columns, as users hold them, to the network's inputs."""

from mlp.estimators.columns.table import Columns, Relevance

__all__ = ["Columns", "Relevance"]
