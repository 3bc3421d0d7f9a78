"""The SDK can write fields that older servers refuse, so the pipelines are parsed with the oldest supported schema."""

import subprocess
import sys

import pytest

from tests.helpers import ROOT

SCHEMAS = ROOT / ".tools/kfp-2.15.0"
COMPILED = ROOT / "pipelines/compiled"

pytestmark = pytest.mark.skipif(not SCHEMAS.is_dir(), reason="KFP 2.15 IS NOT TESTED: `make test` installs its schema")


def parse(*paths):
    command = [sys.executable, ROOT / "tests/pipelines/strict_parse.py", SCHEMAS, *paths]
    return subprocess.run(command, capture_output=True, text=True)


def test_every_pipeline_parses():
    done = parse(*COMPILED.glob("*.yaml"))
    assert done.stdout == "parsed 6\n", done.stderr


def test_a_field_of_a_later_version_is_refused(tmp_path):
    text = (COMPILED / "all.yaml").read_text().replace("backoffFactor: 1.0", "policy: POLICY_ALWAYS")
    (tmp_path / "later.yaml").write_text(text)
    assert 'no field named "policy"' in parse(tmp_path / "later.yaml").stderr
