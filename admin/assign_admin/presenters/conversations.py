"""Finding the conversation in a payload. templates/reviews/payloads.html draws it.

It knows the messages of OpenAI's chat and responses APIs, Anthropic's content blocks, Gemini's
parts, and fields such as `question` and `answer`. Everything keeps the order in which it was sent,
and what is not understood is shown as plain fields. Only empty fields and `_PLUMBING` are left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from assign.audit.reservoirs.base import Json
from assign.services.reviews.giveaway_fields import unpacked

Side = Literal["user", "assistant", "system", "tool"]

_ROLES: dict[str, Side] = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "gpt", "bot", "agent"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
# Fields whose name says who speaks, in lower case and without underscores.
_SPEAKING: dict[str, Side] = {
    **dict.fromkeys(("question", "prompt", "query", "input", "user", "customer"), "user"),
    **dict.fromkeys(("answer", "reply", "response", "completion", "output"), "assistant"),
    **dict.fromkeys(("assistant", "agent", "outputtext"), "assistant"),
    **dict.fromkeys(("system", "systemprompt", "systeminstruction", "instructions"), "system"),
}
# These hold a person's id more often than their words.
_PEOPLE = ("user", "customer", "agent")
_BODIES = ("content", "parts", "text", "message", "value", "refusal")
_CALLS = ("tool_calls", "function_call")
_THOUGHTS = ("thinking", "reasoning", "reasoning_content")
# Fields that only wrap messages, and need no heading.
_WRAPPERS = {
    *("messages", "message", "choices", "contents", "content", "candidates", "conversation"),
    *("input", "output", "request", "response", "systemInstruction", "system_instruction"),
}
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "id")
_PLUMBING = {
    *_CALL_IDS,
    *("type", "index", "object", "cache_control", "encrypted_content", "signature"),
    *("thought", "thoughtSignature", "thought_signature"),
}
_MEDIA = {
    **dict.fromkeys(("image", "image_url", "input_image"), "Image"),
    **dict.fromkeys(("audio", "input_audio"), "Audio"),
    **dict.fromkeys(("file", "input_file", "fileData", "file_data"), "File"),
    **dict.fromkeys(("document", "inlineData", "inline_data"), "File"),
}
_MAX_ADDRESS = 300


@dataclass(frozen=True)
class Part:
    kind: Literal["text", "thought", "call", "result", "failure", "attachment", "data"]
    value: Any
    name: str = ""
    """The tool's, or the kind of attachment."""
    rest: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Turn:
    kind: ClassVar[str] = "turn"
    side: Side
    speaker: str
    parts: list[Part]
    rest: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Fields:
    kind: ClassVar[str] = "fields"
    members: Json


@dataclass(frozen=True)
class Section:
    """One of several conversations, such as the second of two choices."""

    kind: ClassVar[str] = "section"
    name: str
    blocks: list["Block"]


Block = Turn | Fields | Section


def conversation(payload: object) -> list[Block]:
    """Empty if the payload holds none."""
    return _Reader().blocks(payload)


