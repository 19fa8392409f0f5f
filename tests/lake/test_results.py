"""Which setting makes which result stale, and what a setting that is added later may not do."""

import json

import pytest
from lakes import cli
from oracle import PLAIN
from pydantic import create_model

from crawlsift import CrawlsiftError
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published, Record, fingerprint
from crawlsift.lake.results import Recipes
from crawlsift.lake.workspace import Workspace
from crawlsift.record_models import named
from crawlsift.settings import FIRST_SETTINGS, UNSTATED, Settings

READ, DECIDED = {"reading"}, {"deciding"}
BANDED = {"banding", *DECIDED}
MEASURED = {"measuring", *BANDED}
SIGNED = {"signing", "sketching", *BANDED}
MODEL = named({"comparisons": [{"comparison_levels": [{"sql_condition": "url_l = url_r"}]}]})
# Another value for every setting, and the steps that it must make stale.
EDITS = {
    "threshold": (0.79, DECIDED),
    "token_level": ("char", SIGNED),
    "shingle_size": (3, SIGNED),
    "analyzer": ("whitespace", SIGNED),
    "weights": ("count", SIGNED),
    "boilerplate": ("ignore", {"marking", "measuring", *SIGNED}),
    "keep_distinct": (True, DECIDED),
    "reposts": (True, MEASURED),
    "edition": (1, READ | DECIDED),
    "num_hashes": (127, SIGNED),
    "hash_function": ("sha1", SIGNED),
    "seed": (1, SIGNED),
    "group_by": ("url", BANDED),
    "bands": (10, BANDED),
    "rows": (4, BANDED),
    "verify": ("none", DECIDED),
    "scope": ("crawl", DECIDED),
    "keep": ("longest", DECIDED),
    # These two reorder the crawls, whose decisions are chained.
    "priority": ("b", set()),
    "order": ("newest", set()),
    "duplicate_key": ("url", MEASURED),
    "containment": (0.9, MEASURED),
    "fuzzy": (0.9, MEASURED),
    "record_model": (MODEL, {"measuring", *READ, *BANDED}),
    "match_probability": (0.5, set()),
    "embedding": ("retsim", MEASURED),
    "cosine": (0.8, BANDED),
    "trim": ("boilerplate", {"marking", "trimming"}),
    "trim_min_bytes": (0, set()),
    "trim_min_tokens": (9, set()),
    "sketch_size": (5, {"sketching"}),
    "grace_hours": (1, set()),
    "text_columns": ("body", READ),
    "id_column": ("key", READ),
    "url_column": ("link", READ),
    "include": ("*.csv", READ),
    "max_document_bytes": (99, READ),
    "on_bad_file": ("skip", READ),
    "format": ("jsonl", READ),
    "encoding": ("cp1252", {"reading"}),
    "no_header": (True, READ),
    "roles": ("user", READ),
}


@pytest.mark.parametrize("name", Settings.model_fields)
def test_an_edit_makes_just_the_right_results_stale(original, name):
    value, stale = EDITS[name]
    before, after = Recipes(plain := Settings(**PLAIN)), Recipes(plain.changed({name: value}))
    assert {step for step, _ in before.stamps.items() ^ after.stamps.items()} == stale

    lake = Lake.open(original / "lake")
    crawls = lake.state().by_name()
    assert (before.of_decisions(crawls) != after.of_decisions(crawls)) == ("deciding" in stale)
    copy = lake.shards(crawls[0])[0].documents
    for result in before.of_a_shard:
        old, new = (recipes.of_shard(result, copy, "") for recipes in (before, after))
        assert (old != new) == (result.step in stale)


def test_a_setting_added_at_its_default_is_neither_stored_nor_fingerprinted():
    later = create_model("Later", __base__=Settings, flavour=(str, "plain"))
    assert set(later().stated()) == FIRST_SETTINGS | UNSTATED.keys()
    assert later(flavour="salt").stated()["flavour"] == "salt"
    assert Published(settings=later()).model_dump() == Published().model_dump()
    assert Recipes(later()).stamps == Recipes(Settings()).stamps


@pytest.mark.parametrize("newer", [{"flavour": "salt"}, {"verify": "by_oracle"}], ids=str)
def test_a_manifest_with_an_unknown_setting_is_not_called_damaged(lake, newer):
    for path in lake.glob("manifests/*"):
        fields = json.loads(path.read_text())
        del fields["checksum"]
        fields["published"]["settings"] |= newer
        path.write_text(json.dumps(fields | {"checksum": fingerprint(fields)}))
    for command in ("status", "ingest", "check"):
        ran = cli(command, lake)
        assert ran.code == 1 and "written by a newer crawlsift" in ran.err
        assert next(iter(newer)) in ran.err and "delete" not in ran.err


def test_a_worker_refuses_a_job_with_an_unknown_setting(lake):
    job = create_model("Job", __base__=Record, settings=(dict, {"flavour": "salt"}))
    work = Workspace.start(Lake.open(lake), job())
    with pytest.raises(CrawlsiftError, match="another release of crawlsift"):
        work.job(Published)
