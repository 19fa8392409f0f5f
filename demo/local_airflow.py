"""A private Airflow on loopback, for `make demo`, `make ui` and the end-to-end tests.

with LocalAirflow(home, {"CRAWLSIFT_LAKE": ..., "CRAWLSIFT_LANDING": ...}) as airflow:
    airflow.start()
    airflow.unpause("crawlsift_ingest")
    airflow.wait_for_run("crawlsift_ingest", airflow.trigger("crawlsift_ingest"))
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import psutil

T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent
AIRFLOW = (sys.executable, "-m", "airflow")
# `airflow standalone` would also serve logs on every interface.
PARTS = {
    "api-server": ("api-server",),
    "dag-processor": ("dag-processor",),
    "scheduler": ("scheduler", "--skip-serve-logs"),
}


class AirflowError(RuntimeError):
    pass


class PortTakenError(AirflowError):
    pass


def free_port(preferred: int = 0) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def environment(home: Path, dags: Path) -> dict[str, str]:
    """Ours, less any Airflow or lake that the user's shell is set up for."""
    ours = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "CRAWLSIFT_"))}
    return ours | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "120",
    }


class LocalAirflow:
    """SQLite and the LocalExecutor, unless `env` says otherwise. Logs go to `home/NAME.log`."""

    username = "admin"

    def __init__(
        self,
        home: Path,
        env: Mapping[str, object] | None = None,
        *,
        dags: Path = ROOT / "dags",
        parallelism: int = 2,
        port: int = 0,
    ) -> None:
        self.home = home.resolve()
        self.home.mkdir(parents=True, exist_ok=True)
        self.port = port = free_port(port)
        self.url = f"http://127.0.0.1:{port}"
        self.password = secrets.token_urlsafe(12)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._client = httpx.Client(base_url=self.url, trust_env=False, timeout=120)
        own = {
            "AIRFLOW__CORE__PARALLELISM": parallelism,
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{self.username}:admin",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": self.home / "passwords.json",
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": port,
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API__SECRET_KEY": secrets.token_hex(32),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(64),
            "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": 1,
            "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": 180,
            "NO_PROXY": "127.0.0.1,localhost",
        }
        given = {name: str(value) for name, value in {**own, **(env or {})}.items()}
        self.env = environment(self.home, dags) | given

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def cli(self, *arguments: str) -> str:
        """Run an `airflow` command to its end."""
        done = subprocess.run([*AIRFLOW, *arguments], env=self.env, capture_output=True, text=True)
        if done.returncode:
            raise AirflowError(f"airflow {' '.join(arguments)}: {done.stdout}{done.stderr}")
        return done.stdout

    def spawn(
        self, name: str, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        """Start a process that `stop` will end, such as `[*AIRFLOW, "celery", "worker"]`."""
        with (self.home / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command,
                env={**self.env, **(env or {})},
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.processes[name]

    def start(self, parts: Sequence[str] = tuple(PARTS)) -> None:
        """Returns once the API answers and has logged us in. Pass at least `api-server`."""
        passwords = self.home / "passwords.json"
        passwords.touch(mode=0o600)
        passwords.write_text(json.dumps({self.username: self.password}))
        (config := self.home / "config").mkdir(exist_ok=True)
        shutil.copy(ROOT / "demo/sqlite_locks.py", config / "airflow_local_settings.py")
        self.cli("db", "migrate")
        self.spawn("api-server", [*AIRFLOW, *PARTS["api-server"]])
        if "dag-processor" in parts:
            self.spawn("dag-processor", [*AIRFLOW, *PARTS["dag-processor"]])
        try:
            self.wait_until(self._log_in, "the API server")
        except AirflowError:
            if not self._is_listening() and free_port(self.port) != self.port:
                raise PortTakenError(f"Another program has taken port {self.port}.") from None
            raise
        if "scheduler" in parts:  # whose tasks would fail until the API server listens
            self.spawn("scheduler", [*AIRFLOW, *PARTS["scheduler"]])

    def _is_listening(self) -> bool:
        """Whether it is our server that has the port."""
        with suppress(psutil.NoSuchProcess):
            server = psutil.Process(self.processes["api-server"].pid)
            return any(
                each.status == psutil.CONN_LISTEN and each.laddr.port == self.port
                for process in (server, *server.children(recursive=True))
                for each in process.net_connections("tcp")
            )
        return False

    def _log_in(self) -> bool:
        if not self._is_listening():
            return False
        login = {"username": self.username, "password": self.password}
        with suppress(httpx.TransportError):
            token = self._client.post("/auth/token", json=login).raise_for_status().json()
            self._client.headers["Authorization"] = f"Bearer {token['access_token']}"
            return True
        return False

    def kill(self, name: str) -> None:
        """End a process and all that it started at once, as a lost machine would."""
        process = self.processes.pop(name)
        family = []
        with suppress(psutil.NoSuchProcess):
            if process.poll() is None:
                family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()

    def stop(self) -> None:
        """Ask each process to end, last first, and kill what is left of it after ten seconds."""
        for name, process in reversed(list(self.processes.items())):
            if process.poll() is None:
                family = psutil.Process(process.pid).children(recursive=True)
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            self.kill(name)
        self._client.close()

    def require_alive(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                log = self.home / f"{name}.log"
                raise AirflowError(f"{name} has ended. The end of {log}:\n{_tail(log)}")

    def wait_until(self, condition: Callable[[], T | None], what: str, timeout: float = 600) -> T:
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            self.require_alive()
            if time.monotonic() > deadline:
                raise AirflowError(f"Waited {timeout:g} s for {what}. The logs are in {self.home}.")
            time.sleep(1)
        return result

    def api(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        """Call `/api/v2/PATH`."""
        response = self._client.request(method, f"/api/v2/{path}", json=body, params=query)
        if response.is_error:
            raise AirflowError(f"{method} {path}: {response.status_code} {response.text}")
        return response.json() if response.content else None

    def listed(self, path: str, key: str, **query: Any) -> list[dict[str, Any]]:
        """Every page of a collection."""
        items: list[dict[str, Any]] = []
        while True:
            page = self.api("GET", path, limit=100, offset=len(items), **query)
            items += page[key]
            if len(page[key]) < 100:
                return items

    def wait_for_dag(self, dag_id: str) -> None:
        def parsed() -> bool:
            for error in self.listed("importErrors", "import_errors"):
                raise AirflowError(f"{error['filename']}: {error['stack_trace']}")
            return any(dag["dag_id"] == dag_id for dag in self.listed("dags", "dags"))

        self.wait_until(parsed, f"{dag_id} to be parsed")

    def unpause(self, *dag_ids: str, paused: bool = False) -> None:
        for dag_id in dag_ids:
            self.wait_for_dag(dag_id)
            self.api("PATCH", f"dags/{dag_id}", {"is_paused": paused})

    def trigger(self, dag_id: str, **conf: Any) -> str:
        """Start a manual run, and return its id."""
        run = self.api("POST", f"dags/{dag_id}/dagRuns", {"logical_date": None, "conf": conf})
        return str(run["dag_run_id"])

    def runs(self, dag_id: str) -> list[dict[str, Any]]:
        return self.listed(f"dags/{dag_id}/dagRuns", "dag_runs", order_by="id")

    def tasks(self, dag_id: str, run_id: str = "~") -> list[dict[str, Any]]:
        """The task instances of one run, or of all."""
        path = f"dags/{dag_id}/dagRuns/{quote(run_id)}/taskInstances"
        return self.listed(path, "task_instances", order_by="id")

    def wait_for_run(self, dag_id: str, run_id: str, timeout: float = 600) -> str:
        """Returns "success" or "failed"."""

        def ended() -> str | None:
            state = self.api("GET", f"dags/{dag_id}/dagRuns/{quote(run_id)}")["state"]
            return state if state in ("success", "failed") else None

        return self.wait_until(ended, f"{run_id} of {dag_id} to end", timeout)


def _tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-20:])
