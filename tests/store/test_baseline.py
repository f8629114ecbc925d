"""Which stored run a new one is compared with."""

import json

import pytest

from harness.errors import UsageError
from harness.store.baseline import find_baseline
from tests.runs import finish, kinds, make_run

NEW = make_run({"a": "P"})


def store_night(output, results, path=None, **fields):
    run = make_run(results, **fields)
    output.save(finish(run, find_baseline(output, path, run), "F" * 12))
    return run


def test_the_baseline_is_the_last_run_of_the_suite_that_is_no_shard(output):
    assert find_baseline(output, None, NEW) is None
    runs = [make_run({"a": "P"}, **fields) for fields in ({}, {}, {"shard": (1, 2)}, {"suite": "other"})]
    for run in runs:
        output.save(run)
    assert find_baseline(output, None, NEW).id == runs[1].id
    assert find_baseline(output, output.run_file(runs[0].id), NEW).id == runs[0].id


def test_a_bad_baseline_is_refused(output):
    with pytest.raises(UsageError, match="Cannot read"):
        find_baseline(output, output.root / "absent.json", NEW)
    good = store_night(output, {"a": "P"})
    output.save(make_run({"a": "P"}, suite="other"))
    with pytest.raises(UsageError, match="same suite"):
        find_baseline(output, output.latest, NEW)
    output.latest.write_text("{")
    assert find_baseline(output, None, NEW).id == good.id
    output.run_file(make_run({"a": "P"}).id).write_text("{")
    with pytest.raises(UsageError, match="remove it, or pass --baseline"):
        find_baseline(output, None, NEW)
    assert find_baseline(output, output.run_file(good.id), NEW) == good


def test_two_suites_in_one_folder_keep_their_histories_apart(output):
    first = store_night(output, {"a": "PPPPP"}, suite_name="shop")
    other = store_night(output, {"a": "F"}, suite_name="bank")
    assert (other.review.baseline, kinds(other)) == (None, [])
    again = store_night(output, {"a": "F"}, suite_name="shop")
    assert (again.review.baseline, kinds(again)) == (first.id, ["regression"])


def test_a_named_baseline_and_a_run_that_names_no_suite_are_always_accepted(output):
    store_night(output, {"a": "PPPPP"})
    shop = store_night(output, {"a": "F"}, suite_name="shop")
    bank = store_night(output, {"a": "F"}, output.run_file(shop.id), suite_name="bank")
    assert (kinds(shop), kinds(bank), bank.review.baseline) == (["regression"], ["regression"], shop.id)


@pytest.mark.parametrize(("results", "found"), [({"b": "P"}, ["open"]), ({"A": "F"}, ["regression"])])
def test_an_older_baseline_keeps_the_folders_standing_regressions(output, results, found):
    older = store_night(output, {"a": "P"})
    store_night(output, {"a": "PPPPP"})
    broken = store_night(output, {"a": "F"})
    between = store_night(output, results, output.run_file(older.id))
    assert (kinds(between), between.review.baseline) == (found, older.id)
    after = store_night(output, {"a": "F"})
    assert kinds(after) == ["regression"] and f"since run {broken.id}" in after.review.findings[0].detail


def test_a_later_baseline_in_which_it_was_fixed_ends_a_standing_regression(output, tmp_path):
    store_night(output, {"a": "PPPPP"})
    broken = store_night(output, {"a": "F"})
    fixed_elsewhere = finish(make_run({"a": "P"}), broken)
    (tmp_path / "ci.json").write_text(fixed_elsewhere.model_dump_json())
    assert kinds(store_night(output, {"b": "P"}, tmp_path / "ci.json")) == []


@pytest.mark.parametrize("named", [True, False])
def test_a_run_file_of_a_later_format_says_to_upgrade_and_not_to_remove_it(output, named):
    output.root.mkdir()
    output.latest.write_text(json.dumps({"id": 5, "format": 2, "cells": {"laid out": "another way"}}))
    with pytest.raises(UsageError, match=r"format 2.*Upgrade") as raised:
        find_baseline(output, output.latest if named else None, NEW)
    assert "remove" not in str(raised.value)


@pytest.mark.parametrize("content", [{"id": "x"}, {"id": "x", "format": 1}, {"id": "x", "cells": []}, [], "format"])
def test_json_that_is_not_a_run_is_refused_as_a_baseline(output, tmp_path, content):
    (tmp_path / "package.json").write_text(json.dumps(content))
    with pytest.raises(UsageError, match="is not a run file"):
        find_baseline(output, tmp_path / "package.json", NEW)
