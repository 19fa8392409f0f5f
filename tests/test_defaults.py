"""With no option, a row that says something of its own is kept, and a reader's duplicate goes."""

import itertools
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from forging import forge_decisions
from lakes import cli, decisions, outcomes, words, write_crawl
from visitors import Visitor

import crawlsift
from crawlsift.lake.lake import Lake
from crawlsift.runner import context

PNG = b"\x89PNG\r\n"
RULES = words(400, 50_000)
DIVIDEND = (
    "{} sets regular quarterly dividend\nQtly div {} cts vs the same in the prior quarter, payable "
    "on April 15 to holders of record at the close of business on March 31, the board said in a "
    "statement after its monthly meeting, at which it also named the date of the annual one."
)
TASK = (
    "Write a function in {} that takes a list of whole numbers and returns the largest sum of any "
    "run of neighbours. It should take linear time, use no more than a few variables, and give "
    "zero for an empty list. Explain each step in a comment, and add three tests of your own."
)


def witnesses(rows, **options):
    table = pa.table({"text": rows}) if isinstance(rows[0], str) else pa.Table.from_pylist(rows)
    return crawlsift.dedupe(table, annotate=True, **options)["kept_row"].to_pylist()


def article(number, paragraphs=5):
    return "\n".join(words(50, 1_000_000 + 1000 * number + 50 * n) for n in range(paragraphs))


def menu(number, lines=150):
    return "\n".join(words(4, 100_000 + 10_000 * number + 4 * n) for n in range(lines))


@pytest.mark.parametrize(
    "pair",
    [
        ("Work out 12 + 7 * 3 - 5", "Work out 12 - 7 / 3 + 5"),
        ("It is -5 degrees outside", "It is 5 degrees outside"),
        ("It costs $5 at the door", "It costs €5 at the door"),
        ("What a day this has been 😀", "What a day this has been 😡"),
        ("It weighs 1.5 kg", "It weighs 1,5 kg"),
        (TASK.format("C"), TASK.format("C++")),
        (DIVIDEND.format("Oakmill Inc", 12), DIVIDEND.format("Elm Corp", 12)),
        (DIVIDEND.format("Oakmill Inc", 12), DIVIDEND.format("Oakmill Inc", 30)),
        [f"{article(0, 9)}\nWho {did} first?" for did in ("came", "left")],
        [f"{menu(0)}\n{words(25, 1000 * n)}" for n in range(2)],
        [f"{article(0, 9)} {name}\n{name} signs." for name in ("Oakmill", "Elm")],
    ],
    ids=lambda pair: pair[1][-20:],
)
def test_rows_that_differ_in_what_they_say_are_kept(pair):
    assert witnesses(pair, preset="plain") == [None, 0]
    assert witnesses(pair) == [None, None]
    said = crawlsift.compare(*pair)
    assert said["status"] == "kept" and "of its own" in said["reason"]


@pytest.mark.parametrize(
    "pair",
    [
        ("It is -5 degrees outside.", "it is −5  degrees outside"),
        (TASK.format("C"), TASK.format("C") + " Thanks!"),
        [f"{article(0)}\nUpdated on 2026-0{n}-01, and read {n}00 times" for n in (1, 2)],
        [f"Tides - Harbour guide {n}.0\n{article(0)}" for n in (1, 2)],
        (article(0), article(0) + "\n" + words(30)),
    ],
    ids=lambda pair: pair[1][-20:],
)
def test_what_a_reader_calls_the_same_is_dropped(pair):
    assert witnesses(pair) == [None, 0]
    assert crawlsift.compare(*pair)["status"] == "near"


def test_short_files_are_not_dropped_for_their_licence():
    licence = "\n".join(f"# {words(12, 12 * n)}" for n in range(15))
    files = [f"{licence}\nfrom .{name} import main\n" for name in ("cli", "server")]
    assert witnesses([*files, files[0] + "\n\n"], preset="code") == [None, None, 0]


def test_the_next_candidate_is_tried_in_a_crowd_of_forms():
    firms = [DIVIDEND.format(f"Firm{n} Inc", 12) + f" {words(9)}" for n in range(300)]
    resent = [text + " (Resent)" for text in firms[::10]]
    assert witnesses(firms + resent) == [None] * 300 + list(range(0, 300, 10))


@pytest.fixture
def sift(tmp_path):
    """The drops, which are the same in any order of arrival and which `check` bears out."""

    def run(**crawls):
        for name, pages in crawls.items():
            hosts, texts = zip(*pages, strict=True)
            urls = [f"https://{host}.example/{name}{n}" for n, host in enumerate(hosts)]
            write_crawl(tmp_path / name, texts, url=urls)
        lakes = []
        for order in itertools.permutations(crawls):
            lakes.append(tmp_path / "-".join(["lake", *order]))
            for name in order:
                crawlsift.ingest(lakes[-1], tmp_path / name)
            assert decisions(lakes[-1]) == decisions(lakes[0])
        assert crawlsift.check(lakes[0], all=True)["faults"] == []
        drops = (row for row in decisions(lakes[0]) if row["kept_id"])
        return {row["id"]: (row["kept_id"], row["measure"]) for row in drops}

    return run


