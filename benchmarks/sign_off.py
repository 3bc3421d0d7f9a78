"""Unknown photos, heatmaps and the audit of labels, on real photos.

python -m benchmarks.sign_off PHOTOS --store DIR [--cases unknown withheld heatmaps suspects label_next]

PHOTOS holds flowers/, trashnet/, grocery/ and coffee/. The models are short fine-tunings of stock networks. The
comparison of suspects needs cleanlab, which is not among nasflow's packages.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import nasflow
from benchmarks.stock import labelled_files
from nasflow.data.decoding import decode
from nasflow.data.shapes import Shape
from nasflow.model.classifier import Classifier, model_input
from nasflow.model.heatmaps import Heatmaps
from nasflow.searches.audit import label_next, probed
from nasflow.spaces.genetic import GeneticSpace
from nasflow.spaces.pretrained.embedding import Embedder
from nasflow.targets.one_class import OneClass

# Each network has its epochs. With no limit, a search on flowers ends with ConvNeXt.
NETWORKS = {"mobilenetv3_large_100.ra_in1k@128": 3, "convnext_tiny.fb_in22k@96": 1}
SMALL = next(iter(NETWORKS))
PATCH_SHARE, CHANGED_SHARE, SEEDS = 0.2, 0.05, 10
DATA_SETS = ("flowers", "grocery", "coffee")


def exported(store: Path, name: str, files: dict[str, list[tuple[Path, str]]], genotype: str = SMALL) -> Path:
    """Train on the listed photos of each split, and return the export's folder."""
    rows = [f"{path},{label},{split}" for split, own in files.items() for path, label in own]
    (table := store / f"{name}.csv").write_text("\n".join(["path,label,split", *rows]))
    spec = {"name": name, "data": {"source": table}, "final": {"epochs": NETWORKS[genotype]}}
    nasflow.train(spec, genotype=genotype, store=store).export(store / f"{name}-export")
    return store / f"{name}-export"


def splits_of(folder: Path) -> dict[str, list[tuple[Path, str]]]:
    return {split: labelled_files(folder, split) for split in ("train", "val", "test")}


def unknown_share(model: Path, inputs: Any) -> float:
    return float(np.mean([row["unknown"] for row in nasflow.predict(model, inputs)]))


def unknown(photos: Path, store: Path) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    frames = [rng.integers(0, 256, (side, side, 3), np.uint8) for side in (32, 64, 128, 256, 1024) for _ in range(10)]
    frames += [np.full((224, 224, 3), level, np.uint8) for level in (0, 255)]
    sets = {"flowers": photos / "flowers/test", "trashnet": photos / "trashnet/test", "frames": frames}
    for genotype, name in zip(NETWORKS, ("flowers", "flowers-convnext"), strict=True):
        classifier = Classifier(model := exported(store, name, splits_of(photos / "flowers"), genotype))
        assert classifier.unknown
        image = rng.random((1, *classifier.decoding.shape), np.float32)
        features, started = classifier.session(image)[1], time.process_time()
        for _ in range(1000):
            classifier.unknown(image, features)
        row = {"network": genotype, "check_ms": time.process_time() - started}
        yield row | {name: unknown_share(model, own) for name, own in sets.items()}


def withheld(photos: Path, store: Path) -> Iterator[dict[str, Any]]:
    files = splits_of(photos / "grocery")
    gone = {*np.random.default_rng(0).choice(sorted({label for _, label in files["train"]}), 10, replace=False)}
    model = exported(
        store, "grocery", {split: [each for each in own if each[1] not in gone] for split, own in files.items()}
    )
    classifier, is_new = Classifier(model), np.array([label in gone for _, label in files["test"]])
    assert classifier.unknown
    inputs = [model_input([decode(path, *classifier.decoding)]) for path, _ in files["test"]]
    features = np.concatenate([classifier.session(each)[1] for each in inputs])
    flagged = classifier.unknown(np.concatenate(inputs), features)
    auc = roc_auc_score(is_new, classifier.unknown.distances(features))
    yield {"withheld": flagged[is_new].mean(), "of": int(is_new.sum()), "known": flagged[~is_new].mean(), "auc": auc}


