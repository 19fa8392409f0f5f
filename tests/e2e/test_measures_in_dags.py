"""All further measures at once, in the DAGs' mapped tasks and on a lake in S3."""

import random
from collections import Counter

import buckets
import pyarrow as pa
from lakes import decisions, words, write_crawl
from people import FIELDS, people

import crawlsift
from demo.embedded import EmbeddedAirflow

ROWS = people(1, 80)[:120]


def land(folder):
    """Two crawls in which each measure has rows that it alone can drop."""
    chance, texts, vectors = random.Random(0), [], []
    for n in range(len(ROWS)):
        texts.append(" ".join(f"w{chance.getrandbits(28):x}" for _ in range(120)))
        vectors.append([chance.gauss() for _ in range(32)])
        source = chance.randrange(max(n, 1))
        match chance.randrange(8):
            case 0:
                texts[n] = f"{texts[source]} {words(2, n)}"
            case 1:
                texts[n] = texts[source][:450]
            case 2:
                texts[n] = "".join("x" if chance.random() < 0.03 else c for c in texts[source])
            case 3:
                vectors[n] = [number + chance.gauss(sigma=0.1) for number in vectors[source]]
    columns = {name: [row[name] for row in ROWS] for name in FIELDS} | {"vector": vectors}
    return [
        write_crawl(folder / name, texts[own], 2, **{k: v[own] for k, v in columns.items()})
        for name, own in {"a": slice(60), "b": slice(60, None)}.items()
    ]


def test_the_dags_decide_as_one_process_does(tmp_path, s3, s3_endpoint):
    with EmbeddedAirflow(tmp_path / "airflow") as airflow:
        crawls, model = land(tmp_path / "landing"), tmp_path / "model.json"
        crawlsift.learn(pa.Table.from_pylist(ROWS), fields=FIELDS, output=model)
        settings = {"containment": 0.9, "fuzzy": 0.9, "embedding": "column:vector"}
        settings |= {"record_model": model, "text_columns": ["text"]}
        crawlsift.ingest(tmp_path / "clean", crawls, settings=settings)
        crawlsift.init(s3, settings=settings)
        model.unlink()  # workers have only the lake's copy

        config = {"lake": s3, "landing": tmp_path / "landing", "quiet_minutes": 0}
        config |= {"small_work_bytes": 0, "batch_shards": 1, "partition_documents": 30}
        env = {f"CRAWLSIFT_{key.upper()}": value for key, value in config.items()}
        env |= buckets.environment(s3_endpoint)
        runs = [airflow.run(f"crawlsift_{dag}", env) for dag in ("ingest", "dedup", "dedup")]

    assert [(run.state, run.errors) for run in runs] == [("success", {})] * 3
    ran = Counter(task.name for run in runs for task in run.tasks if task.state == "success")
    assert (ran["sign"], ran["screen"], ran["verify_1"]) == (4, 4, 4)
    expected = decisions(tmp_path / "clean")
    assert decisions(s3) == expected
    drops = {(row["measure"], row["kept_crawl"]) for row in expected if row["crawl"] == "b"}
    assert drops >= {(m, "a") for m in ("record", "jaccard", "containment", "fuzzy", "cosine")}
    assert crawlsift.check(s3, all=True)["faults"] == []
