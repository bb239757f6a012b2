"""Task states and roles: the canonical names, and what 0.3 calls them. A row's index is its number in the proto."""

# canonical, 0.3 JSON, 0.3 proto
STATES = (
    ("TASK_STATE_UNSPECIFIED", "unknown", "TASK_STATE_UNSPECIFIED"),
    ("TASK_STATE_SUBMITTED", "submitted", "TASK_STATE_SUBMITTED"),
    ("TASK_STATE_WORKING", "working", "TASK_STATE_WORKING"),
    ("TASK_STATE_COMPLETED", "completed", "TASK_STATE_COMPLETED"),
    ("TASK_STATE_FAILED", "failed", "TASK_STATE_FAILED"),
    ("TASK_STATE_CANCELED", "canceled", "TASK_STATE_CANCELLED"),
    ("TASK_STATE_INPUT_REQUIRED", "input-required", "TASK_STATE_INPUT_REQUIRED"),
    ("TASK_STATE_REJECTED", "rejected", "TASK_STATE_REJECTED"),
    ("TASK_STATE_AUTH_REQUIRED", "auth-required", "TASK_STATE_AUTH_REQUIRED"),
)
ROLES = (
    ("ROLE_UNSPECIFIED", None, "ROLE_UNSPECIFIED"),
    ("ROLE_USER", "user", "ROLE_USER"),
    ("ROLE_AGENT", "agent", "ROLE_AGENT"),
)

UNSPECIFIED = "TASK_STATE_UNSPECIFIED"
RUNNING = frozenset({"TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"})
AUTH_REQUIRED = "TASK_STATE_AUTH_REQUIRED"
UNSUCCESSFUL = frozenset({"TASK_STATE_FAILED", "TASK_STATE_CANCELED", "TASK_STATE_REJECTED"})
TERMINAL = UNSUCCESSFUL | {"TASK_STATE_COMPLETED"}
INTERRUPTED = frozenset({"TASK_STATE_INPUT_REQUIRED", AUTH_REQUIRED})
SETTLED = TERMINAL | INTERRUPTED
"""The task has ended or waits for its caller, so a blocking send or a stream may end too."""
