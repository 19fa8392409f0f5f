"""The whole rule by which documents are decided, as docs/duplicates.md states it, in plain Python.

Unlike brute force it misses what the product misses, so it pins the windows and bounds.
It shares with the product only the hashes and the signatures, which are pinned by themselves.
"""

from collections import defaultdict
from functools import cache
from math import comb

import numpy as np
import oracle

from crawlsift.text.reference import shingle_set

WINDOW, MOST_VERIFIED = 128, 32


@cache
def least_equal(threshold, hashes, loss=0.001):
    """The highest cut on equal minima that loses at most that share of pairs at the threshold."""
    lost = 0
    for equal in range(hashes):
        lost += comb(hashes, equal) * threshold**equal * (1 - threshold) ** (hashes - equal)
        if lost > loss:
            return equal
    return hashes


class Contained:
    """A text as `containment` sees it, from the hashes of its shingles."""

    def __init__(self, hashes):
        def limit(wanted):
            return min(wanted * 2**32 // len(hashes), 2**32) * 2**32 - 1

        self.hashes, offered = hashes, min(max(len(hashes) // 8, 32), 640)
        self.sample = sorted(value for value in hashes if value <= limit(max(offered, 128)))
        self.keys, self.limit = self.sample[:offered], limit(16_384)
        self.width = -(-min(len(hashes), 16_384) // 8) * 64
        self.bits = {self.bit_of(value) for value in hashes if value <= self.limit}

    def bit_of(self, value):
        return value % 2**32 * self.width // 2**32

    def unlikeness(self, other, share):
        """None if the screen turns the pair away."""
        ours, theirs, looked, absent = len(self.hashes), len(other.hashes), 0, 0
        for looked, value in enumerate((v for v in self.sample[:128] if v <= other.limit), 1):
            absent += other.bit_of(value) not in other.bits
            if looked - absent < least_equal(share, looked, 0.0002):
                return None
            if ours - absent < int(share * ours):
                return None
        order = 1024 * absent // max(looked, 1), 1024 * ours // (ours + theirs)
        return order if theirs / ours >= share else None


def decide(
    crawls, signature_of, bands, rows, threshold=0.8, verify="exact", key_of=None, containment=None
):
    """`crawls` are lists of (id, text) in rank order. Gives each id's status and witness.

    `key_of` has each id's value of `duplicate_key`, if that is set.
    """
    outcomes, originals, buckets = {}, {}, defaultdict(list)
    names, sets, signatures, kept = [], [], [], set()

    def equal(a, b):
        return int(np.count_nonzero(signatures[a] == signatures[b]))

    def neighbours(keys):
        crowded = {}  # for each, whether all its buckets in common are
        for key, members in ((key, buckets[key]) for key in keys):
            is_copy = isinstance(key, tuple) and key[0] == "copy"  # which are never missed
            seen = members if is_copy else members[:WINDOW] + members[-WINDOW:]
            for other in kept.intersection(seen):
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

    def by_containment(own, crowded):
        ours = contained[own]
        ranked = ((crowded[o], ours.unlikeness(contained[o], containment), o) for o in crowded)
        likely = sorted(each for each in ranked if each[1])[:MOST_VERIFIED]
        for other in sorted(other for *_, other in likely):
            if len(ours.hashes & contained[other].hashes) / len(ours.hashes) >= containment:
                return other
        return None

    texts, contained = {}, {}
    for crawl in crawls:
        # A dropped document holds its place in a bucket only while its own crawl is decided.
        for members in buckets.values():
            members[:] = [member for member in members if member in kept]
        for name, text in crawl:
            if not (text or "").strip():
                outcomes[name] = ("empty", None)
            elif text in originals and key_of is None:
                witness = outcomes[originals[text]][1]
                outcomes[name] = ("near", witness) if witness else ("exact", originals[text])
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
                if containment:
                    contained[own] = Contained(shingle_set(text))
                    measures.append((by_containment, contained[own].keys[:8]))
                found = (measure(own, neighbours(keys)) for measure, keys in measures)
                witness = next((other for other in found if other is not None), None)
                if witness is None:
                    kept.add(own)
                    outcomes[name] = ("kept", None)
                else:
                    outcomes[name] = ("exact" if texts[witness] == text else "near", names[witness])
                offered = contained[own].keys[8:] if containment else []
                for key in [*(key for _, keys in measures for key in keys), *offered]:
                    buckets[key].append(own)
    return outcomes
