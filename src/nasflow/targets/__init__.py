"""Targets, which say what is predicted for an image: one class, several labels or numbers."""

from nasflow.common.registry import Registry

TARGETS = Registry(
    "nasflow.targets",
    **{
        "class": "nasflow.targets.one_class:OneClass",
        "labels": "nasflow.targets.several_labels:SeveralLabels",
        "number": "nasflow.targets.numbers:Numbers",
    },
)
