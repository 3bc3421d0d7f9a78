"""python -m pipelines [FOLDER]"""

import sys
from pathlib import Path

from kfp.compiler import Compiler

from pipelines.asynchronous import asynchronous_pipeline
from pipelines.search import STRATEGIES, search_pipeline

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "compiled"
for name in STRATEGIES:
    Compiler().compile(search_pipeline(name), str(folder / f"{name}.yaml"))
Compiler().compile(asynchronous_pipeline, str(folder / "async.yaml"))
