"""Writers and cleaners that stall anywhere and for any time, on a disk and in S3."""

import os
from contextlib import suppress
from functools import partial

import pytest
from buckets import refusal
from guarded import NO_GRACE, expected, stock_outcomes
from lakes import outcomes
from turns import Turns, stall_once

import crawlsift
from crawlsift.errors import DamageError
from crawlsift.lake.cleanup import clean_up
from crawlsift.lake.lake import Lake
from crawlsift.lake.records import Published, Summaries, blobs
from crawlsift.storage.local import LocalFolder
from crawlsift.storage.opening import open_folder


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    return str(tmp_path / "place") if request.param == "disk" else request.getfixturevalue("s3")


@pytest.fixture
def turns(place, monkeypatch):
    from crawlsift.storage.s3.bucket import Bucket

    open_folder(place).exists()  # a client is made under a lock, so not in steps
    turns = Turns()
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    turns.before_each(monkeypatch, os, "listdir", "scandir", "link", "replace", "unlink")
    turns.before_each(monkeypatch, LocalFolder, "info", "open")
    turns.before_each(monkeypatch, Bucket, "pages", "head", "get", "put", "upload", "delete")
    return turns


def store(lake, contents):
    with lake.folder.staging() as staged:
        staged.write_bytes(contents)
        return lake.store(staged, "summaries")


def show(lake, **files):
    published = Published(summaries=Summaries(tables=files))
    return lake.commit(lambda state: state.model_copy(update={"published": published}))


def clean(url):
    lake = Lake(open_folder(url))
    state = lake.state()
    lake.manifests.settle(state)
    clean_up(lake, state, 0, is_pending=False)


def test_no_order_of_writers_and_cleaners_loses_a_committed_file(place, turns):
    """These writers have no workspace, so that nothing but the protocol protects their file."""
    outcomes = set()

    def write(url):
        lake = Lake(open_folder(url))
        try:
            file = store(lake, b"same")
            show(lake, table=file)
            outcomes.add(f"{file.path.count('.')} dots")
        except DamageError:
            outcomes.add("refused")

    def require_whole(lake):
        assert all(map(lake.is_intact, blobs(lake.state()))), lake.folder.url

    for seed in range(2 if place.startswith("s3") else 60):
        url = f"{place}/{seed}"
        lake = Lake(open_folder(url))
        show(lake, table=store(lake, b"same"))
        show(lake)
        actors = [partial(clean, url), partial(write, url)] * (1 + seed % 2)
        turns.run(seed, actors, partial(require_whole, lake))
        show(lake)
        clean(url)
        assert {file.path.partition("/")[0] for file in lake.folder.walk()} == {"manifests"}
    assert place.startswith("s3") or outcomes == {"1 dots", "2 dots", "refused"}


def test_a_whole_cleaning_passes_just_before_a_manifest_is_written(place, monkeypatch):
    lake = Lake(open_folder(place))
    file = store(lake, b"same")
    stalled = stall_once(
        monkeypatch, type(lake.folder), "write", "manifests", partial(clean, place)
    )
    assert list(blobs(show(lake, table=file))) == [file]
    assert stalled and lake.is_intact(file)


def test_a_whole_commit_passes_just_before_its_file_is_deleted(place, monkeypatch):
    lake = Lake(open_folder(place))
    doomed = store(lake, b"same")

    def commit():
        with pytest.raises(DamageError, match="cleaned up by another run"):
            show(lake, table=doomed)
        lake.remember("f" * 32, Summaries(tables={"table": doomed}))
        assert lake.recall("f" * 32, Summaries) is None
        show(lake, table=store(lake, b"same"))

    stall_once(monkeypatch, type(lake.folder), "delete_once", "data", commit)
    clean(place)
    (file,) = blobs(lake.state())
    assert lake.is_intact(file) and not lake.folder.info(doomed.path)
    assert file.identity == doomed.identity


def test_a_stalled_cleaner_spares_what_another_run_has_published_since(lake, original, monkeypatch):
    again = partial(crawlsift.ingest, lake, original / "b")
    stalled = stall_once(monkeypatch, LocalFolder, "delete", "data/documents", again)
    crawlsift.remove(lake, "b")
    assert stalled and crawlsift.check(lake)["faults"] == []
    assert outcomes(lake) == expected("ab")


def test_a_deletion_that_reaches_s3_after_its_cleaner_has_ended(s3, wire, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    lake, held_up = Lake(open_folder(s3)), []
    first = store(lake, b"same")

    def hold_up_the_first_try(request, real):
        if request.method == "DELETE" and request.path.endswith(first.path) and not held_up:
            held_up.append(real)
            return refusal(504, "GatewayTimeout")
        return None

    wire.answer = hold_up_the_first_try
    clean(s3)
    assert not lake.folder.info(first.path)
    state = show(lake, table=store(lake, b"same"))
    assert held_up[0]().status_code == 204
    assert [lake.folder.read(file.path) for file in blobs(state)] == [b"same"]


def test_a_run_whose_file_is_cleaned_up_before_its_commit_makes_it_again(
    lake, original, monkeypatch
):
    crawlsift.remove(lake, "b")

    def lose_the_signatures():
        known = Lake.open(lake).files_of(Lake.open(lake).state())
        for path in lake.glob("data/signatures/*"):
            if str(path.relative_to(lake)) not in known:
                path.unlink()

    stalled = stall_once(monkeypatch, LocalFolder, "write", "claims", lose_the_signatures)
    crawlsift.ingest(lake, original / "b")
    assert stalled and crawlsift.check(lake)["faults"] == [] and outcomes(lake) == expected("ab")


def test_a_stalled_run_never_puts_older_views_back(lake, original, monkeypatch):
    again = partial(crawlsift.ingest, lake, original / "b")
    real, seen = LocalFolder._place, []

    def place(folder, staged, path, exclusive, **options):
        is_first = path == "views.sql" and not seen
        if is_first:
            seen.append(None)
            again()
        try:
            real(folder, staged, path, exclusive, **options)
        finally:
            if is_first:
                seen.append(stock_outcomes(lake))

    monkeypatch.setattr(LocalFolder, "_place", place)
    crawlsift.remove(lake, "b")
    assert seen[1] == expected("ab")


@pytest.mark.parametrize("is_new", [True, False])
def test_edits_of_the_settings_at_once_all_hold(place, turns, is_new):
    edits = {"threshold": 0.7, "seed": 5, "keep": "longest"}
    for seed in range(2 if place.startswith("s3") else 12):
        url = f"{place}/{seed}"
        if not is_new:
            Lake.create(url)
        writers = [partial(Lake.create, url, dict([edit])) for edit in edits.items()]
        turns.run(seed, writers, longest_turn=1 + seed)
        assert Lake.open(url).settings().model_dump(include=set(edits)) == edits, url
        assert [file.path for file in open_folder(url).walk()] == ["crawlsift.toml"]


def test_a_writer_that_dies_in_an_edit_holds_up_no_other(lake, monkeypatch):
    def die(*arguments, **options):
        raise SystemExit

    with monkeypatch.context() as patch, suppress(SystemExit):
        patch.setattr(os, "replace", die)
        patch.setattr(os, "unlink", die)
        Lake.create(lake, {"seed": 1})
    assert list(lake.glob(".crawlsift-staged-*"))
    changed = Lake.create(lake, {"threshold": 0.7}).settings()
    assert (changed.seed, changed.threshold) == (1234, 0.7)
    assert changed.grace_hours == NO_GRACE["grace_hours"]
    assert not list(lake.glob(".crawlsift-staged-*"))