def test_two_much_quoted_articles_are_not_compared_by_their_dateline(sift):
    dateline = "Eastvale, 3 March 2026, from our harbour correspondent"
    quoting = [("news", f"{article(n % 2)}\n{words(30, 100 * n)}") for n in range(20)]
    drops = sift(a=[*(("news", f"{dateline}\n{article(n)}") for n in range(2)), *quoting])
    assert "a-1" not in drops


def test_an_article_on_two_hosts_is_dropped_but_not_on_one_nor_for_a_cookie_notice(sift):
    pages = [(host, f"{menu(n)}\n{article(0)}") for n, host in enumerate(["a", "b", "www.a"])]
    listings = ["\n".join(words(11, 5000 * n + 11 * k) for k in range(20)) for n in (2, 3)]
    noticed = [(f"shop{n}", f"{own}\n{menu(n)}\n{article(1)}") for n, own in enumerate(listings)]
    assert sift(a=[pages[0], noticed[0]], b=[*pages[1:], noticed[1]]) == {
        "b-0": ("a-0", "main_text")
    }


def test_check_refuses_a_repost_on_one_host(sift, tmp_path):
    pages = [(host, f"{menu(n)}\n{article(0)}") for n, host in enumerate("aba")]
    assert sift(a=pages[:1], b=pages[1:]) == {"b-0": ("a-0", "main_text")}
    columns = [f"kept_{name}" for name in ("crawl", "file", "row", "id", "url")]
    columns += "status", "jaccard", "verified", "measure", "score"
    swap = ", ".join(f"{name} = other.{name}" for name in columns)
    forge_decisions(
        tmp_path / "lake-a-b", f"UPDATE d SET {swap} FROM d AS other WHERE d.doc <> other.doc"
    )
    assert "do not bear out" in crawlsift.check(tmp_path / "lake-a-b")["faults"][0]["problem"]


@pytest.mark.parametrize("small", ["a", "b"])
def test_a_page_of_a_small_crawl_meets_its_near_copy_in_a_large_one(sift, tmp_path, small):
    large = [("site", f"{menu(0)}\n{article(n, 2)}") for n in range(12)]
    other = "ab".replace(small, "")
    drops = sift(**{other: large, small: [("site", large[0][1] + " amended")]})
    assert drops == {"b-0": ("a-0", "jaccard")}
    lake = tmp_path / f"lake-{other}-{small}"
    (drop,) = crawlsift.explain(lake, "b", "b-0")
    assert [s["text"].strip() for s in drop["diff"] if s["op"] in ("added", "removed")] == [
        "amended"
    ]
    query = """SELECT jaccard, exact_jaccard(pair.own, pair.witness) AS again
               FROM (SELECT *, compared_texts(crawl, file, row) AS pair FROM decisions)
               WHERE status = 'near'"""
    assert crawlsift.sql(lake, query) == [{"jaccard": 96 / 97, "again": 96 / 97}]
    played = Visitor(a=lake).get("/a/playground", crawl="b", file=drop["file"], row=0)
    assert "0.989" in played.css_first(".tiles").text()
    with pytest.raises(crawlsift.UsageError, match="no row 99"):
        crawlsift.sql(lake, "SELECT compared_texts('a', 'part-0000.parquet', 99)")


def forge_without_the_second_check(lake):
    """The second crawl's decisions."""
    crawlsift.ingest(lake, settings={"keep_distinct": False})
    dropped = Lake.open(lake).state().published.crawls[1].decision
    crawlsift.ingest(lake, settings={"keep_distinct": True})
    published = Lake.open(lake).state().published
    crawls = [published.crawls[0], published.crawls[1].model_copy(update={"decision": dropped})]
    forged = published.model_copy(update={"crawls": crawls})
    Lake.open(lake).commit(lambda state: state.model_copy(update={"published": forged}))


