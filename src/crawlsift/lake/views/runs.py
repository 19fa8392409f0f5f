"""The view of a lake's history."""

from crawlsift.lake.views.view import Column, Shown, View, count, stored, text


def _names(comment: str) -> Column:
    return Column("VARCHAR[]", comment)


def _runs(shown: Shown) -> str | None:
    files = shown.published.summaries.files_of("runs")
    return f"FROM {stored(files)}" if files else None


RUNS = View(
    "runs",
    "One row for each run that published a new state, with all that changed since the one before.",
    {
        "run": count("Its number, from 1."),
        "started": Column("TIMESTAMP", "In UTC."),
        "finished": Column("TIMESTAMP", "In UTC, as it published."),
        "executor": text("As given to --executor, or airflow."),
        "airflow_run": text("The id of the dedup DAG's run, if it was one."),
        "signed": _names("The crawls that are new, changed or signed again."),
        "decided": _names("The crawls that have new decisions, or old ones carried over."),
        "trimmed": _names("Likewise for cuts."),
        "removed": _names("The crawls that readers no longer see."),
        "failed": _names("The crawls that were left out or refused at the time."),
        "documents": count("The lake's rows afterwards."),
        "kept": count("Those of them that are kept."),
        "version": text("Of crawlsift."),
    },
    _runs,
)
