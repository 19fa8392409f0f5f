"""Install each peer in a virtual environment of its own, under .bench/peers."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.workspace import WORK, progress

# The first requirement is the peer itself, at the version that peers.py was written for.
REQUIREMENTS = {
    "daft": ["daft==0.7.26", "numpy", "pyarrow", "scipy"],
    "rensa": ["rensa==0.5.0", "numpy", "pyarrow", "scipy"],
    "rensa_tuned": ["rensa==0.5.0", "numba", "numpy", "pyarrow", "scipy"],
    "datatrove": ["datatrove[processing]==0.10.1", "orjson", "pyarrow", "spacy"],
    "text-dedup": ["text-dedup==0.4.1"],
}


@dataclass(frozen=True)
class Environment:
    python: Path
    version: str


def environment(peer: str, requirements: list[str] | None = None) -> Environment:
    """The peer's environment, made if need be; versions.json lists all that it holds."""
    folder, requirements = WORK / "peers" / peer, requirements or REQUIREMENTS[peer]
    python, record = folder / "bin" / "python", folder / "versions.json"
    if not record.exists() or json.loads(record.read_text())["requirements"] != requirements:
        progress(f"Installing {peer} in {folder}")
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [str(python), "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", *requirements], check=True)
        installed = json.loads(subprocess.check_output([*pip, "list", "--format=json"]))
        versions = {entry["name"].replace("_", "-"): entry["version"] for entry in installed}
        record.write_text(json.dumps({"requirements": requirements, "versions": versions}))
    package = re.match(r"[\w-]+", requirements[0])[0]
    return Environment(python, json.loads(record.read_text())["versions"][package])
