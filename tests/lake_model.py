"""A lake under any order of ingests, changes, removals, edits, takedowns and damage, beside brute
force."""

import shutil
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import cutting
import oracle
import pyarrow.parquet as pq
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
from lakes import templated_texts, write_crawl
from reading_once import once

import crawlsift
from crawlsift.engine.run import Run

NAMES = st.sampled_from(["a", "b", "c", "é"])
SEEDS = st.integers(0, 30)
SHARDS = st.integers(1, 3)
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
    + [("boilerplate", "ignore"), ("boilerplate", "compare")]
    + [("trim_min_bytes", 0), ("trim_min_tokens", 7)]
) | st.one_of(st.tuples(st.just(name), each) for name, each in (RANKS | {"trim": TRIMS}).items())
TAKEDOWN = {
    "kind": st.sampled_from(["urls", "ids", "hosts"]),
    "at": st.integers(0, 65),
    "with_duplicates": st.booleans(),
}
LOSABLE = ["templates", "signatures", "keys", "decisions", "sketches", "cuts", "spans", "units"]
LOSABLE += ["traits", "rules"]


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


def covers(key, rule, row):
    kind, value = key
    own = {"ids": [row.id], "urls": [row.url], "hosts": [row.host, row.host.partition(".")[2]]}
    return value in own[kind] or row.text in rule.texts


def decide_with_keys(documents, threshold, size, compared, keys):
    """As `oracle.decide`, where a copy is tried first, then the key, and then the similarity."""
    fates, kept = {}, []
    for name, text in documents:
        if not (text or "").strip():
            fates[name] = "empty", None
            continue
        own = oracle.shingles(compared[name], size)
        matches = [("exact", k) for k, other, _ in kept if other == text]
        matches += [("near", k) for k, _, _ in kept if keys[k] == keys[name]]
        matches += [("near", k) for k, _, s in kept if len(own & s) / len(own | s) >= threshold]
        fates[name] = matches[0] if matches else ("kept", None)
        kept += [(name, text, own)] * (not matches)
    return fates


@once
def shown(lake):
    both = "SELECT id, status, kept_id, NULL AS text FROM decisions UNION ALL"
    rows = crawlsift.sql(lake, f"{both} SELECT id, NULL, NULL, text FROM trimmed")
    fates = {row["id"]: (row["status"], row["kept_id"]) for row in rows if row["status"]}
    return fates, {row["id"]: row["text"] for row in rows if not row["status"]}


