"""record --when."""

from collections import Counter

import pytest
from harness import record, record_unchanged

AMOUNTS = [-2**63, -4097, -1, 0, 1, 4096, 4097, 2**40]
CODES = [0, 7, 0x80000000, 0xffffffff]
ITEMS = ["tea", "teapot", "", None, None]
ORDERS = [(AMOUNTS[i % 8], CODES[i // 8 % 4], ITEMS[i // 32], i % 3 - 1, i // 32 == 3) for i in range(160)]

CONDITIONS = {
    "arg0 > 4096": lambda amount, **_: amount > 4096,
    "amount <= -1 && sign": lambda amount, sign, **_: amount <= -1 and sign,
    "0x80000000 <= code || 1099511627776 == amount": lambda amount, code, **_: code >= 2**31 or amount == 2**40,
    "code == -1": lambda code, **_: code == 0xffffffff,
    "code > -1 && !(sign < 0 || amount != 0)": lambda amount, sign, **_: sign >= 0 and amount == 0,
    "amount < code": lambda amount, code, **_: amount < code,
    "item == 'tea'": lambda item, **_: item == "tea",
    'sign > 0 && item != "tea" || !item': lambda item, sign, null, **_: (sign > 0 and item != "tea") or null,
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_only_the_calls_for_which_it_holds(condition, programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("orders.c", "-g")], "--args", "order", "--when", condition)
    expected = [(amount, code, item, sign) for amount, code, item, sign, null in ORDERS
                if CONDITIONS[condition](amount=amount, code=code, item=item, sign=sign, null=null)]
    assert Counter(tuple(arguments) for arguments, _ in trace.values()["order"]) == Counter(expected * 2)
    stacks = trace.stacks()
    assert sum(count for stack, count in stacks.items() if stack.endswith("order;price")) == 2 * len(expected)
    assert sum(count for stack, count in stacks.items() if stack.endswith("price")) == 2 * len(ORDERS)


def test_a_rejected_call_writes_nothing(programs, tmp_path):
    def events(calls):
        return record(tmp_path, [programs("orders.c", "-g"), calls], "-F", "price", "--args", "price",
                      "--when", "amount == -1").json("info")["events"]

    assert events(100000) - events(0) < 10


def test_rejected_calls_among_kept_ones_in_a_recursion(programs, tmp_path):
    trace = record(tmp_path, [programs("orders.c", "-g")], "--args", "descend", "--when", "depth == 7 || depth == 2",
                   "--args", "order", "--when", "code == 1")
    assert trace.values()["descend"] == [([2], [3]), ([7], [8])] and not trace.calls()["order"]
    assert [stack.count("descend") for stack in trace.stacks() if "descend" in stack] == [1, 2]


def test_goroutines_that_move_while_they_are_in_a_call(go, tmp_path):
    trace = record_unchanged(tmp_path, [go.build("typed")], "-N", "*", "--args", "main.job",
                             "--when", 'id >= 1000 && kind == "odd"')
    assert sorted(trace.values()["main.job"]) == [([n, "odd"], [n * 7 % 500 + 3]) for n in range(1001, 2000, 2)]


def test_a_function_that_cannot_be_tested_is_left_out(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("orders.c", "-g")], "--args", "price", "--when", "item == 'tea'")
    assert not trace.calls()["price"] and "no argument item" in trace.recording.stderr


@pytest.mark.parametrize("condition, column, words", [
    ("arg0 >", 7, "expected an argument"),
    ("arg0 = 1", 6, "expected =="),
    ("(arg0 > 1 && arg1", 18, "closing parenthesis"),
    ("arg1 == 'tea", 9, "closing quote"),
    ("arg0 > 1.5", 8, "whole number"),
    ("arg0 > 1 || arg1 == 5", 13, "string with a number"),
    ("arg0 && arg2", 9, "no argument arg2"),
    ("1 < 2", 1, "one side"),
])
def test_an_error_points_at_its_column(condition, column, words, tmp_path):
    result = record(tmp_path, ["true"], "--args", "f(int,str)", "--when", condition, status=2).recording
    message, shown, pointer = result.stderr.splitlines()
    assert f"column {column}:" in message and words in message
    assert shown == f"  {condition}" and pointer == " " * (column + 1) + "^"
