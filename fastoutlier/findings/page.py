"""The page of a report."""

from fastoutlier.findings.listing import LONGEST_NAME, LONGEST_REASON, listing
from fastoutlier.findings.pictures import cause_picture, score_text, scores_picture
from fastoutlier.findings.report import Report
from fastoutlier.findings.words import clipped
from fastoutlier.pages.render import render

_MOST_BYTES = 3_000_000
_MOST_CAUSES, _MOST_FATES = 50, 200
# Long texts can leave room for fewer rows. The last number fits whatever the texts.
_MOST_ROWS = 1000, 400, 150


def page_of(report: Report) -> str:
    flagged, causes = report._flagged, report._causes[:_MOST_CAUSES]
    fates = [*flagged.encoding.describe().items()] if flagged.encoding else []
    if len(fates) > _MOST_FATES:  # the columns that were left out matter most
        fates.sort(key=lambda pair: not pair[1].startswith("left out"))
    context = {
        "title": clipped(report._title, LONGEST_REASON),
        "verdict": report.verdict,
        "causes": [
            {
                "reason": clipped(cause.reason, LONGEST_REASON),
                "rows": len(cause.rows),
                "n_clear": int(flagged.is_clear[cause.rows].sum()),
                "score": score_text(flagged.scores[cause.rows].max()),
                "picture": cause_picture(flagged, cause),
            }
            for cause in causes
        ],
        "more_causes": len(report._causes) - len(causes),
        "their_rows": sum(len(cause.rows) for cause in report._causes[_MOST_CAUSES:]),
        "n_flagged": len(flagged.scores),
        "n_rows": len(flagged.all_scores),
        "detector": report._detector_name,
        "thresholds": [score_text(threshold) for threshold in report._thresholds],
        "scores": scores_picture(flagged.all_scores, report._thresholds),
        "fates": [
            (clipped(name, LONGEST_NAME), clipped(fate, LONGEST_REASON))
            for name, fate in fates[:_MOST_FATES]
        ],
        "more_fates": len(fates[_MOST_FATES:]),
    }
    for most_rows in _MOST_ROWS:
        table = listing(flagged, report._index, causes, most_rows)
        page = render("report.html", table=table, **context)
        if len(page.encode(errors="replace")) < _MOST_BYTES:
            break
    return page