class LakeModel(RuleBasedStateMachine):
    """A source and a crawl are each a list of shards, which are lists of rows."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.lake = self.folder / "lake"
        self.sources, self.crawls, self.published, self.trimmed = {}, {}, {}, {}
        self.rules, self.forgotten = {}, set()
        self.settings = {"threshold": 0.8, "shingle_size": 5, "scope": "lake", "keep": "first"}

    def teardown(self):
        shutil.rmtree(self.folder)

    def rows(self, *names):
        return [row for name in names or self.crawls for own in self.crawls[name] for row in own]

    def is_covered(self, row):
        return any(covers(key, rule, row) for key, rule in self.rules.items())

    def take(self, name, keep_missing=False):
        source, before = self.sources[name], self.crawls.get(name, [])
        self.crawls[name] = source + before[len(source) :] * keep_missing
        self.forgotten -= {row for shard in source for row in shard}

    def honour_rules(self):
        """A source is read again if it has the file of a forgotten row that no rule covers."""
        for name in self.crawls.keys() & self.sources.keys():
            there = (row for own in self.crawls[name][: len(self.sources[name])] for row in own)
            if any(row in self.forgotten and not self.is_covered(row) for row in there):
                self.take(name, keep_missing=True)
        self.forgotten = {r for r in self.rows() if r in self.forgotten or self.is_covered(r)}

    def ranking(self):
        names = sorted(self.crawls, reverse=self.settings["order"] == "newest")
        tiers = [*self.settings["priority"], "*"]
        return dict.fromkeys(name for glob in tiers for name in names if fnmatchcase(name, glob))

    def assert_as_brute_force(self):
        self.honour_rules()
        ranked, compared, templates = [], {}, {}
        for name in self.ranking():
            rows = self.rows(name)
            ids, hosts = [row.id for row in rows], [row.host for row in rows]
            texts = [None if row in self.forgotten else row.text for row in rows]
            own = list(zip(ids, texts, strict=True))
            templates |= dict.fromkeys(ids, oracle.boilerplate(texts, hosts))
            if self.settings["boilerplate"] == "ignore":
                texts = oracle.contents(texts, hosts)
            compared |= zip(ids, texts, strict=True)
            if self.settings["keep"] == "longest":
                own.sort(key=lambda document: -len(document[1] or ""))
            ranked.append(own)
        if self.settings["scope"] == "lake":
            ranked = [[document for own in ranked for document in own]]
        decide, how = oracle.decide, [self.settings["threshold"], self.settings["shingle_size"]]
        how.append(compared)
        if self.settings["duplicate_key"]:
            decide, how = decide_with_keys, [*how, {row.id: row.url for row in self.rows()}]
        self.published = {k: v for own in ranked for k, v in decide(own, *how).items()}
        self.published |= {row.id: ("rejected", None) for row in self.forgotten}
        self.trimmed = {}
        for own in ranked:
            kept = [document for document in own if self.published[document[0]][0] == "kept"]
            self.trimmed |= cutting.trimmed(kept, templates=templates, **self.settings)
        self.assert_shown()

    def assert_shown(self):
        fates, trimmed = shown(self.lake)
        assert fates == self.published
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

    def run(self, command, *arguments):
        before = snapshot(self.lake)
        foreseen = command(self.lake, *arguments, dry_run=True)
        assert snapshot(self.lake) == before
        done = command(self.lake, *arguments)
        assert done["signed"] == {name: len(s) for name, s in foreseen["would_sign"].items()}
        assert done["decided"] == foreseen["would_decide"]
        assert done["trimmed"] == foreseen["would_trim"]
        self.assert_settled()

    @initialize(
        names=st.lists(NAMES, min_size=1, max_size=2, unique=True),
        seed=SEEDS,
        chosen=st.fixed_dictionaries(
            RANKS | {"boilerplate": st.sampled_from(["ignore", "compare"]), "trim": TRIMS}
        ),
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
        ids, urls, _ = zip(*(row for shard in self.sources[name] for row in shard), strict=True)
        write_crawl(self.folder / name, texts, shards, id=ids, url=urls)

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
        rule = rule._replace(spared=rule.spared | rest)
        self.rules[key] = Rule(rule.texts | own | rule.spared) if with_duplicates else rule
        covered = sum(covers(key, self.rules[key], row) for row in self.rows())
        done = crawlsift.forget(self.lake, **{kind: key[1]}, with_duplicates=with_duplicates)
        assert done["finished"] and sum(done["forgotten"].values()) == covered
        self.assert_settled()

    def texts_and_duplicates(self, key, rule):
        """Of the rows that a rule covers, and of the others in the clusters of those texts."""
        rows, fates = self.rows(), self.published
        blank = {None, *(row.text for row in rows if fates[row.id][0] == "empty")}
        own = {row.text for row in rows if covers(key, rule, row)} - blank
        clustered = [row for row in rows if fates[row.id][0] in ("kept", "exact", "near")]
        cluster_of = {row: fates[row.id][1] or row.id for row in clustered}
        clusters = {cluster_of[row] for row in clustered if row.text in own}
        rest = (r for r in clustered if cluster_of[r] in clusters and not covers(key, rule, r))
        return own, {row.text for row in rest}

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
    start, databases, arenas = Run.__init__, {}, []

    def sharing(run, *arguments, **options):
        start(run, *arguments, **options)
        run.idle_databases, run.idle_arenas = databases, arenas

    return mock.patch.object(Run, "__init__", sharing)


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
    with sharing_databases():
        run_state_machine_as_test(LakeModel, settings=options)
