"""Importing its libraries is most of a small task's work, so the process that forks it does that.

The install's and the demo's DAG runs go without, as users' do.
"""

import os
import pkgutil
import sys

import crawlsift.pipeline

MODULES = [
    *(
        module.name
        for module in pkgutil.walk_packages(crawlsift.pipeline.__path__, "crawlsift.pipeline.")
    ),
    "crawlsift.cli.main",
    "crawlsift.minhash.signing",
    "datasketches",
    "duckdb",
    "pandas",  # pyarrow loads it where it is installed
]


def preloading(folder, *more):
    """The environment of an Airflow process whose tasks find MODULES loaded."""
    folder.mkdir(exist_ok=True)
    (folder / "airflow_local_settings.py").write_text(f"import {', '.join([*MODULES, *more])}\n")
    return {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
