"""The page of a report."""

from fastoutlier.findings.report import Report


def page_of(report: Report) -> str:
    raise NotImplementedError
