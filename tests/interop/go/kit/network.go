package kit

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// Network holds a client's connections. It refuses other addresses than those under test, because a card that points
// past the gateway would otherwise pass for nothing.
type Network struct {
	base string
	// GRPCAddress is the only gRPC address allowed, if there is one.
	GRPCAddress string
	// GRPCAgent is the name by which a client of 0.3 asks for the agent at GRPCAddress.
	GRPCAgent string
}

// Web returns the client for HTTP.
func (n Network) Web() *http.Client {
	return &http.Client{Transport: n}
}

// DialOptions returns the options for gRPC.
func (n Network) DialOptions() []grpc.DialOption {
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		if err := n.check(address); err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dial)}
	if n.GRPCAgent != "" {
		options = append(options, grpc.WithPerRPCCredentials(agentName(n.GRPCAgent)))
	}
	return options
}

func (n Network) check(address string) error {
	if !strings.Contains(address, "://") {
		if n.GRPCAddress != "" && address != n.GRPCAddress {
			return fmt.Errorf("%s is not %s", address, n.GRPCAddress)
		}
	} else if !strings.HasPrefix(address+"/", under(n.base)) {
		return fmt.Errorf("%s is not under %s", address, n.base)
	}
	return nil
}

func (n Network) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := n.check(request.URL.String()); err != nil {
		return nil, err
	}
	return http.DefaultTransport.RoundTrip(request)
}

func under(base string) string {
	return strings.TrimRight(base, "/") + "/"
}

// agentName adds the metadata that names the agent to every call.
type agentName string

func (name agentName) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"a2a-gateway-agent": string(name)}, nil
}

func (agentName) RequireTransportSecurity() bool { return false }
