"""Precision and recall against people's judgement, by threshold and kind of shingle.

    python -m bench.labelled PAIRS.parquet

PAIRS has the columns text_a, text_b and label (true if the two were judged equivalent). The
docs use the pairs that Fröbe, Bittner, Potthast and Hagen judged for ECIR 2020: the folder
s3-document-pair-sample of webis-de/ecir20-effect-of-near-duplicates-on-ir-evaluation on GitHub,
as one table, with grades 1 to 3 as true.
"""

import argparse
from pathlib import Path

import pyarrow.parquet as pq

from crawlsift.minhash.sets import jaccard
from crawlsift.text.options import TextOptions

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)
SHINGLES = {
    "1 word": TextOptions(shingle_size=1),
    **{f"{size} words": TextOptions(shingle_size=size) for size in (2, 3, 5, 8, 13)},
    **{
        f"{size} characters": TextOptions(token_level="char", shingle_size=size) for size in (5, 24)
    },
    "5 words, counted": TextOptions(weights="count"),
}


def cell(said, label):
    right = (said & label).sum()
    precision = f"{right / said.sum():.2f}" if said.any() else "-"
    return f"{precision} / {right / label.sum():.2f}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("pairs", type=Path)
    pairs = pq.read_table(parser.parse_args().pairs, columns=["text_a", "text_b", "label"])
    label = pairs["label"].to_numpy()
    print(f"Precision / recall on {len(label)} pairs, {label.sum()} of them judged equivalent\n")
    print("| Shingle | " + " | ".join(map(str, THRESHOLDS)) + " |")
    print("| --- |" + " --- |" * len(THRESHOLDS))
    for name, text_options in SHINGLES.items():
        similarity = jaccard(pairs["text_a"], pairs["text_b"], text_options)
        print(f"| {name} | " + " | ".join(cell(similarity >= t, label) for t in THRESHOLDS) + " |")


if __name__ == "__main__":
    main()
