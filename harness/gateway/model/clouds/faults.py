"""Says what a cloud's error means, where the makers' own errors have nothing like it."""

import re
from collections.abc import Mapping

from harness.gateway.model.faults import ProviderFailure

FILTERED = "content_filter"  # Azure's code, which the other two clouds' blocks are given too

# By a cause, what shows it in an error's codes or words. The first that is found holds.
_SIGNS = {
    "no-credit": r"too many (tokens|requests) per day|BILLING_DISABLED|INVALID_PAYMENT_INSTRUMENT",
    "rate-limit": r"ThrottlingException|ServiceQuotaExceededException|RESOURCE_EXHAUSTED",
    "signed-out": r"ExpiredToken|TOKEN_EXPIRED|(token|key)\b.{0,120} expired",
    "bad-key": r"API_KEY_INVALID|your API Key is valid|Invalid API Key",
    "unknown-model": r"model identifier is invalid|on-demand throughput|not servable in|to a valid region"
    r"|Publisher Model.{0,300} not found|end of its life|OperationNotSupported",
    "account-fault": r"AccessDenied|PERMISSION_?DENIED|(don.t|not) have access|not authorized to perform"
    r"|use case details|lacks the required data action|Firewall rules|access is disabled|authentication is disabled"
    r"|constraints/vertexai|not allowed (to use|for this account)",
}
_FIXES = {
    "filtered": "The account's own content filter blocked it, so the model was not measured; "
    "run the evals where that filter is off, or loosen it",
    "signed-out": "The sign-in has expired; sign in again, and use --resume",
    "no-credit": "The account is out of its daily quota, or cannot be billed; see to it in the cloud's console",
}


def explained(failure: ProviderFailure, status: int, error: str, fixes: Mapping[str, str]) -> ProviderFailure:
    """Return a failure with the cloud's own cause and fix. `error` is all that the cloud said."""
    cause = failure.cause
    if re.search(rf'"(code|type)": ?"({FILTERED}|ResponsibleAIPolicyViolation)"', error):
        cause = "filtered"
    elif re.search("Signature (expired|not yet current)", error):
        return failure._replace(cause="account-fault", reason=f"Set this computer's clock right. {failure.message}")
    elif cause != "rejected-request" or status in (401, 403, 404):  # a refusal of the chat may quote any words
        signed = (named for named, sign in _SIGNS.items() if re.search(sign, error[:4000], re.IGNORECASE))
        cause = next(signed, "unknown-model" if status == 404 else cause)  # a region that does not exist sends HTML
    fix = fixes.get(cause) or _FIXES.get(cause)
    return failure._replace(cause=cause, reason=f"{fix}. {failure.message}") if fix else failure
