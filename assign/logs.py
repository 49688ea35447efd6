"""The structured log: one JSON object per line, on stderr."""

import logging
import re
import sys
import threading

import structlog
from structlog.typing import Processor

# Nothing logs a token on purpose, but people paste them into names and other fields.
_TOKEN_SECRET = re.compile(r"(assign_[0-9a-f]{12}_)[0-9a-f]{64}")


def configure_logging() -> None:
    """Libraries' messages, warnings and threads' failures take the same form as ours."""
    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.CallsiteParameterAdder(
            [structlog.processors.CallsiteParameter.PROCESS]
        ),
    ]
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=stamps,
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
            lambda logger, level, line: _TOKEN_SECRET.sub(r"\1...", str(line)),
        ],
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("assign").setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # Or a full disk would leave tracebacks among the JSON.
    structlog.configure(
        processors=[*stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *names: logging.getLogger("assign"),
        wrapper_class=structlog.stdlib.BoundLogger,
    )
    threading.excepthook = lambda failure: structlog.get_logger().error(
        "thread_failed", exc_info=failure.exc_value
    )
