"""Reading a spec's data as a search would, and reporting what was read."""

from nasflow.data.settings import NO_DATA, Data
from nasflow.data.sources.opening import decoded, opened_source
from nasflow.errors import InputError
from nasflow.records.outputs import DataReport, LeftOut
from nasflow.tasks import split_data
from nasflow.tasks.images.task import ImageTask


def data_report(settings: Data, warns_of_imbalance: bool = True) -> DataReport:
    if settings.source == NO_DATA:
        raise InputError("the spec has no `data`, since its command reads its own")
    with opened_source(settings) as source:
        data = decoded(source, settings)
        task, _ = split_data(data, settings)
    return {
        **task.summary(),
        "description": task.description,
        "class_counts": task.target.counts if isinstance(task, ImageTask) else [],
        "left_out": [LeftOut(file=file, reason=reason) for file, reason in data.left_out.items()],
        "warnings": [*task.warnings, *task.imbalance_warnings() * warns_of_imbalance],
    }
