"""crawlsift as users install it: with pip, in a new environment, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import zipfile
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from lakes import decisions, similar_texts, write_crawl
from programs import ROOT, program

import crawlsift

DAG_FILE = "from crawlsift.airflow import make_dags\n\ndags = make_dags()\n"
UV = [sys.executable, "-m", "uv", "--quiet"]
AIRFLOW_SHIPPED = "2026-09-18T00:00:00Z"
CRAWLS = ["2026-01-01", "2026-01-02"]


class Environment:
    def __init__(self, folder):
        self.folder = folder
        subprocess.run([*UV, "venv", "--seed", "-p", sys.executable, folder / "venv"], check=True)
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AIRFLOW", "CRAWLSIFT_", "PYTHON", "VIRTUAL_ENV", "AWS_"))
        }

    def attempt(self, name, *arguments, **env):
        return subprocess.run(
            [self.folder / "venv/bin" / name, *arguments],
            cwd=self.folder,
            env=self.env | {name: str(value) for name, value in env.items()},
            capture_output=True,
            text=True,
        )

    def run(self, *command, **env):
        done = self.attempt(*command, **env)
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
        return done.stdout

    def install(self, requirement, *extras):
        """uv links the dependencies in, which pip would take minutes to unpack, and pip checks
        them as it installs crawlsift."""
        needs = ["-r", ROOT / "pyproject.toml", *(f"--extra={extra}" for extra in extras)]
        subprocess.run([*UV, "pip", "install", "-p", self.folder / "venv", *needs], check=True)
        self.run("pip", "install", "--quiet", "--no-compile", requirement)
        self.borrow(Path(sysconfig.get_path("purelib")), "*.pyc")

    def borrow(self, folder, pattern):
        """Take over compiled code, which Python and numba use only if its source is the same."""
        (packages,) = self.folder.glob("venv/lib/*/site-packages")
        for file in folder.glob(f"**/__pycache__/{pattern}"):
            target = packages / file.relative_to(folder)
            with suppress(FileNotFoundError):  # no such package here
                target.parent.mkdir(exist_ok=True)
                shutil.copyfile(file, target)


@pytest.fixture
def tmp_path():
    """On a disk, where uv can link its files and programs may run."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip"]
    subprocess.run([*pip, "wheel", "--quiet", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.glob("crawlsift-*.whl"))


@pytest.fixture(scope="module")
def crawls(tmp_path_factory):
    """Beside them lies `clean`, the lake that the checkout makes of them."""
    folder = tmp_path_factory.mktemp("data") / "crawls"
    for seed, name in enumerate(CRAWLS):
        (write_crawl(folder / name, similar_texts(seed, 80)) / "_SUCCESS").touch()
    crawlsift.ingest(folder.parent / "clean", [folder / name for name in CRAWLS])
    return folder


def run_the_commands(environment, crawls):
    environment.run("crawlsift", "dedupe", *(crawls / name for name in CRAWLS), "-o", "deduped")
    kept = [row["id"] for row in decisions(crawls.parent / "clean") if row["status"] == "kept"]
    assert pq.read_table(environment.folder / "deduped")["id"].to_pylist() == kept

    environment.run("crawlsift", "ingest", "lake", "--each", crawls)
    environment.run("crawlsift", "export", "lake", "out")
    environment.run("crawlsift", "check", "lake")
    environment.run("crawlsift", "report", "lake", "-o", "report.html")
    assert decisions(environment.folder / "lake") == decisions(crawls.parent / "clean")
    assert all(list((environment.folder / "out" / name).glob("*.parquet")) for name in CRAWLS)
    assert CRAWLS[1] in (environment.folder / "report.html").read_text()
    pair = json.loads(environment.run("crawlsift", "sql", "lake", "FROM overlap", "--json"))[0]
    assert {pair["crawl_a"], pair["crawl_b"]} == set(CRAWLS)


def run_the_dags(environment, crawls):
    home, lake = environment.folder / "airflow", environment.folder / "scheduled"
    (home / "dags").mkdir(parents=True)
    (home / "dags/lakes.py").write_text(DAG_FILE)
    env = {
        "AIRFLOW_HOME": home,
        "AIRFLOW__CORE__LOAD_EXAMPLES": False,
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": 120,
        "CRAWLSIFT_LAKE": lake,
        "CRAWLSIFT_LANDING": crawls,
    }
    environment.run("airflow", "db", "migrate", **env)
    # With no scheduler to hear its Asset, the second DAG is started once for each crawl.
    for dag in ["crawlsift_ingest", *["crawlsift_dedup"] * len(CRAWLS)]:
        environment.run("airflow", "dags", "test", dag, **env)
    assert decisions(lake) == decisions(crawls.parent / "clean")
    plugins = environment.run("airflow", "plugins", "--output", "json", **env)
    assert "crawlsift" in {plugin["name"] for plugin in json.loads(plugins.splitlines()[-1])}


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    listing = [program("git"), "ls-files", "--cached", "--others", "--exclude-standard"]
    ours = set(subprocess.check_output(listing, cwd=ROOT / "src", text=True).splitlines())
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == ours
    assert {"html", "sql", "npz", "typed"} <= {name.rpartition(".")[2] for name in shipped}


def test_the_wheel_works_alone_and_then_with_airflow(wheel, crawls, tmp_path):
    environment = Environment(tmp_path)
    environment.install(wheel)
    run_the_commands(environment, crawls)

    page = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>A page"
    (tmp_path / "pages.warc").write_bytes(
        b"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: http://site.example/\r\n"
        b"Content-Length: %d\r\n\r\n%b\r\n\r\n" % (len(page), page)
    )
    for extra, command in {
        "s3": ["crawlsift", "status", "s3://bucket/lake"],
        "warc": ["crawlsift", "ingest", "other", "pages.warc"],
        "airflow": ["python", "-c", DAG_FILE],
    }.items():
        done = environment.attempt(*command)
        assert done.returncode and f"crawlsift[{extra}]" in done.stderr
        assert extra == "airflow" or "Traceback" not in done.stderr

    environment.install(f"{wheel}[airflow]", "airflow")
    run_the_dags(environment, crawls)


def test_the_extras_resolve_among_the_versions_that_airflow_shipped_with():
    """Airflow's constraints are the newest versions of that day that go together.

    The reader of Delta tables needs a deltalake that came later.
    """
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    chosen = [f"--extra={extra}" for extra in extras.keys() - {"dev", "bench", "delta"}]
    command = [*UV[:-1], "pip", "compile", "pyproject.toml", "--exclude-newer", AIRFLOW_SHIPPED]
    # Nothing that we install of Airflow's uses these.
    free = ("w3lib", "frostwork", "ray", "splink", "tokenizers")
    command += [f"--exclude-newer-package={name}=false" for name in free]
    done = subprocess.run([*command, *chosen], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"apache-airflow==3.3.2", "pyarrow==25.0.1"} <= set(done.stdout.split())


def test_an_install_from_a_git_url_works(crawls, tmp_path):
    program("git")
    environment = Environment(tmp_path)
    url = ROOT.as_uri().replace("//", "//localhost", 1)  # older pips insist on a host
    environment.install(f"crawlsift[airflow] @ git+{url}", "airflow")
    environment.borrow(ROOT / "src", "*.nb[ic]")  # the wheel's test has compiled its own
    run_the_commands(environment, crawls)
    run_the_dags(environment, crawls)
