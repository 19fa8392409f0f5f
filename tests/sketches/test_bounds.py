import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from crawlsift.sketches.bounds import certain
from crawlsift.sketches.expression import crawls_in, parse
from crawlsift.sketches.sketch import Sketch

NAMES = "abcd"


def random_expression(rng, depth=3):
    if not depth or rng.random() < 0.2:
        return rng.choice(NAMES)
    parts = [random_expression(rng, depth - 1) for _ in range(rng.randint(2, 3))]
    return "(" + f" {rng.choice('|&-')} ".join(parts) + ")"


@pytest.mark.parametrize("with_origins", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_bounds_always_hold_the_size_of_python_sets(seed, with_origins):
    rng = random.Random(seed)
    sets = {name: set(rng.sample(range(40), rng.choice([0, 3, 20, 38]))) for name in NAMES}
    first = {key: name for name in rng.sample(NAMES, len(NAMES)) for key in sets[name]}
    sketches = {}
    for name, keys in sets.items():
        counts = Counter(first[key] for key in keys)
        own = {name: counts.pop(name, 0)}
        origins = dict(counts) | own if with_origins else {}
        made = Sketch.of(np.array(list(keys), np.uint64), 2, "test").with_count(len(keys))
        sketches[name] = Sketch.from_arrow(replace(made, origins=origins).to_arrow())
    for _ in range(100):
        text = random_expression(rng)
        parsed = parse(text, NAMES)
        low, high = certain(parsed, {name: sketches[name] for name in crawls_in(parsed)})
        assert low <= len(eval(text, dict(sets))) <= high, text
