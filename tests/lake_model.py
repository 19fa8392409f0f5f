"""A lake under any order of ingests, changes, removals, edits, takedowns and damage, beside brute
force."""

import json
import shutil
import tempfile
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import cutting
import oracle
import pair_rule
import pyarrow.parquet as pq
from forgetting import holders
from guarded import NO_GRACE, delete, snapshot
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from lakes import outcomes, templated_texts, write_crawl
from reading_once import once
from xxhash import xxh3_64_hexdigest

import crawlsift
from crawlsift.runner.context import Context

NAMES = st.sampled_from(["a", "b", "c", "é"])
SEEDS = st.integers(0, 30)
SHARDS = st.sampled_from([1, 2, 3, 6])
MANY_SHARDS = 3
"""From so many on, tiny shards share files. The product waits for 64."""
SWITCHES = {
    "boilerplate": st.sampled_from(["ignore", "compare"]),
    "keep_distinct": st.sampled_from([True, False]),
    "reposts": st.sampled_from([True, False]),
}
RANKS = {
    "order": st.sampled_from(["newest", "oldest"]),
    "priority": st.sampled_from([["c"], [], ["[bé]", "c"], ["é", "*"]]),
    "duplicate_key": st.sampled_from(["url", ""]),
}
TRIMS = st.sampled_from(["passages", "lines", "boilerplate", "none"])
EDITS = st.sampled_from(
    [("threshold", value) for value in (0.6, 0.8, 0.9)]
    + [("shingle_size", 3), ("shingle_size", 5), ("scope", "crawl"), ("scope", "lake")]
    + [("keep", "longest"), ("keep", "first"), ("seed", 7), ("bands", 50), ("sketch_size", 9)]
    + [("trim_min_bytes", 0), ("trim_min_tokens", 7)]
) | st.one_of(
    st.tuples(st.just(name), each) for name, each in (RANKS | SWITCHES | {"trim": TRIMS}).items()
)
TAKEDOWN = {
    "kind": st.sampled_from(["urls", "ids", "hosts"]),
    "at": st.integers(0, 65),
    "with_duplicates": st.booleans(),
}
LOSABLE = ["templates", "signatures", "keys", "decisions", "sketches", "cuts", "spans", "units"]
LOSABLE += ["features", "rules"]


class Row(NamedTuple):
    id: str
    url: str
    text: str | None

    @property
    def host(self):
        return self.url.split("/")[2]


class Rule(NamedTuple):
    texts: frozenset = frozenset()
    spared: frozenset = frozenset()
    copies: frozenset = frozenset()


def covers(key, rule, row):
    kind, value = key
    own = {"ids": [row.id], "urls": [row.url], "hosts": [row.host, row.host.partition(".")[2]]}
    is_copy = row.text in rule.copies and row.host == value.split("/")[2]
    return value in own[kind] or row.text in rule.texts or is_copy


def own_key(row):
    """A JSON key, and a value, that no other row has."""
    return f"key{xxh3_64_hexdigest(repr(row).encode())}"


@once
def shown(lake):
    both = "SELECT id, status, kept_id, NULL AS text FROM decisions UNION ALL"
    rows = crawlsift.sql(lake, f"{both} SELECT id, NULL, NULL, text FROM trimmed")
    outcomes = {row["id"]: (row["status"], row["kept_id"]) for row in rows if row["status"]}
    return outcomes, {row["id"]: row["text"] for row in rows if not row["status"]}


