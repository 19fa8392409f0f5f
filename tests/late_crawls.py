"""A lake whose earlier crawls keep arriving, changing and going, beside clean runs and the rule."""

import random
import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import rule
from guarded import contents
from lakes import outcomes, words
from oracle import PLAIN

import crawlsift

MENU = "\n".join(words(30, 90_000 + 30 * line) for line in range(4))
CROWDED = 0
BANDING = {"bands": 4, "rows": 2} | PLAIN


def write_files(folder, files):
    """`files` has for each path a list of (id, text, score)."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for path, rows in files.items():
        ids, texts, scores = zip(*rows, strict=True)
        urls = [f"https://site.example/{name}" for name in ids]
        table = pa.table({"id": ids, "url": urls, "text": texts, "score": scores})
        pq.write_table(table, folder / f"{path}.parquet")
    return folder


class History:
    """Each crawl has a few of many topics, so that a change reaches some later crawls only."""

    def __init__(self, folder, seed, settings):
        self.folder, self.settings, self.chance = folder, BANDING | settings, random.Random(seed)
        self.lake, self.made, self.work = folder / "lake", 0, Counter()
        self.crawls = {name: {"m": self.rows(24, 2)} for name in "bdfh"}
        for name in "bf":
            self.crawls[name]["m"] += [self.row(CROWDED) for _ in range(150)]
        crawlsift.ingest(self.lake, map(self.write, self.crawls), settings=self.settings)

    def row(self, topic):
        chance, self.made = self.chance, self.made + 1
        if topic == CROWDED:  # on both sides of the threshold
            text = (
                f"{words(100)} {words(chance.choice([9, 13, 14, 15, 16]), 10**6 + 20 * self.made)}"
            )
        else:
            text = words(chance.choice([96, 104]), 1000 * topic + 4 * chance.randrange(6))
            if self.settings["keep_distinct"]:
                text = f"h{chance.randrange(3)} {text}"
            text = f"{MENU}\n{text}" if topic % 2 else f"{text}\nOn topic {topic}."
        return f"page-{self.made}", text, chance.randrange(5)

    def rows(self, count, topics):
        chosen = self.chance.sample(range(1, 9), topics)
        return [self.row(self.chance.choice(chosen)) for _ in range(count)]

    def write(self, name):
        return write_files(self.folder / "crawls" / name, self.crawls[name])

    def step(self):
        chance = self.chance
        kind = chance.choice(["late", "late", "shard", "remove", "delete", "id", "score", "text"])
        name = chance.choice("aceg" if kind == "late" else sorted(self.crawls)[:3])
        if kind == "remove" and len(self.crawls) > 3:
            del self.crawls[name]
            return crawlsift.remove(self.lake, name)
        files = self.crawls.setdefault(name, {})
        if kind in ("late", "shard", "remove"):
            topic = chance.choice([CROWDED, chance.randrange(1, 9), 10 + self.made])
            files[chance.choice("az")] = [self.row(topic) for _ in range(chance.choice([2, 12]))]
        else:
            rows = files[chance.choice(sorted(files))]
            at = chance.choice([0, len(rows) - 1, chance.randrange(len(rows))])
            old, new = rows[at], self.row(chance.randrange(9))
            rows[at] = {
                "id": (new[0], *old[1:]),
                "text": (old[0], new[1], old[2]),
                "score": (*old[:2], 9),
            }.get(kind, old)
            if kind == "delete" and len(rows) > 1:
                del rows[at]
        return crawlsift.ingest(self.lake, self.write(name))

    def go(self, steps, clean_every):
        for step in range(1, steps + 1):
            done = self.step()
            self.work.update(
                {key: len(done[key]) for key in ("decided", "carried", "carried_cuts")}
            )
            if PLAIN.items() <= self.settings.items():  # the model of the rule knows no more
                assert outcomes(self.lake) == self.by_the_rule()
            if step % clean_every == 0:
                clean = self.folder / f"clean-{step}"
                crawls = [self.folder / "crawls" / name for name in self.crawls]
                crawlsift.ingest(clean, crawls, settings=self.settings)
                assert contents(self.lake) == contents(clean)
        return self.work

    def by_the_rule(self):
        order = {"first": lambda row: 0, "longest": lambda row: -len(row[1])}.get(
            self.settings.get("keep", "first"), lambda row: -row[2]
        )
        ranked = [
            [row[:2] for row in sorted((row for f in sorted(files) for row in files[f]), key=order)]
            for _, files in sorted(self.crawls.items())
        ]
        signed = {
            row["id"]: row["signature"] for row in crawlsift.sql(self.lake, "FROM signatures")
        }
        return rule.decide(ranked, signed, self.settings["bands"], self.settings["rows"])
