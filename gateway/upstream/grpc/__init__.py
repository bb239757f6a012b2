"""Calls agents over gRPC. Importing these modules loads grpcio and protobuf."""