class LakeModel(RuleBasedStateMachine):
    """A source and a crawl are each a list of shards, which are lists of rows."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.lake = self.folder / "lake"
        self.sources, self.crawls, self.published, self.trimmed = {}, {}, {}, {}
        self.rules, self.forgotten, self.taken = {}, set(), set()
        self.settings = {"threshold": 0.8, "shingle_size": 5, "scope": "lake", "keep": "first"}

    def teardown(self):
        shutil.rmtree(self.folder)

    def rows(self, *names):
        return [row for name in names or self.crawls for own in self.crawls[name] for row in own]

    def is_covered(self, row):
        return any(covers(key, rule, row) for key, rule in self.rules.items())

    def take(self, name, keep_missing=False):
        source, before = self.sources[name], self.crawls.get(name, [])
        is_replaced = source != before[: len(source)]
        self.crawls[name] = source + before[len(source) :] * (keep_missing and not is_replaced)
        self.forgotten -= {row for shard in source for row in shard}
        self.taken.add(name)

    def learn_copies(self, names):
        """A page's rule takes in a text of which a crawl has another copy on the page's host."""
        for kind, url in self.rules:
            for rows in map(self.rows, names if kind == "urls" else ()):
                own = {row.text for row in rows if row.url == url and (row.text or "").strip()}
                host = url.split("/")[2]
                left = {row.text for row in rows if row.host == host and not self.is_covered(row)}
                old = self.rules[kind, url]
                self.rules[kind, url] = old._replace(copies=old.copies | own & left)

    def honour_rules(self):
        """A source is read again if it has the file of a forgotten row that no rule covers."""
        for name in self.crawls.keys() & self.sources.keys():
            there = (row for own in self.crawls[name][: len(self.sources[name])] for row in own)
            if any(row in self.forgotten and not self.is_covered(row) for row in there):
                self.take(name, keep_missing=True)
        self.learn_copies(self.taken & self.crawls.keys())
        self.taken.clear()
        self.forgotten = {r for r in self.rows() if r in self.forgotten or self.is_covered(r)}

    def ranking(self):
        names = sorted(self.crawls, reverse=self.settings["order"] == "newest")
        tiers = [*self.settings["priority"], "*"]
        return dict.fromkeys(name for glob in tiers for name in names if fnmatchcase(name, glob))

    def assert_as_brute_force(self):
        self.honour_rules()
        ranked, templates, chosen = [], {}, self.settings
        for name in self.ranking():
            rows = self.rows(name)
            texts, hosts = self.texts(rows), [row.host for row in rows]
            lines = oracle.boilerplate(texts, hosts)
            templates |= dict.fromkeys((row.id for row in rows), lines)
            ignores = chosen["boilerplate"] == "ignore"
            signed = oracle.contents(texts, hosts) if ignores else texts
            own = [
                pair_rule.Page(
                    row.id,
                    text,
                    row.host.removeprefix("www."),
                    chosen["duplicate_key"] and row.url,
                    lines if ignores else set(),
                    content,
                )
                for row, text, content in zip(rows, texts, signed, strict=True)
            ]
            if chosen["keep"] == "longest":
                own.sort(key=lambda page: -len(page.text or ""))
            elif chosen["duplicate_key"] and chosen["order"] == "newest":
                own.reverse()
            ranked.append(own)
        if chosen["scope"] == "lake":
            ranked = [[page for own in ranked for page in own]]
        clean, self.published = cache(self.clean_run), {}
        for own in ranked:
            self.published |= pair_rule.decide(own, chosen, lambda id: clean()[id][1])
        self.published |= {row.id: ("rejected", None) for row in self.forgotten}
        self.trimmed = {}
        for own in ranked:
            kept = [page[:2] for page in own if self.published[page.id][0] == "kept"]
            self.trimmed |= cutting.trimmed(kept, templates=templates, **self.settings)
        self.assert_shown()

    def texts(self, rows):
        return [None if row in self.forgotten else row.text for row in rows]

    def clean_run(self):
        """The outcomes that one ingest into a new lake gives."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for name in self.crawls:
            ids, urls, _ = zip(*self.rows(name), strict=True)
            write_crawl(folder / name, self.texts(self.rows(name)), id=ids, url=urls)
        sources = [folder / name for name in self.crawls]
        crawlsift.ingest(folder / "lake", sources, settings=self.settings | {"trim": "none"})
        return outcomes(folder / "lake")

    def assert_shown(self):
        decided, trimmed = shown(self.lake)
        assert decided == self.published
        assert trimmed == self.trimmed

    def assert_settled(self):
        self.assert_as_brute_force()
        assert crawlsift.status(self.lake)["pending"] == {}
        if self.rules:
            copies = (pq.ParquetFile(path).read() for path in self.lake.glob("data/documents/*"))
            held = {Row(*map(row.get, Row._fields)) for copy in copies for row in copy.to_pylist()}
            assert held == {
                r._replace(text=None) if r in self.forgotten else r for r in self.rows()
            }
            staying = {own_key(row) for row in self.rows() if row not in self.forgotten}
            if gone := {*map(own_key, self.forgotten)} - staying:
                assert holders(self.lake, "|".join(gone)) == []

    def run(self, command, *arguments):
        before = snapshot(self.lake)
        foreseen = command(self.lake, *arguments, dry_run=True)
        assert snapshot(self.lake) == before
        done = command(self.lake, *arguments)
        if not any(kind == "urls" for kind, _ in self.rules):  # whose copies show only once read
            assert done["signed"] == {name: len(s) for name, s in foreseen["would_sign"].items()}
            assert done["decided"] == foreseen["would_decide"]
            assert done["trimmed"] == foreseen["would_trim"]
        self.assert_settled()

    @initialize(
        names=st.lists(NAMES, min_size=1, max_size=2, unique=True),
        seed=SEEDS,
        chosen=st.fixed_dictionaries(RANKS | SWITCHES | {"trim": TRIMS}),
        takedown=st.tuples(*TAKEDOWN.values()) | st.none(),
    )
    def start(self, names, seed, chosen, takedown):
        self.settings |= chosen
        crawlsift.init(self.lake, settings=NO_GRACE | chosen)
        for n, name in enumerate(names):
            self.change_source(name, seed + n, 2)
        self.ingest(names[:1])
        if takedown:
            self.forget(*takedown)
        if names[1:]:
            self.ingest(names[1:])

    @rule(name=NAMES, seed=SEEDS, shards=SHARDS)
    def ingest_new_version(self, name, seed, shards):
        self.change_source(name, seed, shards)
        self.ingest([name])

    @rule(name=NAMES, seed=SEEDS, shards=SHARDS)
    def change_source(self, name, seed, shards):
        """An id tells the shard, since a crawl may keep one that its source has lost."""
        texts = templated_texts(seed, 22, families=2)
        bounds = [len(texts) * n // shards for n in range(shards + 1)]
        self.sources[name] = [
            [
                Row(f"{name}-{shard}-{n}", url_of(n, seed), texts[n])
                for n in range(*bounds[shard : shard + 2])
            ]
            for shard in range(shards)
        ]
        rows = [row for shard in self.sources[name] for row in shard]
        ids, urls, _ = zip(*rows, strict=True)
        if name in "ac":
            notes = list(map(own_key, rows))
            write_crawl(self.folder / name, texts, shards, id=ids, url=urls, note=notes)
            return
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir()
        for number, shard in enumerate(self.sources[name]):
            lines = (json.dumps(row._asdict() | {"seen": {own_key(row): 1}}) for row in shard)
            (self.folder / name / f"{number}.jsonl").write_text("\n".join(lines))

    @precondition(lambda self: self.sources)
    @rule(data=st.data())
    def delete_source(self, data):
        name = data.draw(st.sampled_from(sorted(self.sources)))
        shutil.rmtree(self.folder / name)
        del self.sources[name]

    @rule(names=st.lists(NAMES, unique=True))
    def ingest(self, names):
        names = [name for name in names if name in self.sources]
        for name in names:
            self.take(name)
        self.run(crawlsift.ingest, [self.folder / name for name in names])

    @precondition(lambda self: self.crawls)
    @rule(data=st.data())
    def remove(self, data):
        name = data.draw(st.sampled_from(sorted(self.crawls)))
        del self.crawls[name]
        self.run(crawlsift.remove, name)

    @rule(edit=EDITS, then_ingest=st.booleans())
    def change_a_setting(self, edit, then_ingest):
        crawlsift.init(self.lake, settings=dict([edit]))
        self.settings.update([edit])
        self.assert_shown()
        if then_ingest:
            self.run(crawlsift.ingest)

    @rule(**TAKEDOWN)
    def forget(self, kind, at, with_duplicates):
        if with_duplicates:
            self.run(crawlsift.ingest)
        rows = self.rows() or [Row("b-0-1", url_of(at, 0), None)]
        row = rows[at % len(rows)]
        key = kind, {"ids": row.id, "urls": row.url, "hosts": row.host.removeprefix("www.")}[kind]
        rule = self.rules.get(key, Rule())
        own, rest = self.texts_and_duplicates(key, rule)
        at_url = {row.text for row in rows if row.url == key[1] and (row.text or "").strip()}
        rule = rule._replace(spared=rule.spared | rest, copies=rule.copies | at_url & own)
        wider = Rule(rule.texts | own | rule.spared, copies=rule.copies)
        self.rules[key] = wider if with_duplicates else rule
        covered = sum(covers(key, self.rules[key], row) for row in self.rows())
        done = crawlsift.forget(self.lake, **{kind: key[1]}, with_duplicates=with_duplicates)
        assert done["finished"] and sum(done["forgotten"].values()) == covered
        self.assert_settled()

    def texts_and_duplicates(self, key, rule):
        """Of the rows that a rule covers, and of the others in the clusters of those texts."""
        rows, outcomes = self.rows(), self.published
        blank = {None, *(row.text for row in rows if outcomes[row.id][0] == "empty")}
        own = {row.text for row in rows if covers(key, rule, row)} - blank
        clustered = [row for row in rows if outcomes[row.id][0] in ("kept", "exact", "near")]
        cluster_of = {row: outcomes[row.id][1] or row.id for row in clustered}
        clusters = {cluster_of[row] for row in clustered if row.text in own}
        left = {cluster_of[r] for r in clustered if not covers(key, rule, r)}
        return own, {row.text for row in clustered if cluster_of[row] in clusters & left}

    @precondition(lambda self: self.rules)
    @rule(data=st.data())
    def undo(self, data):
        kind, value = key = data.draw(st.sampled_from(sorted(self.rules)))
        del self.rules[key]
        done = crawlsift.forget(self.lake, **{kind: value}, undo=True)
        self.assert_settled()
        waiting = [row for row in self.forgotten if not self.is_covered(row)]
        assert sum(done["unrestored"].values()) == len(waiting)

    @rule(kind=st.sampled_from(LOSABLE), at=SEEDS)
    def lose_a_file_and_ingest(self, kind, at):
        if files := sorted(self.lake.glob(f"data/{kind}/*")):
            delete(files[at % len(files)])
        crawlsift.ingest(self.lake)
        self.assert_as_brute_force()
        assert crawlsift.check(self.lake, all=True)["faults"] == []


def url_of(n, seed):
    """Some repeat within a crawl, and some between two."""
    return (
        f"https://{'www.' * (n % 3 == 1)}site{n % 3}.example/{(n + 3 * seed) % 18 + seed % 2 * 9}"
    )


def sharing_databases():
    """Starting DuckDB is a fifth of a run this small. Here runs share it as a run's tasks do."""
    start, databases, arenas = Context.__init__, {}, []

    def sharing(run, *arguments, **options):
        start(run, *arguments, **options)
        run.idle_databases, run.idle_arenas = databases, arenas

    return mock.patch.object(Context, "__init__", sharing)


def explore(histories, steps):
    """Beside its `steps`, a history begins with one or two ingests and perhaps a takedown."""
    options = settings(
        max_examples=histories,
        stateful_step_count=steps,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    packing = mock.patch("crawlsift.pipeline.ingest.batching.MANY_SMALL_SHARDS", MANY_SHARDS)
    with sharing_databases(), packing:
        run_state_machine_as_test(LakeModel, settings=options)
