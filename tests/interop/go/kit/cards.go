package kit

import "github.com/a2aproject/a2a-go/v2/a2a"

// TokenURL belongs to the secured card's OAuth scheme. Nothing calls it.
const TokenURL = "https://auth.example/token"

var (
	// Scopes are those of the secured card's OAuth scheme, with their descriptions.
	Scopes = map[string]string{"read": "Read", "write": "Write"}
	// Requirements are the secured card's two alternatives, one without scopes and one with them.
	Requirements = a2a.SecurityRequirementsOptions{{"bearer": {}}, {"oauth": {"read", "write"}}}
)

// Cards are the three cards of an agent.
type Cards struct {
	Public, Extended, Secured *a2a.AgentCard
}

// NewCards describes an agent that has this one interface.
func NewCards(name string, endpoint *a2a.AgentInterface) Cards {
	card := func(skills ...string) *a2a.AgentCard {
		card := &a2a.AgentCard{
			Name:                name,
			Description:         "Interop test agent",
			Version:             "1.0.0",
			SupportedInterfaces: []*a2a.AgentInterface{endpoint},
			Capabilities:        a2a.AgentCapabilities{Streaming: true, PushNotifications: true, ExtendedAgentCard: true},
			DefaultInputModes:   []string{"*/*"},
			DefaultOutputModes:  []string{"*/*"},
		}
		for _, id := range skills {
			card.Skills = append(card.Skills, a2a.AgentSkill{ID: id, Name: id, Description: id, Tags: []string{"test"}})
		}
		return card
	}
	secured := card("echo")
	secured.SecurityRequirements = Requirements
	secured.SecuritySchemes = a2a.NamedSecuritySchemes{
		"bearer": a2a.HTTPAuthSecurityScheme{Scheme: "bearer"},
		"oauth":  a2a.OAuth2SecurityScheme{Flows: a2a.ClientCredentialsOAuthFlow{TokenURL: TokenURL, Scopes: Scopes}},
	}
	return Cards{Public: card("echo"), Extended: card("echo", "extended"), Secured: secured}
}