def test_explain_says_why_a_close_pair_was_kept_and_check_recomputes_that(sift, tmp_path):
    assert sift(a=[("x", TASK.format("C"))], b=[("x", TASK.format("C++"))]) == {}
    lake = tmp_path / "lake-a-b"
    (found,) = crawlsift.explain(lake, "b", "b-0")
    assert (found["close"]["id"], found["close"]["score"]) == ("a-0", 1)
    shown = cli("explain", lake, "b", "b-0").out
    assert "a word or a figure of its own" in shown and "[-C-] {+C+++}" in shown
    page = Visitor(a=lake).get("/a/document", crawl="b", file=found["file"], row=0)
    assert "of its own" in page.css_first("[data-figure=close]").text()
    assert page.css_first(".diff ins").text() == "C++"
    assert crawlsift.explain(lake, "a", "a-0")[0]["close"] is None

    forge_without_the_second_check(lake)
    assert any("do not bear out" in error["problem"] for error in crawlsift.check(lake)["faults"])


def test_a_crawl_that_is_part_of_another_adds_no_text(tmp_path):
    pages = [f"{menu(0)}\n{article(n, 1)}" for n in range(12)]
    sources = write_crawl(tmp_path / "a", pages), write_crawl(tmp_path / "b", pages[:3])
    crawlsift.ingest(tmp_path / "lake", sources)
    for exact in False, True:
        assert crawlsift.overlap(tmp_path / "lake", "b - a", exact=exact)["estimate"] == 0
        assert crawlsift.overlap(tmp_path / "lake", "a & b", exact=exact)["estimate"] == 3


def said(*turns, **more):
    roles = itertools.cycle(["user", "assistant"])
    return [
        {"role": role, "content": turn} | more for role, turn in zip(roles, turns, strict=False)
    ]


def system(text):
    return [{"role": "system", "content": text}]


