"""A user's DAG. A run's conf says where its folder is, and what `extract` does."""

import json
import os
from pathlib import Path

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowSkipException

from crawlsift.airflow import dedup_group


@task
def extract(dag_run):
    if dag_run.conf.get("extract") == "skips":
        raise AirflowSkipException
    assert dag_run.conf.get("extract") != "fails"
    return sorted(map(str, Path(dag_run.conf["folder"], "landing").iterdir()))


@task(multiple_outputs=False)
def tokenize(counts):
    files = sorted(path.parent.name for path in Path(counts["export_to"]).glob("*/*.parquet"))
    Path(counts["lake"]).with_name("tokenized").write_text(json.dumps([counts["kept"], files]))


def make(default_args):
    with DAG("corpus", default_args=default_args) as dag:
        deduped = dedup_group(
            extract(),
            lake="{{ dag_run.conf.folder }}/lake",
            export_to="{{ dag_run.conf.folder }}/clean",
            settings={"trim": "lines"},
            small_work_bytes=os.environ.get("SMALL", "50MB"),
            partition_documents=40,
        )
        tokenize(deduped["finish"].output)
    return dag


dag = make({})