class _Reader:
    def __init__(self) -> None:
        # A result often names only its call's id.
        self._tool_of_call: dict[str, str] = {}

    def blocks(self, value: Any, name: str = "") -> list[Block]:
        if isinstance(value, list):
            return self._list(value)
        if not isinstance(value, dict):
            return []
        turn = self._message(value, name) or self._response_item(value)
        return [turn] if turn else self._object(value)

    def _list(self, members: list[Any]) -> list[Block]:
        inner = [self.blocks(member) for member in members]
        if not any(inner):
            return []
        found: list[Block] = []
        for number, (member, own) in enumerate(zip(members, inner, strict=True), 1):
            if not own:
                found.append(Fields({str(number): member}))
            elif len(members) == 1 or _is_turn(member):
                found += own
            else:
                found.append(Section(f"{number} of {len(members)}", own))
        return found

    def _object(self, members: Json) -> list[Block]:
        inner = {name: self.blocks(member, name) for name, member in members.items()}
        has_messages, sides = any(inner.values()), _speaking_fields(members)
        if has_messages:
            sides = {name: side for name, side in sides.items() if name not in _PEOPLE}
        elif not {"user", "assistant"} <= set(sides.values()):
            return []
        found: list[Block] = []
        for name, member in members.items():
            if own := inner[name]:
                found += own if name in _WRAPPERS else [Section(name, own)]
            elif name in sides:
                found.append(Turn(sides[name], name, list(self._parts(member))))
            elif has_messages and (name in ("index", "object") or _is_empty(member)):
                continue
            elif found and isinstance(found[-1], Fields):
                found[-1].members[name] = member
            else:
                found.append(Fields({name: member}))
        return found

    def _message(self, message: Json, name: str) -> Turn | None:
        if not _is_message(message):
            return None
        role_key = _role_key(message)
        role = message[role_key] if role_key else _SPEAKING.get(_plain_name(name), "user")
        side, used = _ROLES.get(role.casefold(), "user"), [role_key]
        parts: list[Part] = []
        for key, member in message.items():
            if key in _BODIES and side == "tool":
                parts += self._tool_output(message, member)
                used.append("name")
            elif key in _BODIES and isinstance(member, str | list | dict):
                parts += self._parts(member)
            elif key in _CALLS:
                parts += (self._call(call) for call in _listed(member))
            elif key in _THOUGHTS and isinstance(member, str) and member:
                parts.append(Part("thought", member))
            else:
                continue
            used.append(key)
        # Anthropic and Gemini send a tool's results in the user's name.
        if parts and all(part.kind in ("result", "failure") for part in parts):
            side = "tool"
        rest = _rest(message, *used)
        if message.get("type") not in (None, "message", role):  # Such as "internal_note".
            rest["type"] = message["type"]
        return Turn(side, "tool" if side == "tool" else role, parts, rest)

    def _tool_output(self, message: Json, output: Any) -> list[Part]:
        if isinstance(output, list) and output and all(map(_is_result, output)):
            return list(self._parts(output))
        return [] if output is None else [Part("result", _unpacked(output), self._tool(message))]

    def _response_item(self, item: Json) -> Turn | None:
        if not _is_response_item(item):
            return None
        part = self._part(item)
        side: Side = "tool" if part.kind in ("result", "failure") else "assistant"
        return Turn(side, side, [part])

    def _parts(self, content: Any) -> Iterator[Part]:
        return (self._part(part) for part in _listed(content) if part != "")

    def _part(self, part: Any) -> Part:
        if not isinstance(part, dict):
            return Part("text" if isinstance(part, str) else "data", part)
        kind = _kind(part)
        if _is_result(part):
            return self._result(part)
        if kind.endswith(("_call", "tool_use", "Call")):
            return self._call(part)
        if kind in _MEDIA:
            return Part("attachment", _without_contents(_rest(part)), _MEDIA[kind])
        if kind in ("reasoning", "thinking", "redacted_thinking") or part.get("thought") is True:
            keys = ("thinking", "summary", "content", "text")
            texts = [_unpacked(part[key]) for key in keys if part.get(key)]
            return Part("thought", texts[0] if len(texts) == 1 else texts or "")
        for key in ("text", "refusal"):
            if isinstance(part.get(key), str):
                return Part("text", part[key], rest=_rest(part, key))
        return Part("data", part)

    def _call(self, part: Any) -> Part:
        if not isinstance(part, dict):
            return Part("data", part)
        call = _unwrapped(part, "function", "custom", "functionCall", "function_call")
        name = str(call.get("name") or _kind(part))
        self._tool_of_call[_call_id(call)] = name
        key = next((key for key in ("arguments", "args", "input", "action") if key in call), "")
        return Part("call", _unpacked(call.get(key)), name, _rest(call, "name", key))

    def _result(self, part: Json) -> Part:
        result = _unwrapped(part, "functionResponse", "function_response")
        key = next((key for key in ("output", "content", "response") if key in result), "")
        return Part(
            "failure" if result.get("is_error") is True else "result",
            _unpacked(result.get(key)),
            self._tool(result),
            _rest(result, "name", "is_error", key),
        )

    def _tool(self, result: Json) -> str:
        return str(result.get("name") or self._tool_of_call.get(_call_id(result), ""))