ASKED = said(words(200), words(200, 1000))
# Each has a row, and another that differs from it in content.
LAYOUTS = {
    "preferences": lambda n: {
        "conversations": ASKED,
        "chosen": {"value": "ab"[n]},
        "rejected": {"value": "ba"[n]},
    },
    "pictures": lambda n: {"messages": ASKED, "images": [f"cat{n}.png"]},
    "tools": lambda n: {"messages": ASKED, "tools": json.dumps([{"name": f"tool{n}"}])},
    "system turn": lambda n: {"messages": system(f"{RULES} passage{n}") + ASKED},
    "system column": lambda n: {"messages": ASKED, "system": f"{RULES} passage{n}"},
    "a key of a turn": lambda n: {"messages": said(words(300), reasoning=f"thought {n}")},
    "a picture in a turn": lambda n: {
        "messages": said([{"text": words(300), "image": None}, {"text": None, "image": f"{n}.png"}])
    },
    "a picture beside its caption": lambda n: {
        "messages": said([{"text": words(300), "image": f"{n}.png"}])
    },
    "a short answer": lambda n: {"messages": said(f"{RULES} {words(300)}", ["left", "right"][n])},
    "a short output": lambda n: {"instruction": "Solve it", "input": RULES, "output": "AB"[n]},
    "only a system turn": lambda n: {"messages": system(f"passage{n}")},
    "a caption": lambda n: {"text": "A cat", "picture": {"bytes": PNG + bytes([n]), "path": None}},
    "no caption": lambda n: {"text": [" ", None][n], "jpg": PNG + bytes([n])},
    "alpaca": lambda n: {"instruction": "Add them up", "input": f"2 and {n}", "output": str(2 + n)},
    "prompt and answers": lambda n: {"prompt": RULES, "chosen": "ab"[n], "rejected": "ba"[n]},
    "answers alone": lambda n: {"chosen": f"{RULES} {'ab'[n]}", "rejected": f"{RULES} {'ba'[n]}"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_all_of_a_rows_content_counts_and_its_metadata_does_not(layout):
    rows = [
        LAYOUTS[layout](n % 2) | {"date": f"2026-01-0{n + 1}", "score": n, "doc_id": bytes([n])}
        for n in range(4)
    ]
    assert witnesses(rows) == [None, None, 0, 1]


def asked(question):
    """In the middle of a long prompt, where it is one term among hundreds."""
    return f"{RULES}\n{question}\n{words(300)}"


QUESTIONS = {
    "chat": lambda text, answer: {"messages": said(text, answer)},
    "alpaca": lambda text, answer: {"instruction": "Solve it", "input": text, "output": answer},
    "answer beside a chat": lambda text, answer: {"messages": said(text), "answer": answer},
    "answer beside a text": lambda text, answer: {"text": text, "Answer": answer},
}
# A question, another, and the first as somebody else might type it.
WORDINGS = [
    ("Press the first button.", "Press the second button.", "press the  first button"),
    ("Does A cause B?", "Does B cause A?", "Does A cause B ?"),
    ("Make the moves xZ.", "Make the moves XZ.", "Make the moves xZ"),
    ("It's a melon.", "It's a bitter melon.", "It’s a melon!"),
    ("Round 5", "Round 5!", "Round 5."),
    ("if a:\n  b()\n  c()", "if a:\n  b()\nc()", "if a:\r\n  b() \r\n  c()"),
    ("他先走，对吗？", "他后走，对吗？", "他先走对吗"),
]


@pytest.mark.parametrize("layout", QUESTIONS)
def test_questions_with_one_short_answer_must_be_worded_the_same(layout):
    texts = [
        f"{asked(one)} {words(700, 9000 * n)}"
        for n, some in enumerate(WORDINGS, 100)
        for one in some
    ]
    rows = [QUESTIONS[layout](text, "Yes") for text in texts]
    assert witnesses(rows) == [each for n in range(0, len(rows), 3) for each in (None, None, n)]
    assert witnesses(rows[:3], settings={"keep_distinct": False}) == [None, 0, 0]
    assert witnesses([QUESTIONS[layout](text, words(200, 500)) for text in texts[:2]]) == [None, 0]


@pytest.mark.parametrize("partition_documents", [3, 1000])
def test_a_lake_tells_questions_apart_and_explains_and_checks_that(
    tmp_path, monkeypatch, partition_documents
):
    monkeypatch.setattr(context, "_PARTITION_DOCUMENTS", partition_documents)
    first, other, retyped = map(asked, WORDINGS[0])
    a = write_crawl(tmp_path / "a", [first, first], answer=[None, "Yes"])
    b = write_crawl(tmp_path / "b", [other, retyped] * 2, 2, answer=["Yes", "Yes", None, None])
    crawlsift.ingest(lake := tmp_path / "lake", b)
    crawlsift.ingest(lake, a)
    found = outcomes(lake)
    assert [found[f"b-{n}"][1] for n in range(4)] == [None, "a-1", "a-0", "a-0"]
    assert "not worded the same" in crawlsift.explain(lake, "b", "b-0")[0]["close"]["reason"]
    assert crawlsift.check(lake, all=True)["faults"] == []

    forge_without_the_second_check(lake)
    assert any("do not bear out" in error["problem"] for error in crawlsift.check(lake)["faults"])


def test_a_shared_system_prompt_joins_nothing_and_hinders_nothing():
    answers = [words(60), words(60, 1000), words(61)]
    rows = [
        {"messages": system(RULES) + said("Go on", answer, id=f"turn{n}")}
        for n, answer in enumerate(answers)
    ]
    rows[2]["messages"][0]["content"] = RULES.replace(" ", "\N{NO-BREAK SPACE}", 1) + "\r\n"
    assert witnesses(rows) == [None, None, 0]


def test_a_named_text_column_is_all_that_counts():
    rows = [LAYOUTS["a caption"](n) for n in range(2)]
    assert witnesses(rows, text_columns="text") == [None, 0]


def test_a_row_has_one_context_in_any_format(tmp_path):
    rows = [LAYOUTS[name](0) | {"id": name} for name in ("tools", "system turn", "a key of a turn")]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for number, row in enumerate(rows):
        (tmp_path / "b").mkdir(exist_ok=True)
        pq.write_table(pa.Table.from_pylist([row | {"id": None}]), tmp_path / f"b/{number}.parquet")
    ran = cli("ingest", tmp_path / "lake", tmp_path / "a.jsonl", tmp_path / "b")
    assert "Compared: messages, where these are equal: tools." in ran.out
    assert [row["status"] for row in decisions(tmp_path / "lake")] == ["kept"] * 3 + ["exact"] * 3


@pytest.mark.parametrize("shards", [1, 70])
def test_every_tool_takes_rows_that_have_only_a_picture(tmp_path, shards):
    texts = [None, "", "A cat", "A cat", None, None] + [words(9, 9 * n) for n in range(70)]
    pictures = [PNG, PNG, PNG, PNG + b"1", PNG + b"1"] + [None] * 71
    lake, source = tmp_path / "lake", write_crawl(tmp_path / "a", texts, shards, image=pictures)
    crawlsift.ingest(lake, source, settings={"trim": "lines"})
    wanted = [("kept", None), ("exact", "a-0"), *[("kept", None)] * 3, ("empty", None)]
    assert [outcomes(lake)[f"a-{n}"] for n in range(6)] == wanted
    assert Lake.open(lake).state().crawls["a"].empty == 1
    assert crawlsift.check(lake, all=True)["faults"] == []
    assert crawlsift.export(lake, tmp_path / "out")["crawls"][0]["exported"] == 74
    assert cli("explain", lake, "a", "a-1").code == cli("tune", "--lake", lake).code == 0
    assert len(crawlsift.search(lake, "A cat")) == 2
    crawlsift.report(lake, tmp_path / "report.html")
    assert crawlsift.forget(lake, ids="a-0", with_duplicates=True)["forgotten"] == {"a": 2}
    assert outcomes(lake)["a-4"] == ("kept", None)
