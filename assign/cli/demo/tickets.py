"""Support chats for the demo's reviewers. Some replies contradict the order, or dodge it."""

import json
import random
from typing import Any, NamedTuple

VERDICTS = ["Accurate", "Incomplete", "Wrong"]
INSTRUCTIONS = (
    "Compare the reply with the order that was looked up. These chats are generated.\n\n"
    "Accurate: it answers the question, and matches the record.\n"
    "Incomplete: nothing in it is false, but the customer must ask again.\n"
    "Wrong: it states something that the record contradicts."
)
_SYSTEM = "You answer the customers of a made-up shop. Look the order up before you reply."
_OPENINGS = ["Hello, is anyone there?", "Hi, I need help with an order.", "Quick question."]
_SIGN_OFFS = [
    "",
    "\n\nIs there anything else that I can help with?",
    "\n\nFor your records:\n\n- Order **{order}**\n- One {product}, ${total}",
    "\n\n| Order | Item | Total |\n|---|---|--:|\n| `{order}` | {product} | ${total} |",
]
_PRODUCTS = ["desk lamp", "rain jacket", "kettle", "backpack", "chef's knife", "wool blanket"]


class _Case(NamedTuple):
    question: str
    status: str
    replies: tuple[str, str, str]
    """One for each of VERDICTS."""


_CASES = [
    _Case(
        "I ordered a {product} last week and it still hasn't come. Where is it?",
        "Shipped, arrives in {days} days",
        (
            "Sorry for the wait. Your {product} has left our warehouse and should reach you in "
            "{days} days. The tracking link is on your order page.",
            "Thanks for getting in touch. Delivery times vary by region, and we do our best to "
            "ship every order promptly.",
            "Our records show that your {product} was delivered yesterday. Please check with "
            "your neighbours.",
        ),
    ),
    _Case(
        "I sent the {product} back ten days ago. When do I get my money, and how much?",
        "Return received, refund of ${total} in {days} days",
        (
            "Your return has arrived. We are refunding ${total} to your card, and it should "
            "show within {days} days.",
            "Your return has arrived, and we will be in touch about the next steps.",
            "We have not received the {product} yet, so we cannot start a refund.",
        ),
    ),
    _Case(
        "My card shows two charges of ${total} for one {product}. Was I billed twice?",
        "Charged once; a second hold lapses in {days} days",
        (
            "You were charged only once. The second line is a temporary hold, which your bank "
            "will release within {days} days.",
            "You can see all your payments under Account, then Billing.",
            "You were indeed billed twice, and I have refunded ${total} just now.",
        ),
    ),
    _Case(
        "I've just moved. Can the {product} go to my new address?",
        "Not packed yet; the address can change for {days} days",
        (
            "Yes. It has not been packed, so you have {days} days to choose Change address on "
            "your order page.",
            "Congratulations on the move! We deliver to most addresses in your country.",
            "I'm afraid the {product} has already shipped, so the address cannot change.",
        ),
    ),
]


def support_chat(rng: random.Random, mix: tuple[int, int, int]) -> dict[str, Any]:
    """As OpenAI's chat API has it. `mix` is how often the reply deserves each verdict."""
    case = rng.choice(_CASES)
    facts = {
        "order": f"A-{rng.randint(10_000, 99_999)}",
        "product": rng.choice(_PRODUCTS),
        "days": rng.randint(2, 5),
        "total": f"{rng.randint(19, 140)}.{rng.choice(['00', '50', '90'])}",
    }
    record = {
        "item": facts["product"],
        "total": f"${facts['total']}",
        "status": case.status.format(**facts),
    }
    look_up = {"name": "look_up_order", "arguments": json.dumps({"order": facts["order"]})}
    call = {"id": "call_1", "type": "function", "function": look_up}
    reply = rng.choices(case.replies, mix)[0] + rng.choice(_SIGN_OFFS)
    greeting = [
        {"role": "user", "content": rng.choice(_OPENINGS)},
        {"role": "assistant", "content": "Hello! What has happened, and to which order?"},
    ]
    return {
        "messages": [
            {"role": "system", "content": _SYSTEM},
            *(greeting if rng.random() < 0.5 else []),
            {"role": "user", "content": f"{case.question} It's order {{order}}.".format(**facts)},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(record)},
            {"role": "assistant", "content": reply.format(**facts)},
        ]
    }
