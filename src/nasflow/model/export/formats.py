"""The further formats that `export --format` writes. Each model file is run by its own interpreter and checked."""

import re
import subprocess
from collections.abc import Callable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from nasflow.common.settings import unknown
from nasflow.errors import InputError, NasflowError
from nasflow.model.export.onnx_file import require_equal
from nasflow.model.export.shipped import ModelFile
from nasflow.model.export.source import TEMPLATES
from nasflow.records.cards import ONNX_FILE, ModelCard
from nasflow.runtimes.onnx_runtime import OnnxSession
from nasflow.runtimes.open_vino import OpenVino
from nasflow.targets.base import Array
from nasflow.tasks.images.serving import input_batches

NCNN_FILES = ("model.ncnn.param", "model.ncnn.bin")
KSERVE_FILES = ("serve.py", "Dockerfile", "inference-service.yaml")


def write_openvino(shipped: ModelFile, folder: Path, card: ModelCard) -> None:
    """Convert model.onnx, unless the search's runtime is OpenVINO and its own file is there already."""
    runtime, source = OpenVino(), shipped.model
    if card["runtime"]["name"] != "openvino":
        source = (folder / ONNX_FILE).read_bytes()
        for name, content in zip(runtime.file_names, runtime.converted(source), strict=True):
            (folder / name).write_bytes(content)
    session = runtime.session([(folder / name).read_bytes() for name in runtime.file_names], 1)
    images = _examples(shipped)
    expected = shipped.session(images) if source is shipped.model else OnnxSession([source], 1)(images)
    require_equal("model.xml", session(images)[0], expected[0])


def write_ncnn(shipped: ModelFile, folder: Path, card: ModelCard) -> None:
    """Convert model.onnx for phones with pnnx, which is the converter of ncnn's makers."""
    import pnnx

    images, source = _examples(shipped), (folder / ONNX_FILE).read_bytes()
    with TemporaryDirectory() as scratch:
        Path(scratch, ONNX_FILE).write_bytes(source)
        shape = ",".join(map(str, [1, *images.shape[1:]]))
        command = [pnnx.EXEC_PATH, ONNX_FILE, f"inputshape=[{shape}]", "fp16=0"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
        if done.returncode or not all(Path(scratch, name).exists() for name in NCNN_FILES):
            raise NasflowError(
                f"pnnx cannot convert this network, so nothing was exported: {done.stderr.strip()[-200:]}"
            )
        for name in NCNN_FILES:
            (folder / name).write_bytes(Path(scratch, name).read_bytes())
    require_equal(NCNN_FILES[0], ncnn_outputs(folder, images), OnnxSession([source], 1)(images)[0])


def ncnn_outputs(folder: Path, images: Array) -> Array:
    """Run an export's ncnn files on a batch, in 32-bit floats."""
    import ncnn

    rows = []
    with ncnn.Net() as network:
        for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute"):
            setattr(network.opt, f"use_{option}", False)
        network.opt.num_threads = 1
        if network.load_param(str(folder / NCNN_FILES[0])) or network.load_model(str(folder / NCNN_FILES[1])):
            raise NasflowError("ncnn lacks a layer of this network, so nothing was exported")
        for image in images:
            with network.create_extractor() as extractor:
                extractor.input("in0", ncnn.Mat(np.ascontiguousarray(image)).clone())
                rows.append(np.array(extractor.extract("out0")[1]).ravel())
    return np.stack(rows)


def write_kserve(shipped: ModelFile, folder: Path, card: ModelCard) -> None:
    """Write the model's server for KServe's SDK, its image's recipe and its InferenceService."""
    name = (
        re.sub("[^a-z0-9]+", "-", card["provenance"]["search"].lower()).strip("-0123456789")[:40].strip("-") or "model"
    )
    package = {"onnxruntime": "onnxruntime", "openvino": "openvino"}.get(card["runtime"]["name"])
    values = {
        "name": name,
        "runtime": f"{package}=={version(package)}" if package else "",
        "pillow": version("pillow"),
        "files": card["runtime"]["files"],
        "threads": shipped.exported.manifest.spec.latency.threads,
    }
    for file in KSERVE_FILES:
        (folder / file).write_text(TEMPLATES.get_template(f"kserve/{file}.jinja").render(values), encoding="utf-8")


class Format(NamedTuple):
    """A format's files, the packages that it needs, and the function that writes it."""

    files: Sequence[str]
    packages: Sequence[str]
    write: Callable[[ModelFile, Path, ModelCard], None]


FORMATS = {
    "openvino": Format(OpenVino.file_names, ["openvino"], write_openvino),
    "ncnn": Format(NCNN_FILES, ["ncnn", "pnnx"], write_ncnn),
    "kserve": Format(KSERVE_FILES, [], write_kserve),
}


def chosen_formats(names: Sequence[str]) -> list[Format]:
    """Look the formats up, and raise an InputError for one that is unknown or lacks its extra."""
    for name in names:
        if name not in ("onnx", *FORMATS):
            raise InputError(f"--format: {unknown('format', name, [*FORMATS])}")
        if name in FORMATS and not all(map(find_spec, packages := FORMATS[name].packages)):
            raise InputError(f"--format {name} needs the extra `{name}`: pip install {' '.join(packages)}")
    return [each for name, each in FORMATS.items() if name in names]


def _examples(shipped: ModelFile) -> Array:
    return next(input_batches(shipped.exported.validation, shipped.session.input_shape[1:]))
