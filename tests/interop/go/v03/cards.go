package main

import (
	"encoding/json"

	old "github.com/a2aproject/a2a-go/a2a"
	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"interop/kit"
)

// writeCard puts one of the kit's cards in the 0.3 line's type. The SDK's conversion leaves security out.
func writeCard(card *a2a.AgentCard) *old.AgentCard {
	written := a2av0.FromV1AgentCard(card)
	if card.SecurityRequirements != nil {
		flow := &old.ClientCredentialsOAuthFlow{TokenURL: kit.TokenURL, Scopes: kit.Scopes}
		written.Security = []old.SecurityRequirements{{"bearer": {}}, {"oauth": {"read", "write"}}}
		written.SecuritySchemes = old.NamedSecuritySchemes{
			"bearer": old.HTTPAuthSecurityScheme{Scheme: "bearer"},
			"oauth":  old.OAuth2SecurityScheme{Flows: old.OAuthFlows{ClientCredentials: flow}},
		}
	}
	return written
}

// readCard converts a card that the 0.3 line has read. It goes by way of JSON, which keeps skills and security.
func readCard(card *old.AgentCard, err error) (*a2a.AgentCard, error) {
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(card)
	if err != nil {
		return nil, err
	}
	return a2av0.NewAgentCardParser()(text)
}
