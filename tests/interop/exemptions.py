"""What cannot pass, because an SDK cannot do it at all.

A difference that a gateway could even out does not belong here; the gateway must even it out.
"""

from tests.interop.verdict import Exemption

# The fields are the clients, the agents, the scenarios and the cause.
EXEMPTIONS = [
    Exemption("*03-* but go03-rest", "*", "list_tasks", "0.3 has no call to list tasks"),
    Exemption("*", "*0[23]-* but go03-rest", "list_tasks", "0.3 has no call to list tasks"),
    Exemption("*1-*", "go03-rest", "list_tasks", "the agent cannot say how many tasks there are"),
    Exemption("*03-*", "*", "subscribe_snapshot history_zero", "only 1.0 promises these"),
    Exemption("*03-* but go03-*", "*", "data_values", "a data part of 0.3 holds only an object"),
    Exemption("go03-rest", "* but go03-rest", "data_values", "the client cannot unwrap a value that 0.3 had to wrap"),
    Exemption("js03-rest js03-grpc", "*", "part_details", "the client drops file names and part metadata"),
    Exemption("*", "js03-rest js03-grpc", "part_details", "the agent drops file names and part metadata"),
    Exemption("*", "js03-rest js03-grpc", "data_values", "the agent drops the metadata that marks a wrapped value"),
    Exemption("js03-grpc", "*", "reply task stream_reply", "the client cannot send null in data"),
    Exemption("*", "js03-grpc", "reply task stream_reply", "the agent reads null in data as 0"),
    Exemption("go1-grpc", "*", "data_values", "the client sends only an object as data"),
    Exemption("*", "go1-grpc", "data_values", "the agent reads any data but an object as {}"),
    Exemption("*", "py03-rest py03-grpc", "push_list push_delete", "the agent cannot list or delete push configs"),
    Exemption("*", "py03-rest py03-grpc", "push_get_by_id", "the agent can get only the first push config"),
    Exemption("*", "py02-*", "cancel subscribe subscribe_snapshot", "the agent cannot answer before the task is over"),
    Exemption("py1-*", "js1-* *go1-* but *-grpc", "data_values", "the agent cannot read a null data part"),
    Exemption("java1-*", "*", "data_values", "the client cannot send a null data part"),
    Exemption("java03-rest", "*", "get_history", "the client cannot send a historyLength below 10"),
    Exemption("java03-rest", "*", "reply task part_details stream_reply", "the client cannot read null or {} in data"),
    Exemption("*", "java03-rest", "reply task part_details stream_reply", "the agent cannot read null or {} in data"),
    Exemption("*", "java03-rest", "data_values", "the agent refuses the part metadata that marks a wrapped value"),
    Exemption("js*", "java03-*", "push_delivery", "the agent cannot take a push config in a first blocking send"),
    Exemption("java1-*", "*", "push_*", "the pre-release reads a push config only in the shape of a draft of 1.0"),
    Exemption(
        "java1-*",
        "*1-*",
        "cancel subscribe subscribe_snapshot",
        "the pre-release cannot ask an agent of 1.0 not to wait",
    ),
    Exemption(
        "*03-rest but java03-*",
        "java03-rest",
        "get_history",
        "the agent ignores historyLength, unless normalize is set",
    ),
    Exemption(
        "*03-rest but go03-*",
        "go03-rest",
        "stream_ask",
        "the agent omits final at input-required, unless normalize is set",
    ),
]
