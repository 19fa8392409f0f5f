"""Compiles what signing and verifying need, bar the normalizer, in the order that a run does."""

import gc
import sys

import numpy as np

from crawlsift.measures.measures import Measures
from crawlsift.minhash.signing import compile_signing
from crawlsift.pipeline.decide.attempts import no_attempts
from crawlsift.pipeline.decide.candidates import buckets_of, choose_batch, compiled, scratch_for
from crawlsift.pipeline.decide.rule import Decisions, Trial, decide
from crawlsift.pipeline.decide.screen import MEMBERSHIP
from crawlsift.settings import Settings


def precompile(settings: Settings) -> None:
    """Each kernel is called with no documents, in arrays of the types that it will be given."""
    compile_signing(settings.text_options)
    nobody, flags = np.empty(0, np.int64), np.zeros(1, np.bool_)
    buckets, trials = buckets_of(np.empty(0, MEMBERSHIP), 1), []
    for measure in Measures(settings).all:
        screen, _ = measure.screen(1, lambda take: None)
        choose = compiled(choose_batch, [screen])
        choose(buckets, nobody, flags, screen, nobody, 0, flags, scratch_for(1))
        loaded = measure.load(screen, flags, lambda *_: None, lambda _: np.empty(0, np.uint64))
        trials.append(Trial(buckets, screen, loaded, scratch_for(1), flags, False, 0.0))
    scores, numbers = np.empty(0), np.empty(0, np.int32)
    decisions = Decisions(
        flags,
        numbers,
        np.empty(0, np.uint8),
        scores,
        scores,
        flags,
        numbers.reshape(0, 1),
    )
    compiled(decide, [trial.screen for trial in trials])(
        tuple(trials), nobody, decisions, no_attempts(0, 1, 1)
    )


if __name__ == "__main__":
    gc.disable()
    precompile(Settings.model_validate_json(sys.argv[1]))
