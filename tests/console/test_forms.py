from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel, TypeAdapter

from stateward.console import diagram, forms
from stateward.errors import InvalidInput


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Shipment(BaseModel):
    order: str
    amount: Decimal
    boxes: int
    insured: bool
    speed: Speed
    note: str | None
    items: list[str]


SCHEMA = Shipment.model_json_schema()
VALUES = {"order": " 007", "amount": "5.10", "boxes": 2, "insured": False, "speed": "slow"}
VALUES |= {"note": None, "items": ["a\u200b"]}


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("order", "0042 ", "0042"),
        ("amount", "0.10000000000000000001", "0.10000000000000000001"),
        ("boxes", " 3 ", 3),
        ("insured", "true", True),
        ("speed", '"fast"', "fast"),
        ("note", "null", "null"),
        ("items", '["b"]', ["b"]),
    ],
)
def test_an_edit_holds_only_the_changed_field_in_its_own_type(name, typed, value):
    untouched = {field.key: field.text for field in forms.fields(SCHEMA, VALUES)}
    assert forms.edits(SCHEMA, VALUES, untouched | {f"field.{name}": typed}) == {name: value}


def test_a_number_with_a_comma_is_refused_by_name():
    with pytest.raises(InvalidInput, match="boxes: '1,000' is not a number"):
        forms.edits(SCHEMA, VALUES, {"field.boxes": "1,000"})


@pytest.mark.parametrize(
    ("kind", "typed", "value"),
    [(str, "12", "12"), (int, "12", 12), (bool, "false", False), (int | None, "", None)],
)
def test_a_plain_answer_takes_the_type_that_was_asked_for(kind, typed, value):
    assert forms.filled(TypeAdapter(kind).json_schema(), {"field.value": typed}) == value


def test_a_drawing_keeps_the_states_and_moves_that_the_code_has_lost():
    states = [
        {"name": name, "to": to, "on": {}, "ending": None if to else "completed"}
        for name, to in {"done": [], "b": ["a", "done"], "a": ["b"], "failed": []}.items()
    ]
    drawn = diagram.draw({"initial": "a", "states": states}, ["a", "b", "a", "gone", "cancelled"])
    names = [node.name for node in drawn.nodes]
    assert (names[0], set(names[-2:]), len(names)) == ("a", {"done", "cancelled"}, 5)
    assert [node.name for node in drawn.nodes if node.current] == ["cancelled"]
    assert [(each.source, each.target) for each in drawn.edges if not each.taken] == [("b", "done")]
