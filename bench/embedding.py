"""The measure `cosine`: what it finds, what it merges, and what it costs.

    python -m bench.embedding noise|recall|paraphrase|growth [--corpus CRAWLS] [--cosine 0.95]

noise       retsim on different pages of four templates, and on copies with random edits
recall      the candidates among minilm's vectors of real sentences, beside brute force
paraphrase  minilm on the model-labelled instructions of instructions.tsv
growth      100,000 to a million random vectors in a column, a tenth of them near an earlier one

Needs the extra `retsim`. recall and paraphrase download minilm.
"""

import csv
import random
import string
import time
from collections import defaultdict
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import crawlsift
from bench import product
from bench.measure import MB, folder_bytes, print_table
from bench.run import default_corpus
from bench.workspace import argument_parser, progress, scratch
from crawlsift.measures.embedding import measure_for
from crawlsift.settings import Settings

TEMPLATES = (
    "https://www.postgresql.org/",
    "https://docs.kernel.org/",
    "https://doc.rust-lang.org/std/",
    "https://docs.djangoproject.com/",
)
PAGES_A_TEMPLATE, SENTENCES, DIMENSIONS, WINDOW = 40, 6000, 128, 128
ABOVE_ROUNDING = 0.003  # so that pairs still reach the threshold as int8


def pages(crawls, prefix, count):
    """No two have the same last part of the URL."""
    select = """SELECT arg_min(text, url) FROM read_parquet($files)
        WHERE starts_with(url, $prefix) AND length(text) BETWEEN 1000 AND 12000
        GROUP BY split_part(url, '/', -1) ORDER BY md5(min(url)) LIMIT $count"""
    given = {"files": f"{crawls}/2026-02-01/*.parquet", "prefix": prefix, "count": count}
    return [text for (text,) in duckdb.execute(select, given).fetchall()]


def edited(text, share, chance):
    """That share of the characters is replaced, lost, or followed by another."""

    def edit(character):
        other = chance.choice(string.ascii_lowercase.replace(character, ""))
        return chance.choice([other, "", character + other])

    return "".join(edit(each) if chance.random() < share else each for each in text)


def embedded(model, texts):
    """Their vectors, and the CPU-seconds for 1,000 once the model is loaded."""
    measure = measure_for(Settings(embedding=model))
    measure.features(pa.array(["Load the model."]))
    started = time.process_time()
    measure.features(pa.array(texts))
    seconds = (time.process_time() - started) / len(texts) * 1000
    characters = sum(map(len, texts)) / len(texts)
    print(f"{model}: {seconds:.1f} CPU-s for 1,000 texts of {characters:,.0f} characters")
    return measure.vectors(pa.array(texts)).to_pylist()


def unit(vectors):
    rows = np.array([np.frombuffer(vector, np.int8) for vector in vectors], np.float64)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def witnesses(texts, **settings):
    """Templates are compared, since a misspelt one is not recognized."""
    table = pa.table({"text": texts})
    found = crawlsift.dedupe(table, annotate=True, settings={"boilerplate": "compare"} | settings)
    return found["kept_row"].to_pylist()


def greedy(vectors, cosine):
    """By brute force, with no second check."""
    rows, kept, found = unit(vectors), [], []
    for at, row in enumerate(rows):
        near = np.flatnonzero(rows[kept] @ row >= cosine)
        found.append(kept[near[0]] if len(near) else None)
        kept += [at] * (not len(near))
    return found


def noise(crawls):
    originals = [text for prefix in TEMPLATES for text in pages(crawls, prefix, PAGES_A_TEMPLATE)]
    count, chance, shares = len(originals), random.Random(1), (0.1, 0.15)
    texts = originals + [edited(text, share, chance) for share in shares for text in originals]
    vectors = embedded("retsim", texts)
    embedded("minilm", originals)
    methods = {
        "Default": lambda rows: witnesses([texts[n] for n in rows]),
        "RETSim alone, at 0.9": lambda rows: greedy([vectors[n] for n in rows], 0.9),
        "retsim": lambda rows: witnesses([texts[n] for n in rows], embedding="retsim"),
        "minilm": lambda rows: witnesses([texts[n] for n in rows], embedding="minilm"),
    }
    table = []
    for name, method in methods.items():
        copies = []
        for first in range(count, len(texts), count):
            found = method([*range(count), *range(first, first + count)])
            copies.append(sum(found[count + n] in {n, found[n]} - {None} for n in range(count)))
        table.append([name, sum(each is not None for each in found[:count]), *copies])
    print_table([f"Of {count}", "Merged", *(f"Found at {share:.0%}" for share in shares)], table)

    stubs = pages(crawls, "https://doc.rust-lang.org/core/arch/", 200)
    merged = [
        sum(each is not None for each in witnesses(stubs, embedding=model))
        for model in ("", "retsim")
    ]
    print(f"Of {len(stubs)} pages on one CPU instruction each, merged by default and by retsim:")
    print(*merged)


def sentences(crawls):
    """Whole pages of three releases of one manual, so that many sentences were reworded."""
    select = r"""SELECT sentence FROM (
            SELECT url, trim(unnest(regexp_split_to_array(text, '\. |\n'))) AS sentence
            FROM read_parquet($files) WHERE starts_with(url, $prefix))
        WHERE regexp_full_match(sentence, '[A-Z][ -~]{40,200}')
        GROUP BY sentence ORDER BY min(md5(url)), sentence LIMIT $count"""
    given = {"files": f"{crawls}/*/*.parquet", "prefix": TEMPLATES[0], "count": SENTENCES}
    return [text for (text,) in duckdb.execute(select, given).fetchall()]


