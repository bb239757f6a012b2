"""Imports grpcio, which reads these variables only once, as it loads. Every other module takes it from here."""

import os

# grpcio would write lines of its own to standard error, among the log's.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
# It would also bypass a proxy that the gateway has chosen if `no_proxy` lists the host, and then resolve names itself.
os.environ["no_grpc_proxy"] = "none.invalid"  # noqa: SIM112

import grpc
import grpc.aio

__all__ = ["FLOW_CONTROL", "grpc"]

FLOW_CONTROL = (("grpc.http2.bdp_probe", 0),)
"""Without this, grpcio buffers 5 MB for each stalled reader."""
