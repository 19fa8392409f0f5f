"""The whole rule by which documents are decided, as docs/settings.md states it, in plain Python.

Unlike brute force it misses what the product misses, so it pins the windows and bounds.
It shares with the product only the signatures, which are pinned by themselves.
"""

from collections import defaultdict
from functools import cache
from math import comb

import numpy as np
import oracle

WINDOW, MOST_VERIFIED = 128, 32


@cache
def least_equal(threshold, hashes):
    """The highest cut on equal minima that loses at most 0.1% of pairs at the threshold."""
    lost = 0
    for equal in range(hashes):
        lost += comb(hashes, equal) * threshold**equal * (1 - threshold) ** (hashes - equal)
        if lost > 0.001:
            return equal
    return hashes


def decide(crawls, signature_of, bands, rows, threshold=0.8, verify="exact", key_of=None):
    """`crawls` are lists of (id, text) in rank order. Gives each id's status and witness.

    `key_of` has each id's value of `duplicate_key`, if that is set.
    """
    fates, originals, buckets = {}, {}, defaultdict(list)
    names, sets, signatures, kept = [], [], [], set()

    def equal(a, b):
        return int(np.count_nonzero(signatures[a] == signatures[b]))

    def neighbours(keys):
        crowded = {}  # for each, whether all its buckets in common are
        for members in map(buckets.__getitem__, keys):
            for other in kept.intersection(members[:WINDOW] + members[-WINDOW:]):
                crowded[other] = crowded.get(other, True) and len(members) > MOST_VERIFIED
        return crowded

    def by_jaccard(own, crowded):
        hashes = len(signatures[own])
        if verify != "exact":
            least = threshold * (verify == "signature")
            return min((o for o in crowded if equal(own, o) / hashes >= least), default=None)
        cut, likely = least_equal(threshold, hashes), []
        for other in crowded:
            smaller, larger = sorted([len(sets[own]), len(sets[other])])
            if smaller / larger >= threshold and (same := equal(own, other)) >= cut:
                likely.append((crowded[other], -same, other))
        for other in sorted(other for *_, other in sorted(likely)[:MOST_VERIFIED]):
            shared = len(sets[own] & sets[other])
            if shared / (len(sets[own]) + len(sets[other]) - shared) >= threshold:
                return other
        return None

    def by_equality(own, crowded):
        return min(crowded, default=None)

    texts = {}
    for crawl in crawls:
        # A dropped document holds its place in a bucket only while its own crawl is decided.
        for members in buckets.values():
            members[:] = [member for member in members if member in kept]
        for name, text in crawl:
            if not (text or "").strip():
                fates[name] = ("empty", None)
            elif text in originals and key_of is None:
                witness = fates[originals[text]][1]
                fates[name] = ("near", witness) if witness else ("exact", originals[text])
            else:
                originals[text], own, signature = name, len(names), signature_of[name]
                names.append(name)
                texts[own] = text
                sets.append(set(map(hash, oracle.shingles(text))))
                signatures.append(np.array(signature))
                keys = [(n, *signature[n * rows : (n + 1) * rows]) for n in range(bands)]
                measures = [(by_jaccard, keys)]
                if key_of is not None:
                    by_key = [("key", key_of[name])] if key_of[name] else []
                    measures[:0] = (by_equality, [("copy", text)]), (by_equality, by_key)
                found = (measure(own, neighbours(keys)) for measure, keys in measures)
                witness = next((other for other in found if other is not None), None)
                if witness is None:
                    kept.add(own)
                    fates[name] = ("kept", None)
                else:
                    fates[name] = ("exact" if texts[witness] == text else "near", names[witness])
                for key in (key for _, keys in measures for key in keys):
                    buckets[key].append(own)
    return fates
