"""How `make e2e` shares the tests out among its processes."""

import pytest

# These take longest from start to end, so they start first.
LONGEST = ["test_scheduler", "test_browser_airflow", "test_clusters", "test_celery", "test_install"]
# Starting an Airflow costs as much as fifty of its tasks, so these share one.
GROUPS = {"test_browser_airflow": "test_scheduler"}


def _place(item):
    name = item.path.stem
    if name in LONGEST:
        return LONGEST.index(name)
    return len(LONGEST) + bool(item.get_closest_marker("apart"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process and its servers. Those marked `apart` fill the gaps."""
    items.sort(key=_place)
    for item in items:
        if not item.get_closest_marker("apart"):
            item.add_marker(pytest.mark.xdist_group(GROUPS.get(item.path.stem, item.path.stem)))


@pytest.fixture(scope="session")
def airflow(tmp_path_factory, s3_endpoint):
    from served import serving

    with serving(tmp_path_factory.mktemp("airflow"), s3_endpoint) as started:
        yield started
