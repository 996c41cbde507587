"""The shop's seven tools that write.

The order of checks, of keys and of float arithmetic all show in the recorded results, so each
follows the benchmark, oddities included.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable

from examples.retail.shop_data import Record
from examples.retail.shop_store import Store, require


def cancel_pending_order(store: Store, order_id: str, reason: str) -> str:
    order = _order(store, order_id, "pending", "cancelled")
    require(reason in ("no longer needed", "ordered by mistake"), "invalid reason")
    for entry in list(order["payment_history"]):
        _book(store, order, "refund", entry["amount"], entry["payment_method_id"])
    order.update(status="cancelled", cancel_reason=reason)
    return json.dumps(order)


def modify_pending_order_address(
    store: Store,
    order_id: str,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> str:
    order = _order(store, order_id, "pending", "modified")
    return _move(order, address1, address2, city, state, country, zip)


def modify_user_address(
    store: Store,
    user_id: str,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> str:
    return _move(store.edit("users", user_id), address1, address2, city, state, country, zip)


def modify_pending_order_payment(store: Store, order_id: str, payment_method_id: str) -> str:
    order = _order(store, order_id, "pending", "modified")
    method = _method(store, order, payment_method_id)
    require(
        [entry["transaction_type"] for entry in order["payment_history"]] == ["payment"],
        "there should be exactly one payment for a pending order",
    )
    [paid] = order["payment_history"]
    require(
        payment_method_id != paid["payment_method_id"],
        "the new payment method should be different from the current one",
    )
    _afford(method, paid["amount"], "the order")
    _book(store, order, "payment", paid["amount"], payment_method_id)
    _book(store, order, "refund", paid["amount"], paid["payment_method_id"])
    return json.dumps(order)


def modify_pending_order_items(
    store: Store,
    order_id: str,
    item_ids: list[str],
    new_item_ids: list[str],
    payment_method_id: str,
) -> str:
    order = _order(store, order_id, "pending", "modified")
    variants, difference = _swap(store, order, item_ids, new_item_ids)
    _afford(_method(store, order, payment_method_id), difference, "the new item")
    kind = "payment" if difference > 0 else "refund"
    _book(store, order, kind, abs(difference), payment_method_id)
    for old_id, variant in zip(item_ids, variants, strict=True):
        _line(order, old_id).update({key: variant[key] for key in ("item_id", "price", "options")})
    order["status"] = "pending (item modified)"
    return json.dumps(order)


def exchange_delivered_order_items(
    store: Store,
    order_id: str,
    item_ids: list[str],
    new_item_ids: list[str],
    payment_method_id: str,
) -> str:
    order = _order(store, order_id, "delivered", "exchanged")
    difference = round(_swap(store, order, item_ids, new_item_ids)[1], 2)
    _afford(_method(store, order, payment_method_id), difference, "the price difference")
    order.update(
        status="exchange requested",
        exchange_items=sorted(item_ids),
        exchange_new_items=sorted(new_item_ids),
        exchange_payment_method_id=payment_method_id,
        exchange_price_difference=difference,
    )
    return json.dumps(order)


def return_delivered_order_items(
    store: Store, order_id: str, item_ids: list[str], payment_method_id: str
) -> str:
    order = _order(store, order_id, "delivered", "returned")
    require(
        _method(store, order, payment_method_id)["source"] == "gift_card"
        or payment_method_id == order["payment_history"][0]["payment_method_id"],
        "payment method should be either the original payment method or a gift card",
    )
    require(_first_missing(order, item_ids) is None, "some item not found")
    order.update(
        status="return requested",
        return_items=sorted(item_ids),
        return_payment_method_id=payment_method_id,
    )
    return json.dumps(order)


def _order(store: Store, order_id: str, status: str, done: str) -> Record:
    order = store.edit("orders", order_id)
    require(order["status"] == status, f"non-{status} order cannot be {done}")
    return order


def _move(record: Record, *address: str) -> str:
    keys = ("address1", "address2", "city", "state", "country", "zip")
    record["address"] = dict(zip(keys, address, strict=True))
    return json.dumps(record)


def _method(store: Store, order: Record, method_id: str) -> Record:
    methods: dict[str, Record] = store.edit("users", order["user_id"])["payment_methods"]
    require(method_id in methods, "payment method not found")
    return methods[method_id]


def _afford(method: Record, amount: float, what: str) -> None:
    if method["source"] == "gift_card":
        require(method["balance"] >= amount, f"insufficient gift card balance to pay for {what}")


def _book(store: Store, order: Record, kind: str, amount: float, method_id: str) -> None:
    entry = {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}
    order["payment_history"].append(entry)
    method = _method(store, order, method_id)
    if method["source"] == "gift_card":
        method["balance"] = round(method["balance"] + (amount if kind == "refund" else -amount), 2)


def _line(order: Record, item_id: str) -> Record:
    lines: list[Record] = order["items"]
    return next(line for line in lines if line["item_id"] == item_id)


def _first_missing(order: Record, item_ids: list[str]) -> str | None:
    held, wanted = Counter(line["item_id"] for line in order["items"]), Counter(item_ids)
    return next((id for id in item_ids if wanted[id] > held[id]), None)


def _swap(
    store: Store, order: Record, item_ids: list[str], new_item_ids: list[str]
) -> tuple[list[Record], float]:
    """Check a swap of items; return the new variants and how much more they cost."""
    missing = _first_missing(order, item_ids)
    require(missing is None, f"{missing} not found")
    require(len(item_ids) == len(new_item_ids), "the number of items to be exchanged should match")
    variants = []
    difference: float = 0  # not sum(), whose rounding differs from Python 3.12 on
    for old_id, new_id in zip(item_ids, new_item_ids, strict=True):
        line = _line(order, old_id)
        variant = store.get("products", line["product_id"])["variants"].get(new_id)
        require(variant and variant["available"], f"new item {new_id} not found or available")
        variants.append(variant)
        difference += variant["price"] - line["price"]
    return variants, difference


WRITES: tuple[Callable[..., str], ...] = (
    cancel_pending_order,
    exchange_delivered_order_items,
    modify_pending_order_address,
    modify_pending_order_items,
    modify_pending_order_payment,
    modify_user_address,
    return_delivered_order_items,
)
