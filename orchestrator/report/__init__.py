"""One self-contained page about a sweep."""

from orchestrator.report.page import write_report

__all__ = ["write_report"]
