import json
import random
from codecs import BOM_UTF8
from decimal import Decimal
from typing import NamedTuple

import pytest

from gateway.protocol.jsontext import InvalidJson, JsonTooLarge, dumps, loads, loads_each


class Limits(NamedTuple):
    max_json_depth: int = 200
    max_json_values: int = 1_000_000


def alone(data, limits):
    return loads(data, limits)


def among_others(data, limits):
    return list(loads_each([b"0", data, b"0"], limits))[1]


def after_a_bom(data, limits):
    return loads(BOM_UTF8 + data, limits)


readers = pytest.mark.parametrize("read", [alone, among_others, after_a_bom])


@readers
@pytest.mark.parametrize(("opening", "core", "closing"), [(b"[", b"[]", b"]"), (b'{"a":', b'{"b":1}', b"}")])
def test_depth_is_allowed_up_to_the_limit(read, opening, core, closing):
    def nested(depth):
        return opening * (depth - 1) + core + closing * (depth - 1)

    for limit in (1, 200, 300):
        assert dumps(read(nested(limit), Limits(limit))) == nested(limit)
        for depth in (limit + 1, 100_000):
            with pytest.raises(JsonTooLarge, match=f"deeper than {limit} .*max_json_depth"):
                read(nested(depth), Limits(limit))


def count(value):
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count, members))


def assert_limit_is_exact(read, value, **style):
    data = json.dumps(value, **style).encode()
    assert read(data, Limits(max_json_values=count(value))) == value
    with pytest.raises(JsonTooLarge, match="max_json_values"):
        read(data, Limits(max_json_values=count(value) - 1))


@readers
@pytest.mark.parametrize("item", [0, {}, [], [[]], {"a,[": None}, "", ",[{", "[]", '",', "\\", '\\",{'], ids=repr)
def test_values_are_allowed_up_to_the_limit(read, item):
    assert_limit_is_exact(read, [item] * 50, separators=(",", ":"))
    assert_limit_is_exact(read, [item] * 50, indent=2)


def test_commas_and_brackets_in_strings_count_for_nothing():
    value = {"[{,": "[{," * 100_000}
    assert loads(json.dumps(value).encode(), Limits(1, 2)) == value


def test_values_are_counted_alike_wherever_a_long_document_is_cut_up():
    for padding in range(65536 - 40, 65536):
        assert_limit_is_exact(alone, ["x" * padding, [], {}, '\\",', [[]], "", {"": "["}], separators=(",", ":"))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_limit_on_values_holds_in_any_encoding(encoding):
    # One byte of this character is that of a quotation mark.
    data = json.dumps(["∀", *[{}] * 100], ensure_ascii=False).encode(encoding)
    with pytest.raises(InvalidJson):
        loads(data, Limits(max_json_values=50))


def numbers():
    yield from (
        "9007199254740993e0",
        "9007199254740993E2",
        "1e-400",
        "1E-0400",
        "4.9e-324",
        "1e400",
        "-0.0",
        "9" * 5000,
    )
    rng = random.Random(1)

    def digits(most):
        return "".join(rng.choices("0123456789", k=rng.randint(1, most)))

    for _ in range(3000):
        fraction, exponent = f".{digits(18)}", rng.choice(("e", "E+", "e-")) + digits(3)
        yield rng.choice(("", "-")) + str(int(digits(22))) + rng.choice(("", fraction)) + rng.choice(("", exponent))


@readers
def test_every_number_keeps_its_value(read):
    def rewritten(number):
        return dumps(read(f"[{number}]".encode(), Limits()))[1:-1].decode()

    assert [number for number in numbers() if Decimal(rewritten(number)) != Decimal(number)] == []


@readers
def test_lone_surrogates_are_kept_in_keys_and_values(read):
    data = rb'{"\ud83d":["\ude00 \ud83d\ude00 \n",1,0.5,null,true,{},[]]}'
    assert json.loads(dumps(read(data, Limits())).decode()) == json.loads(data)


@pytest.mark.parametrize("size", [300_000, 9_000_000])
def test_large_document_is_kept(size):
    data = b'{"a":[{"text":"%b\\n\xc3\xa9"}],"n":1.5}' % (b"x" * size)
    assert dumps(loads(data, Limits())) == data


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "line 1, column 1"),
        (b'{\n"a": 1,\n"b" 2}', "line 3, column 5"),
        (b'"open', "Unterminated"),
        (b"[NaN]", "NaN"),
        (b"-Infinity", "Infinity"),
        (b'"caf\xe9"', "not valid utf-8 at line 1, column 5"),
        (b"{} {}", "Extra data"),
    ],
)
def test_invalid_text_is_refused_with_its_cause(data, cause):
    with pytest.raises(InvalidJson, match=cause):
        loads(data, Limits())


def test_documents_before_an_invalid_one_are_still_given():
    documents = iter(loads_each([b"[1]", b"{", b"[2]"], Limits()))
    assert next(documents) == [1]
    with pytest.raises(InvalidJson):
        next(documents)
