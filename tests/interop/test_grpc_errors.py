"""gRPC 0.3 has no table of errors. These are the statuses that its SDKs write, and those that they read."""

import pytest

from gateway.protocol.dialects import GRPC_03, GRPC_10
from gateway.protocol.errors import AgentError
from gateway.protocol.grpc.status import Status, read_status, write_status
from gateway.protocol.operations import CANCEL, EXTENDED_CARD, PUSH_LIST, SEND


@pytest.mark.parametrize(
    ("operation", "name", "text", "code"),
    [
        # Python
        (CANCEL, "UNIMPLEMENTED", "TaskNotCancelableError: Task cannot be canceled", -32002),
        (PUSH_LIST, "UNIMPLEMENTED", "Unexpected <class 'NotImplementedError'>: Method not implemented!", -32004),
        # JS
        (CANCEL, "FAILED_PRECONDITION", "Task not cancelable: t-1", -32002),
        (SEND, "UNIMPLEMENTED", "Push Notification is not supported", -32003),
        (SEND, "UNIMPLEMENTED", "Unsupported operation: send", -32004),
        (EXTENDED_CARD, "FAILED_PRECONDITION", "Extended card not configured.", -32007),
        # Go
        (CANCEL, "FAILED_PRECONDITION", "failed to cancel: task cannot be canceled", -32002),
        (SEND, "UNIMPLEMENTED", "push notification not supported", -32003),
        (CANCEL, "UNIMPLEMENTED", "this operation is not supported", -32004),
        (SEND, "INVALID_ARGUMENT", "incompatible content types", -32005),
        (SEND, "INTERNAL", "invalid agent response", -32006),
        (EXTENDED_CARD, "NOT_FOUND", "extended card not configured", -32007),
    ],
)
def test_error_of_an_agent_keeps_its_type(operation, name, text, code):
    assert read_status(Status(name, text), operation).code == code


@pytest.mark.parametrize(
    ("code", "in_03", "in_10"),
    [
        (-32001, "NOT_FOUND", "NOT_FOUND"),
        (-32002, "FAILED_PRECONDITION", "FAILED_PRECONDITION"),
        (-32003, "UNIMPLEMENTED", "FAILED_PRECONDITION"),
        (-32004, "UNIMPLEMENTED", "FAILED_PRECONDITION"),
        (-32007, "FAILED_PRECONDITION", "FAILED_PRECONDITION"),
    ],
)
def test_client_gets_the_status_by_which_it_types_the_error(code, in_03, in_10):
    error = AgentError(code, "No.")
    assert (write_status(error, GRPC_03).name, write_status(error, GRPC_10).name) == (in_03, in_10)
