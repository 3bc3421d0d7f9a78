"""The text that `nasflow data` prints."""

from collections import defaultdict

from nasflow.data.labels import some
from nasflow.errors import printable
from nasflow.records.outputs import DataReport
from nasflow.report.views import table

MAX_CLASSES = 50


def data_view(report: DataReport) -> str:
    counts = f"{report['train']:,} train, {report['validation']:,} validation, {report['test']:,} test"
    lines = [f"{report['description']}: {counts}"]
    if rows := [[name, f"{count:,}"] for name, count in zip(report["classes"], report["class_counts"], strict=False)]:
        more = [[f"and {len(rows) - MAX_CLASSES:,} more", ""]] * (len(rows) > MAX_CLASSES)
        lines += ["", table(["class", "training images"], rows[:MAX_CLASSES] + more)]
    by_reason = defaultdict(list)
    for each in report["left_out"]:
        by_reason[each["reason"]].append(each["file"])
    lines += [""] * bool(by_reason or report["warnings"])
    lines += [f"{len(files):,} left out ({reason}): {some(files)}" for reason, files in by_reason.items()]
    # A warning of files that were left out would repeat the lines above.
    lines += [
        f"warning: {each}" for each in report["warnings"] if not any(f"({reason}): " in each for reason in by_reason)
    ]
    return printable("\n".join(lines))
