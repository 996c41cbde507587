"""The shop's nine tools that change nothing."""

from __future__ import annotations

import ast
import json
import math
import operator
from collections.abc import Callable

from examples.retail.shop_store import ShopError, Store, require

_LONGEST_EXPRESSION = 500
_SIGNS: dict[type, Callable[[float], float]] = {ast.UAdd: operator.pos, ast.USub: operator.neg}
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,  # overflows at once, where whole numbers would grow without bound
}


def get_order_details(store: Store, order_id: str) -> str:
    return json.dumps(store.get("orders", order_id))


def get_user_details(store: Store, user_id: str) -> str:
    return json.dumps(store.get("users", user_id))


def get_product_details(store: Store, product_id: str) -> str:
    return json.dumps(store.get("products", product_id))


def find_user_id_by_email(store: Store, email: str) -> str:
    for id, user in store.scan("users"):
        if user["email"].lower() == email.lower():
            return id
    raise ShopError("user not found")


def find_user_id_by_name_zip(store: Store, first_name: str, last_name: str, zip: str) -> str:
    for id, user in store.scan("users"):
        name = user["name"]["first_name"].lower(), user["name"]["last_name"].lower()
        if name == (first_name.lower(), last_name.lower()) and user["address"]["zip"] == zip:
            return id
    raise ShopError("user not found")


def list_all_product_types(store: Store) -> str:
    return json.dumps({p["name"]: id for id, p in store.scan("products")}, sort_keys=True)


def calculate(store: Store, expression: str) -> str:
    require(set(expression) <= set("0123456789 +-*/()."), "invalid characters in expression")
    require(
        len(expression) <= _LONGEST_EXPRESSION,
        f"expression is longer than {_LONGEST_EXPRESSION} characters",
    )
    try:
        value = float(_evaluate(ast.parse(expression.strip(), mode="eval").body))
    except ZeroDivisionError:
        raise ShopError("division by zero") from None
    except OverflowError:
        raise ShopError("result is too large") from None
    except (SyntaxError, ValueError):
        raise ShopError("invalid expression") from None
    require(math.isfinite(value), "result is too large")
    return str(round(value, 2))


def think(store: Store, thought: str) -> str:
    return ""


def transfer_to_human_agents(store: Store, summary: str) -> str:
    return "Transfer successful"


def _evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(op=sign, operand=operand):
            return _SIGNS[type(sign)](_evaluate(operand))
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluate(left), _evaluate(right))
    raise ShopError("invalid expression")


READS: tuple[Callable[..., str], ...] = (
    calculate,
    find_user_id_by_email,
    find_user_id_by_name_zip,
    get_order_details,
    get_product_details,
    get_user_details,
    list_all_product_types,
    think,
    transfer_to_human_agents,
)
