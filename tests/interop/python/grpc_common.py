"""The gRPC server and channels of both generations. Only peers on that binding import this."""

import grpc
import uvicorn
from common import HOST, check_endpoints


async def serve(port, make_app):
    """Serve gRPC on any free port, and the cards on `port`. `make_app` is given the gRPC address and server."""
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    app = make_app(f"{HOST}:{server.add_insecure_port(f'{HOST}:0')}", server)
    await server.start()
    await uvicorn.Server(uvicorn.Config(app, host=HOST, port=port, log_level="warning")).serve()


class Naming:
    """Adds the metadata that names the agent to the gateway."""

    def __init__(self, agent):
        self.agent = agent

    async def intercept(self, continuation, details, request):
        metadata = grpc.aio.Metadata(*details.metadata or (), ("a2a-gateway-agent", self.agent))
        return await continuation(details._replace(metadata=metadata), request)


# A channel gives each interceptor only one kind of call.
class NamingCalls(Naming, grpc.aio.UnaryUnaryClientInterceptor):
    intercept_unary_unary = Naming.intercept


class NamingStreams(Naming, grpc.aio.UnaryStreamClientInterceptor):
    intercept_unary_stream = Naming.intercept


def channel(args, address):
    check_endpoints(args, [address])
    interceptors = [NamingCalls(args.grpc_agent), NamingStreams(args.grpc_agent)] if args.grpc_agent else None
    return grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)], interceptors=interceptors)
