"""Runs the Rust unit tests with AVX-512's lane counts, on a processor that may lack it.

    python scripts/wide_lanes.py [FILTER]

Kernels take their lane counts from the native vector types of fearless_simd, whose trait is
sealed. That crate has 512-bit vectors on every instruction set, made of several registers. So this
builds against a copy of it, under `target/`, in which those are the native ones. It tests every
tile shape, remainder and mask that AVX-512 would meet, though not AVX-512's own instructions.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "target" / "wide-lanes"
WIDTH_IN_BITS = 512

#: Such as `type f32s = f32x8<Self>`. The groups are the kind of lane and its bits.
NATIVE_TYPE = re.compile(r"type (f|i|u|mask)(\d+)s = \w+<Self>")


def source_of(crate: str) -> Path:
    command = ["cargo", "metadata", "--locked", "--format-version", "1"]
    metadata = json.loads(subprocess.check_output(command, cwd=ROOT))
    (package,) = (package for package in metadata["packages"] if package["name"] == crate)
    return Path(package["manifest_path"]).parent


def widened(native_type: re.Match[str]) -> str:
    kind, bits = native_type.groups()
    return f"type {kind}{bits}s = {kind}{bits}x{WIDTH_IN_BITS // int(bits)}<Self>"


def widened_copy(source: Path) -> Path:
    """A copy of the crate in which every instruction set has the widest native vectors."""
    copy = FOLDER / source.name
    if not copy.exists():
        draft = shutil.copytree(source, FOLDER / "draft", dirs_exist_ok=True)
        for path in draft.rglob("*.rs"):
            text = path.read_text(encoding="utf-8")
            path.write_text(NATIVE_TYPE.sub(widened, text), encoding="utf-8")
        draft.rename(copy)
    return copy


def main() -> int:
    copy = widened_copy(source_of("fearless_simd"))
    override = f"paths=[{json.dumps(str(copy))}]"
    command = ["cargo", "test", "--locked", "--quiet", "--package", "mlrs", "--lib"]
    command += ["--config", override, "--", *sys.argv[1:]]

    # The cap makes a processor with AVX-512 run what the others do. A test checks the width.
    variables = {"MLRS_SIMD": "avx2", "MLRS_EXPECTED_VECTOR_BITS": str(WIDTH_IN_BITS)}
    return subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode


if __name__ == "__main__":
    sys.exit(main())
