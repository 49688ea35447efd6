"""The Python SDK gives up after a few seconds, and a loaded machine can stall for as long."""

SECONDS = 30
WAITS = ("sender.FLUSH_PATIENCE_SECONDS", "sender.LAST_REPORT_SECONDS", "transport.TIMEOUT_SECONDS")

_IMPORT = "from assign.sdk import Client\n"
_LONGER_WAITS = f"""from assign.sdk import sender, transport
{" = ".join(WAITS)} = Client.__init__.__kwdefaults__["start_timeout"] = {SECONDS}
"""


def patient(program):
    """The same program, with longer default waits."""
    assert _IMPORT in program
    return program.replace(_IMPORT, _IMPORT + _LONGER_WAITS)
