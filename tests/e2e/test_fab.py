"""The pages under the FAB auth manager, which most installations have."""

import httpx
import pages

from demo.local_airflow import LocalAirflow

FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"


def test_a_viewer_reads_the_pages_and_a_user_with_no_role_does_not(tmp_path):
    lake = pages.usual_lake(tmp_path / "usual")
    (landing := tmp_path / "landing").mkdir()
    env = {"AIRFLOW__CORE__AUTH_MANAGER": FAB, "CRAWLSIFT_LAKE": lake, "CRAWLSIFT_LANDING": landing}
    with LocalAirflow(tmp_path / "airflow", env) as airflow:
        airflow.cli("db", "migrate")
        for name, role in {"admin": "Viewer", "nobody": "Public"}.items():
            user = f"-u {name} -f {name} -l {name} -e {name}@example.com -r {role}"
            airflow.cli("users", "create", *user.split(), f"--password={airflow.password}")
        airflow.start(["api-server", "dag-processor"])
        airflow.wait_for_dag("crawlsift_dedup")

        def get(name, path):
            with httpx.Client(base_url=airflow.url, trust_env=False, timeout=120) as client:
                login = {"username": name, "password": airflow.password}
                token = client.post("/auth/token", json=login).json()["access_token"] if name else 0
                headers = {"Authorization": f"Bearer {token}"} if token else {}
                return client.get(path, headers=headers, follow_redirects=True)

        pages.check_overview(pages.parse(get("admin", "/crawlsift").text), lake)
        review = "/crawlsift/default/review"
        assert pages.parse(get("admin", review).text).css(".pair")
        assert [get(name, review).status_code for name in ("nobody", None)] == [403, 401]
