// The gRPC server and call options of both generations. Only peers on that binding import this.
import { promisify } from 'node:util';
import * as grpc from '@grpc/grpc-js';
import { HOST } from './common.mjs';

process.env.no_grpc_proxy = HOST;

/** Bind any free port. Return its address, and a function that serves a request handler there with the SDK's module. */
export async function bind() {
  const server = new grpc.Server();
  const port = await promisify(server.bindAsync.bind(server))(`${HOST}:0`, grpc.ServerCredentials.createInsecure());
  const serve = ({ A2AService, UserBuilder, grpcService }, requestHandler) =>
    server.addService(A2AService, grpcService({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
  return { address: `${HOST}:${port}`, serve };
}

/** Call options that name the agent to the gateway. */
export function naming(agent) {
  const start = (metadata, listener, next) => {
    metadata.set('a2a-gateway-agent', agent);
    next(metadata, listener);
  };
  return { interceptors: [(options, nextCall) => new grpc.InterceptingCall(nextCall(options), { start })] };
}