def _role_key(message: Json) -> str:
    """Only `role` and `speaker` may name anyone: the others have many other uses."""
    for key in ("role", "speaker", "from", "sender", "author", "type"):
        role = message.get(key)
        if isinstance(role, str) and (key in ("role", "speaker") or role.casefold() in _ROLES):
            return key
    return ""


def _is_turn(value: object) -> bool:
    return isinstance(value, dict) and (_is_message(value) or _is_response_item(value))


def _is_message(value: Json) -> bool:
    if list(value) == ["parts"]:  # Gemini's role is optional.
        return _is_speech(value["parts"])
    bodies = (value.get(key) for key in (*_BODIES, *_CALLS))
    return bool(_role_key(value)) and any(isinstance(body, str | list | dict) for body in bodies)


def _is_response_item(value: Json) -> bool:
    """The responses API lists these between messages. An event's own `api_call` has no id."""
    kind = str(value.get("type"))
    is_call = kind.endswith(("_call", "_call_output")) and bool(_call_id(value))
    return is_call or (kind == "reasoning" and "summary" in value)


def _is_result(part: Any) -> bool:
    endings = ("_call_output", "tool_result", "functionResponse", "function_response")
    return isinstance(part, dict) and _kind(part).endswith(endings)


def _is_speech(value: Any) -> bool:
    if isinstance(value, list) and value:
        return all(isinstance(part, dict) and "text" in part for part in value)
    return isinstance(value, str)


def _speaking_fields(members: Json) -> dict[str, Side]:
    sides = {
        name: _SPEAKING[_plain_name(name)]
        for name, member in members.items()
        if _plain_name(name) in _SPEAKING and _is_speech(member)
    }
    taken = {side for name, side in sides.items() if name not in _PEOPLE}
    return {name: side for name, side in sides.items() if not (name in _PEOPLE and side in taken)}


def _plain_name(name: str) -> str:
    return name.casefold().replace("_", "")


def _kind(part: Json) -> str:
    """A Gemini part has no `type`: its one field that holds an object says what it is."""
    objects = (key for key, member in part.items() if isinstance(member, dict))
    return str(part.get("type") or next(objects, ""))


def _call_id(value: Json) -> str:
    return next((str(value[key]) for key in _CALL_IDS if value.get(key)), "")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _is_empty(value: object) -> bool:
    return value in (None, "", [], {})


def _rest(members: Json, *used: str) -> Json:
    return {
        name: member
        for name, member in members.items()
        if name not in used and name not in _PLUMBING and not _is_empty(member)
    }


def _unwrapped(part: Json, *wrappers: str) -> Json:
    for key in wrappers:
        if isinstance(inner := part.get(key), dict):
            return {name: member for name, member in part.items() if name != key} | inner
    return part


def _unpacked(value: Any) -> Any:
    """Tools' arguments and results often come as JSON inside text, or as a list of text parts."""
    if isinstance(value, list) and _is_speech(value) and not any(_rest(p, "text") for p in value):
        value = "\n\n".join(str(part["text"]) for part in value)
    return unpacked(value)


def _without_contents(value: Any) -> Any:
    """A file's bytes are unreadable. Prose, which has spaces, stays."""
    if isinstance(value, dict):
        return {name: _without_contents(member) for name, member in value.items()}
    if isinstance(value, str) and len(value) > _MAX_ADDRESS and " " not in value:
        return f"{value[:40]}… ({len(value):,} characters)"
    return value