def heatmaps(photos: Path, store: Path) -> Iterator[dict[str, Any]]:
    """Plant one of three striped patches on each flower photo. The patch alone decides the class."""
    rng, side, corners, files = np.random.default_rng(0), 128, {}, dict[str, list[tuple[Path, str]]]()
    rows, columns = np.mgrid[: (patch := round(PATCH_SHARE * side)), :patch] // 4
    patterns = {"across": rows % 2, "down": columns % 2, "checked": (rows + columns) % 2}
    (store / "planted").mkdir(exist_ok=True)
    for split, count in {"train": 450, "val": 150, "test": 200}.items():
        own = labelled_files(photos / "flowers", split)
        for number in rng.permutation(len(own))[:count]:
            pixels, name = decode(own[number][0], Shape(3, side, side)).copy(), [*patterns][number % 3]
            top, left = corners[path := store / f"planted/{split}-{number}.png"] = rng.integers(side - patch, size=2)
            pixels[top : top + patch, left : left + patch] = 255 * patterns[name][..., None]
            Image.fromarray(pixels).save(path)
            files.setdefault(split, []).append((path, name))
    drawer, hits = Heatmaps(model := exported(store, "patches", files), store / "heatmaps"), []
    for row in nasflow.predict(model, [path for path, _ in files["test"]]):
        heat = drawer.heat(decode(path := Path(row["file"]), *drawer.decoding), row)
        offsets = np.unravel_index(heat.argmax(), heat.shape) - corners[path]
        hits.append(((offsets >= 0) & (offsets < patch)).all())
    accuracy = nasflow.evaluate(model, store / "patches.csv", split="test")["score"]
    yield {"peaks_in_patch": np.mean(hits), "of": len(hits), "accuracy": accuracy}


def embedded(folder: Path, split: str, store: Path) -> tuple[Any, Any, list[str]]:
    """Return the features that `audit` computes for a split, with its labels and the names of the classes."""
    files, names = labelled_files(folder, split), sorted({label for _, label in labelled_files(folder, "train")})
    if not (path := store / f"{folder.name}-{split}.npy").exists():
        embedder = Embedder(GeneticSpace(), Shape(3, *Image.open(files[0][0]).size[::-1]), None)
        np.save(path, embedder.features(decode(file, embedder.shape) for file, _ in files))
    return np.load(path), np.array([names.index(label) for _, label in files]), names


def suspects(photos: Path, store: Path) -> Iterator[dict[str, Any]]:
    """Yield the share of changed training labels that each method ranks in its first tenth, for three seeds."""
    from cleanlab.rank import get_label_quality_scores  # type: ignore[import-not-found,unused-ignore]

    for name in DATA_SETS:
        features, true, names = embedded(photos / name, "train", store)
        found: dict[str, list[float]] = {"nasflow": [], "cleanlab": []}
        for rng in map(np.random.default_rng, range(3)):
            changed, labels = rng.permutation(len(true))[: round(CHANGED_SHARE * len(true))], true.copy()
            labels[changed] = (true[changed] + rng.integers(1, len(names), len(changed))) % len(names)
            target, head = probed(OneClass.of(names, labels), features, labels)
            # cleanlab gets the better of two regularisations, by its own cross-validated accuracy.
            folds = [
                cross_val_predict(LogisticRegression(C=each, max_iter=200), features, labels, method="predict_proba")
                for each in (3, 30)
            ]
            chances = max(folds, key=lambda each: (each.argmax(1) == labels).mean())
            qualities = {
                "nasflow": [-each.doubt for each in target.verdicts(head.left_out.numpy(), labels)],
                "cleanlab": get_label_quality_scores(labels, chances),
            }
            for method, quality in qualities.items():
                found[method].append(round(np.isin(changed, np.argsort(quality)[: len(true) // 10]).mean(), 3))
        yield {"data": name, "photos": len(true), **found}


def labelling(photos: Path, store: Path) -> Iterator[dict[str, Any]]:
    """Yield the validation accuracy after labelling as many photos again, by `label_next` and at random."""
    for name in DATA_SETS:
        (features, labels, names), (held_out, true, _) = (
            embedded(photos / name, each, store) for each in ("train", "val")
        )
        count, scores = max(100, 2 * len(names)), []

        def accuracy(rows: Any) -> float:
            _, head = probed(OneClass.of(names, labels[rows]), features[rows], labels[rows])  # noqa: B023
            return float((head.outputs(torch.from_numpy(held_out)).argmax(1).numpy() == true).mean())  # noqa: B023

        for rng in map(np.random.default_rng, range(SEEDS)):
            first, pool = np.split(rng.permutation(len(labels)), [count])
            target, head = probed(OneClass.of(names, labels[first]), features[first], labels[first])
            chosen = [row for row, _ in label_next(target, head, features[pool], labels, count)]
            scores.append([accuracy(np.r_[first, added]) for added in (pool[:0], pool[chosen], pool[:count])])
        (before, by_list, at_random), leads = np.mean(scores, 0), np.subtract(*np.transpose(scores)[1:])
        means = {"before": before, "label_next": by_list, "random": at_random}
        yield {"data": name, "added": count, **means, "lead_error": leads.std(ddof=1) / SEEDS**0.5}


def main() -> None:
    cases = {
        "unknown": unknown,
        "withheld": withheld,
        "heatmaps": heatmaps,
        "suspects": suspects,
        "label_next": labelling,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--store", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", choices=cases, default=[*cases])
    options = parser.parse_args()
    options.store.mkdir(parents=True, exist_ok=True)
    for case in options.cases:
        for row in cases[case](options.photos.resolve(), options.store.resolve()):
            print(json.dumps({"case": case, **row}), flush=True)


if __name__ == "__main__":
    main()
