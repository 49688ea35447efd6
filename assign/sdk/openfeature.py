"""An OpenFeature provider that decides locally. Its answers are those of the server's OFREP.

It needs the extra `openfeature`.
"""

from typing import Any

from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode
from openfeature.flag_evaluation import FlagResolutionDetails
from openfeature.provider import AbstractProvider, Metadata
from openfeature.track import TrackingEventDetails

from assign.engine import Reason
from assign.sdk.client import Client

Details = FlagResolutionDetails[Any]

_REASONS = {Reason.ASSIGNED: "SPLIT", Reason.OVERRIDE: "TARGETING_MATCH", Reason.WINNER: "STATIC"}
_ERRORS = {
    Reason.NO_CONFIG: ErrorCode.PROVIDER_NOT_READY,
    Reason.INVALID_INPUT: ErrorCode.INVALID_CONTEXT,
    Reason.UNKNOWN_EXPERIMENT: ErrorCode.FLAG_NOT_FOUND,
    Reason.UNSUPPORTED: ErrorCode.PARSE_ERROR,
}


class AssignProvider(AbstractProvider):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client

    def get_metadata(self) -> Metadata:
        return Metadata("assign")

    def resolve_boolean_details(
        self, flag_key: str, default_value: Any, evaluation_context: EvaluationContext | None = None
    ) -> Details:
        return self._resolve((bool,), flag_key, default_value, evaluation_context)

    def resolve_string_details(
        self, flag_key: str, default_value: Any, evaluation_context: EvaluationContext | None = None
    ) -> Details:
        return self._resolve((str,), flag_key, default_value, evaluation_context)

    def resolve_integer_details(
        self, flag_key: str, default_value: Any, evaluation_context: EvaluationContext | None = None
    ) -> Details:
        return self._resolve((int,), flag_key, default_value, evaluation_context)

    def resolve_float_details(
        self, flag_key: str, default_value: Any, evaluation_context: EvaluationContext | None = None
    ) -> Details:
        return self._resolve((float,), flag_key, default_value, evaluation_context)

    def resolve_object_details(
        self, flag_key: str, default_value: Any, evaluation_context: EvaluationContext | None = None
    ) -> Details:
        return self._resolve((dict, list), flag_key, default_value, evaluation_context)

    def track(
        self,
        tracking_event_name: str,
        evaluation_context: EvaluationContext | None = None,
        tracking_event_details: TrackingEventDetails | None = None,
    ) -> None:
        """The details' attributes are the event's payload."""
        user = evaluation_context or EvaluationContext()
        details = tracking_event_details or TrackingEventDetails()
        self._client.track(
            "" if user.targeting_key is None else user.targeting_key,
            tracking_event_name,
            details.value,
            attributes=user.attributes or None,
            payload=details.attributes or None,
        )

    def shutdown(self) -> None:
        """The client stays open, as the rest of the program may share it."""
        self._client.flush()

    def _resolve(
        self, types: tuple[type, ...], key: str, default: Any, user: EvaluationContext | None
    ) -> Details:
        def failure(code: ErrorCode, message: str) -> Details:
            return FlagResolutionDetails(default, code, message, reason="ERROR")

        if user is None or user.targeting_key is None or user.targeting_key == "":
            return failure(ErrorCode.TARGETING_KEY_MISSING, "targeting_key is the user's id")
        decision = self._client.assign(key, user.targeting_key, user.attributes, expose=False)
        if decision.reason in _ERRORS:
            return failure(_ERRORS[decision.reason], decision.reason)
        value = decision.group if (payload := decision.payload) is None else payload
        if float in types and type(value) is int and abs(value) <= 2**53:
            value = float(value)
        if decision.group is not None and type(value) not in types:
            message = f"the value of group {decision.group} is no {types[0].__name__}"
            return failure(ErrorCode.TYPE_MISMATCH, message)
        # Only now is it certain that the user gets what was decided.
        self._client.assign(key, user.targeting_key, user.attributes)
        return FlagResolutionDetails(
            default if decision.group is None else value,
            reason=_REASONS.get(decision.reason, "DISABLED"),
            variant=decision.group,
            flag_metadata={
                "reason": decision.reason.value,
                "config_version": decision.config_version,
                "salt_fingerprint": decision.salt_fingerprint or "",
                "phase": decision.phase or 0,
            },
        )
