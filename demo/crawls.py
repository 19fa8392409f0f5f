"""The crawls that a demo runs on, and the folder that it works in."""

import argparse
import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pendulum

import crawlsift
from crawlsift.airflow.config import DEFAULT, LakeConfig, load_lakes
from crawlsift.formats.listing import is_shard
from crawlsift.lake.lake import Lake
from crawlsift.storage.opening import open_folder
from demo.local_airflow import ROOT


class Demo(NamedTuple):
    landing: Path | str
    folder: Path

    def prepare(self, folder: Path) -> tuple[LakeConfig, dict[str, str]]:
        """The lake, made in `folder` unless the user's variables name one, and those for it."""
        given = {k: v for k, v in os.environ.items() if k.startswith("CRAWLSIFT_") and v}
        env = {
            "CRAWLSIFT_TIMEZONE": getattr(pendulum.local_timezone(), "key", "UTC"),
            "CRAWLSIFT_QUIET_MINUTES": "0",
            "CRAWLSIFT_SMALL_WORK_BYTES": "0",  # so that there are mapped tasks to watch
        }
        if "CRAWLSIFT_LAKE" not in given:
            env |= {"CRAWLSIFT_LAKE": f"{folder}/lake", "CRAWLSIFT_EXPORT_TO": f"{folder}/clean"}
        env |= given | {"CRAWLSIFT_LANDING": str(self.landing)}
        config = load_lakes(env)[DEFAULT]
        if "CRAWLSIFT_LAKE" not in given and not Lake(open_folder(config.lake)).exists():
            crawlsift.init(config.lake, settings={"trim": "lines"})
        return config, env


def from_arguments(description: str | None) -> Demo:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--crawls",
        type=lambda path: Path(path).expanduser().resolve(),
        help="a folder with one subfolder of shards for each crawl (default: Django's docs)",
    )
    parser.add_argument(
        "--folder", type=Path, default=ROOT / ".demo", help="where to work (default: .demo)"
    )
    arguments = parser.parse_args()
    crawls, folder = arguments.crawls, arguments.folder.resolve()
    if crawls is None:
        if landing := os.environ.get("CRAWLSIFT_LANDING"):
            return Demo(landing, _own_folder(folder, landing))
        if os.environ.get("CRAWLSIFT_LAKE"):  # which must not get the sample's crawls
            parser.error("CRAWLSIFT_LAKE is set: set CRAWLSIFT_LANDING too, or give CRAWLS=folder")
        return Demo(_sample(folder / "crawls"), folder)
    if not crawls.is_dir():
        parser.error(f"there is no folder {crawls}")
    folder = _own_folder(folder, crawls)
    visible = [path for path in crawls.iterdir() if not path.name.startswith((".", "_"))]
    if any(path.is_dir() for path in visible):
        return Demo(crawls, folder)
    if not any(is_shard(path.name) for path in visible):
        parser.error(f"{crawls} holds neither folders of shards nor shards")
    only = folder / "crawls" / crawls.name
    if not only.is_symlink():
        only.parent.mkdir(parents=True, exist_ok=True)
        only.symlink_to(crawls)
    return Demo(only.parent, folder)


def _own_folder(folder: Path, crawls: Path | str) -> Path:
    """A lake for each folder of crawls, so that they never mix."""
    return folder / f"{Path(crawls).name}-{hashlib.sha256(os.fsencode(crawls)).hexdigest()[:6]}"


def _sample(landing: Path) -> Path:
    if not (landing / "SOURCES.txt").exists():  # written last
        print("Getting three releases of Django's documentation, as three crawls.", flush=True)
        build = [sys.executable, "-m", "bench.build_crawls", str(landing), "--sample"]
        if code := subprocess.run(build, cwd=ROOT).returncode:
            sys.exit(code)
    return landing


def shown(place: Path | str) -> str:
    return str(place).removeprefix(f"{Path.cwd()}/")
