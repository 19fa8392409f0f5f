import json
from itertools import permutations

import pyarrow as pa
import pytest
from lakes import words

import crawlsift
from crawlsift.presets import PRESETS
from crawlsift.settings import Settings, with_preset


def after(*presets, start=None):
    settings = Settings().changed(start or {})
    for preset in presets:
        settings = settings.changed(with_preset(preset, None))
    return settings


def test_a_preset_replaces_any_other_whole():
    for first, second in permutations(PRESETS, 2):
        assert after(first, second) == Settings().changed(PRESETS[second])


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_resets_what_any_preset_sets_and_nothing_else(preset):
    own = {"weights": "count", "keep": "longest"}
    start = own | {"seed": 7, "threshold": 0.6}
    assert after(preset, start=start) == after(start=own | PRESETS[preset])


def test_a_lake_goes_from_preset_to_preset(tmp_path):
    assert crawlsift.init(tmp_path, preset="records")["settings"]["threshold"] == 0.5
    assert crawlsift.init(tmp_path, preset="Chat")["settings"]["roles"] == ["system", "user"]
    settings = crawlsift.init(tmp_path, preset="web", settings={"shingle_size": 2})["settings"]
    assert settings == after(start=PRESETS["web"] | {"shingle_size": 2}).model_dump(mode="json")


def witnesses(preset, **column):
    return crawlsift.dedupe(pa.table(column), preset=preset, annotate=True)["kept_row"].to_pylist()


def test_code_tells_operators_and_case_apart_and_ignores_spacing():
    texts = ["12 + 7 * 3 - 5 + n", "12 - 7 / 3 + 5 - n", "12+7*3-5\n  +n", "12 + 7 * 3 - 5 + N"]
    assert witnesses("plain", text=texts) == [None, 0, 0, 0]
    assert witnesses(None, text=texts)[:2] == [None, None]
    assert witnesses("code", text=texts) == [None, None, 0, None]


def test_chat_drops_a_repeated_prompt_whatever_the_answer():
    def chat(*said):
        turns = zip(("system", "user", "assistant"), said, strict=True)
        return json.dumps([{"role": role, "content": content} for role, content in turns])

    rules, answer = words(300), words(100, 1000)
    chats = [
        chat(rules, "What is 12 + 7?", answer),
        chat(rules, "What is 12 - 7?", answer),
        chat(rules, "What is 12+7?", "19"),
        chat("Translate into French.", "What is 12 + 7?", answer),
    ]
    assert witnesses("chat", messages=chats) == [None, None, 0, None]


def test_records_finds_misspelt_and_reordered_rows():
    rows = [
        "Oak Mill Bakery, 14 Harbour Street, Eastvale 4021",
        "14 Harbor Street, Eastvale 4021, Oakmill Bakery",
        "Elm Court Garage, 90 Station Street, Eastvale 4021",
    ]
    assert witnesses("records", text=rows) == [None, 0, None]
