"""The messages and errors of the gRPC binding, as proto JSON. Importing these modules loads protobuf."""