def share_in_windows(keys, later, earlier):
    """Of these pairs, as if no document had been dropped."""
    sizes, positions = defaultdict(int), []
    for own in keys.tolist():
        positions.append({key: sizes[key] for key in own})
        for key in own:
            sizes[key] += 1

    def meet(ours, theirs):
        shared = ours.keys() & theirs.keys()
        return any(theirs[key] < WINDOW or ours[key] - theirs[key] <= WINDOW for key in shared)

    return np.mean([meet(positions[a], positions[b]) for a, b in zip(later, earlier, strict=True)])


def recall(crawls):
    texts = sentences(crawls)
    embedded("retsim", texts[:500])
    vectors = embedded("minilm", texts)
    texts, vectors = zip(*(p for p in zip(texts, vectors, strict=True) if p[1]), strict=True)
    rows, table = unit(vectors), []
    near = [np.flatnonzero(rows[:at] @ row >= 0.7) for at, row in enumerate(rows)]
    later, earlier = np.repeat(np.arange(len(rows)), list(map(len, near))), np.concatenate(near)
    cosines = np.einsum("ij,ij->i", rows[later], rows[earlier])
    for cosine in (0.95, 0.9, 0.85, 0.8, 0.7):
        measure = measure_for(Settings(embedding="minilm", cosine=cosine))
        keys = measure.keys(measure.features(pa.array(texts))).keys.reshape(len(texts), -1)
        pairs = cosines >= cosine
        closest = pairs & (cosines < cosine + 0.01)
        shares = (share_in_windows(keys, later[own], earlier[own]) for own in (pairs, closest))
        found = witnesses(texts, embedding="minilm", cosine=cosine)
        kept = np.array([each is None for each in found])
        missed = len(set(later[pairs & kept[later] & kept[earlier]]))
        figures = [f"{pairs.sum():,}", *(f"{share:.1%}" for share in shares)]
        table.append([cosine, keys.shape[1], *figures, f"{(~kept).sum():,}", missed])
    header = ["Keys", "Pairs", "Candidates", "Within 0.01 of it", "Drops", "Drops missed"]
    print_table([f"cosine, {len(texts):,} sentences", *header], table)


def paraphrase():
    with Path(__file__).with_name("instructions.tsv").open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    choices = [{}, {"token_level": "char", "shingle_size": 3, "threshold": 0.5}]
    choices += [{"embedding": "minilm", "cosine": cosine} for cosine in (0.8, 0.85, 0.9, 0.95)]

    def dropped(column, settings):
        texts = [row[name] for name in ("instruction", column) for row in rows]
        return sum(each is not None for each in witnesses(texts, **settings))

    table = [[s or "Default", dropped("reworded", s), dropped("changed", s)] for s in choices]
    print_table([f"Of {len(rows)}", "Reworded found", "Changed merged"], table)


def write_vectors(folder, count, cosine):
    """Each shard's last tenth lies at that cosine from its first."""
    folder.mkdir()
    for first in range(0, count, size := 50_000):
        rows = np.random.default_rng(first).standard_normal((size, DIMENSIONS), np.float32)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        sources, aside = rows[: size // 10], rows[-size // 10 :]
        aside -= sources * (sources * aside).sum(axis=1, keepdims=True)
        aside *= (1 - cosine**2) ** 0.5 / np.linalg.norm(aside, axis=1, keepdims=True)
        aside += cosine * sources
        numbers = np.rint(rows * (127 / np.abs(rows).max(axis=1, keepdims=True))).astype(np.int8)
        columns = {
            "text": [f"row {n}" for n in range(first, first + size)],
            "vector": pa.FixedSizeListArray.from_arrays(numbers.ravel(), DIMENSIONS),
        }
        pq.write_table(pa.table(columns), folder / f"{first:07}.parquet")


def growth(cosine):
    table = []
    for count in (50_000, 100_000, 1_000_000):  # the first may compile
        with scratch() as folder:
            write_vectors(folder / "crawl", count, cosine + ABOVE_ROUNDING)
            options = ["--set", "embedding=column:vector", "--set", f"cosine={cosine}"]
            cost, _ = product.ingest(folder / "lake", folder / "crawl", *options)
            select = "SELECT count(*) AS drops FROM decisions WHERE measure = 'cosine'"
            found = product.query(folder / "lake", select)[0]["drops"] / (count // 10)
            sizes = (f"{size / MB:,.0f}" for size in (cost.peak, folder_bytes(folder / "lake")))
            times = f"{cost.cpu:.1f}", f"{cost.cpu / count * 1e6:.0f}"
            table.append([f"{count:,}", *times, *sizes, f"{found:.1%}"])
            progress(" ".join(table[-1]))
    print_table(["Vectors", "CPU s", "µs each", "Peak MB", "Lake MB", "Found"], table[1:])


def main():
    parts = {
        "noise": lambda args: noise(args.corpus or default_corpus()),
        "recall": lambda args: recall(args.corpus or default_corpus()),
        "paraphrase": lambda args: paraphrase(),
        "growth": lambda args: growth(args.cosine),
    }
    parser = argument_parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--corpus", type=Path, metavar="CRAWLS", help="a folder of crawls")
    parser.add_argument("--cosine", type=float, default=0.95, help="the setting, for growth")
    args = parser.parse_args()
    parts[args.part](args)


if __name__ == "__main__":
    main()
