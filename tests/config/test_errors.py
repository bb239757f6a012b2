"""Broken configs, each with its exact message. None repeats a secret."""

import pytest

from gateway.config.errors import ConfigError
from gateway.config.loading import load_settings

QUOTES = 'a value that starts with *, & or ! needs quotes, as in "*.svc"'
OAUTH2 = "oauth2: {token_url: 'https://a.example', client_id: a, client_secret: s3cret}"

BROKEN = {
    # YAML
    "- a": "FILE must hold a mapping of settings, such as `listen: 127.0.0.1:8080`",
    "listen: 1\nlisten: 2": 'line 2: "listen" is given twice',
    "internal: [*.svc]": f"FILE is not YAML at line 1, column 13: {QUOTES}",
    "callers: {a: {key: *s3cret}}": f"FILE is not YAML at line 1, column 20: {QUOTES}",
    "callers:\n  a:\n    key: !s3cret": f"FILE is not YAML at line 3, column 10: {QUOTES}",
    "listen: !!int s3cret": f"FILE is not YAML at line 1, column 9: {QUOTES}",
    "listen: !!map s3cret": "FILE is not YAML at line 1, column 9: expected a mapping node, but found scalar",
    "proxy: s3cret: x": "FILE is not YAML at line 1, column 14: mapping values are not allowed here",
    "a: 1\n---\nb: 2": "FILE is not YAML at line 2, column 1: expected a single document in the stream, "
    "but found another document",
    "listen: \udcff": "FILE is not UTF-8 text",
    "deny: &a [*a]": "FILE is nested too deeply, or refers to itself",
    "agents:\n  a:\n\xa0\xa0\xa0proxy: b": "FILE has a no-break space in line 3; replace it with a plain space",
    "listen:\xa080": "FILE has a no-break space in line 1; replace it with a plain space",
    # Keys
    "lisen: 1": 'unknown key "lisen"; did you mean "listen"?',
    "agents: {a: {header: {}}}": 'agents.a: unknown key "header"; did you mean "headers"?',
    "agents: {a: {tls: {zzz: 1}}}": 'agents.a.tls: unknown key "zzz"; the keys are ca_file, cert_file, key_file',
    "callers: {a: {key:s3cret}}": 'callers.a: unknown key "key:..."; the keys are key, agents, rate_limit, '
    "rest03_bytes",
    "log_calls: true\nLog-Calls: false": '"log_calls" and "Log-Calls" are the same key',
    "agents: {a.example: {}, A.Example.: {}}": 'agents: "a.example" and "A.Example." are the same agent',
    "agents: {'https://a.example': {}}": "agents.https://a.example: it is not of the form host[:port][/path], "
    "with no scheme",
    # Values
    "listen: 0.0.0.0": "listen: it must be HOST:PORT, such as 127.0.0.1:8080",
    "listen: 127.0.0.1:65536": "listen: it must be HOST:PORT, such as 127.0.0.1:8080",
    "listen: http://127.0.0.1:8080": "listen: it must be HOST:PORT, such as 127.0.0.1:8080",
    "listen: [a]": "listen: it must be a single value, not a list or a mapping",
    "public_url: a.example": "public_url: it does not start with https:// or http:// and a host",
    "proxy: https://u:s3cret@a.example": "proxy: a proxy is reached over http://, and tunnels TLS to the agent",
    "rate_limit_store: memcached://s3cret": "rate_limit_store: it must be a URL such as valkey://host:6379/0 "
    "(also valkeys, redis, rediss)",
    "log_format: xml": "log_format: it must be 'auto', 'json' or 'text'",
    "log_calls: maybe\nlimits: 5": "log_calls: it must be true or false\nlimits: it must be a mapping",
    "agents: [a]": "agents: it must be a mapping",
    "deny: {a: b}": "deny: it must be a list",
    "allow:": '"allow" is empty; write [] for none, or leave the key out for all',
    "internal: [10.0.0.0/33]": "internal.0: it is no valid IP address or CIDR",
    "internal: [a, '10.0.*']": "internal.1: a glob also matches names such as 10.0.example.com; "
    "write a CIDR such as 10.0.0.0/8",
    "internal: ['ftp://a']": "internal.0: it takes https:// or no scheme",
    "internal: [a.svc/x]": "internal.0: it names hosts, and can have no path",
    "deny: ['a.example/*']": "deny.0: a path takes no glob: it covers the paths below it by itself",
    "deny: ['*.a b']": "deny.0: it is no valid glob of host names",
    "limits: {max_calls: 0}": "limits.max_calls: it must be more than 0",
    "limits: {max_body_bytes: 32MiB}": "limits.max_body_bytes: it must be a whole number, with no unit",
    "limits: {drain_seconds: 25s}": "limits.drain_seconds: it must be a number, with no unit",
    "limits: {drain_seconds: -1}": "limits.drain_seconds: it must be at least 0",
    "limits: {max_json_depth: 241}": "limits.max_json_depth: it must be at most 240",
    "limits: {call_timeout_seconds: inf}": "limits.call_timeout_seconds: it must be at most 604800",
    # Callers
    "callers: {a: }": "callers.a.key: it is required",
    "callers: {a: {key: s3cret}, b: {key: s3cret}}": 'callers: "a" and "b" have the same key',
    "callers: {a: {key: k, agents: }}": 'callers.a: "agents" is empty; write [] for none, or leave the key out for all',
    "callers: {a: {key: k, rate_limit: 100}}": "callers.a.rate_limit: it must be a rate such as 100/second, "
    "600/minute, 60/hour or 1000/day",
    # References
    "callers: {a: {key: '${NOT_SET_HERE}'}}": "callers.a.key: the variable NOT_SET_HERE is not set, or is empty",
    "callers: {a: {key: '${KEY:-s3cret}'}}": "callers.a.key: a reference is written ${NAME}, with no default",
    "callers: {a: {key: 'file:gone'}}": "callers.a.key: FOLDER/gone cannot be read: No such file or directory",
    "callers: {a: {key: 'file:binary'}}": "callers.a.key: FOLDER/binary is not UTF-8 text",
    'callers: {a: {key: "s3cret\\nx"}}': "callers.a.key: it is empty, or holds a line break or another "
    "control character",
    # The push relay
    "push_relay: {url: 'https://a'}": "push_relay.keys: it is required",
    **dict.fromkeys(
        (f"push_relay: {{url: 'https://a', keys: [{keys}]}}" for keys in ("", "s" * 31, f"{'s' * 32}, s3cret")),
        "push_relay.keys: give at least one key, each of 32 characters or more",
    ),
    f"push_relay: {{keys: {'s' * 32}}}": "push_relay needs url, or else public_url: it is where agents reach the relay",
    "push_relay: {keys:s3cret}": 'push_relay: unknown key "keys:..."; did you mean "keys"?',
    "agents: {a: {push: relay}}": "an agent has push: relay, which needs push_relay",
    # gRPC
    "grpc_agent: a": "grpc_agent and grpc_public_address need grpc_listen",
    **dict.fromkeys(
        (
            f"grpc_public_address: '{text}'"
            for text in ("443", ":443", "0.0.0.0:443", "[::]:1", "a:0", "a", "https://a:1")
        ),
        "grpc_public_address: it must be the HOST:PORT that callers connect to, such as gateway.example.com:443",
    ),
    # Agents
    "agents: {a: {dialect: grpc}}": "agents.a.dialect: it must be one of jsonrpc-0.3, rest-0.3, jsonrpc-1.0, rest-1.0, "
    "grpc-0.3, grpc-1.0",
    "agents: {a: {card_file: gone}}": "agents.a.card_file: FOLDER/gone is not a file",
    "agents: {a: {card_file: [a: b]}}": "agents.a.card_file: it must be the path of a file",
    "agents: {a: {card_file: binary, card_url: 'http://a'}}": "agents.a: give card_url or card_file, not both",
    "agents: {a: {tls: {key_file: binary}}}": "agents.a.tls: key_file needs cert_file",
    "agents: {a: {headers: a}}": "agents.a.headers: it must be a mapping",
    "agents: {a: {headers: {X-A: }}}": "agents.a.headers.X-A: it is empty",
    "agents: {a: {headers: {X-A:s3cret}}}": 'agents.a.headers: "X-A:..." is no valid header name',
    "agents: {a: {headers: {X-A: 1, x-a: 2}}}": 'agents.a.headers: "X-A" and "x-a" are the same header',
    "agents: {a: {headers: {Host: b}}}": "agents.a.headers: the gateway sets Host itself",
    f"agents: {{a: {{{OAUTH2}, headers: {{Authorization: b}}}}}}": "agents.a: give oauth2 or an Authorization header, "
    "not both",
    **{
        f"agents: {{'{name}': {{{entry}}}}}": f'agents: "{name}" is a pattern, and {what} can only be given to an '
        "exact address"
        for name, entry, what in [
            ("*.svc", "headers: {X-A: s3cret}", "headers"),
            ("*.svc", "card_headers: {X-A: s3cret}", "card_headers"),
            ("10.0.0.0/8", OAUTH2, "oauth2"),
            ("*.svc", "tls: {cert_file: binary}", "tls.cert_file"),
            ("*.svc", "endpoint: 'http://u:s3cret@a'", "endpoint"),
            ("*", "url: 'http://a'", "url, card_url or card_file"),
        ]
    },
}


@pytest.mark.parametrize("text", BROKEN)
def test_broken_config(text, tmp_path):
    (file := tmp_path / "gateway.yaml").write_text(text, errors="surrogateescape")
    (tmp_path / "binary").write_bytes(b"\xff\xfe")
    with pytest.raises(ConfigError) as raised:
        load_settings(file)
    assert str(raised.value).replace(str(file), "FILE").replace(str(tmp_path), "FOLDER") == BROKEN[text]
