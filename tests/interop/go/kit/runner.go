package kit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"
)

// This is shorter than the slow task, so a send that blocks on it fails.
const scenarioTimeout = 8 * time.Second

type result struct {
	Scenario string `json:"scenario"`
	OK       bool   `json:"ok"`
	Detail   string `json:"detail"`
}

// runScenarios prints one JSON line for each scenario. Each has its own card and client, so failures do not cascade.
func runScenarios(sdk SDK, args options) error {
	known := maps.Clone(standard)
	maps.Copy(known, extra)
	names := args["only"]
	if _, all := args["extra"]; names == nil && all {
		names = slices.Sorted(maps.Keys(known))
	} else if names == nil {
		names = slices.Sorted(maps.Keys(standard))
	}
	for _, name := range slices.Concat(names, args["skip"]) {
		if known[name] == nil {
			usage(fmt.Sprintf("unknown scenario %s; choose from %v", name, slices.Sorted(maps.Keys(known))))
		}
	}
	hook, err := listenForPushes(args.optional("webhook-port", "0"))
	if err != nil {
		return err
	}
	base := args.required("url")
	fresh := session{sdk: sdk, base: base, securedBase: args.optional("secured-url", under(base)+"secured/"), hook: hook}
	fresh.grpcAddress, fresh.grpcAgent = args.optional("grpc-address", ""), args.optional("grpc-agent", "")
	for _, name := range names {
		if slices.Contains(args["skip"], name) {
			continue
		}
		outcome := result{Scenario: name, OK: true}
		if problem := attempt(fresh, known[name]); problem != nil {
			outcome.OK, outcome.Detail = false, fmt.Sprintf("%.500s", fmt.Sprint(problem))
			err = errors.New("a scenario failed")
		}
		must(json.NewEncoder(os.Stdout).Encode(outcome))
	}
	return err
}

// attempt returns what the scenario panicked with, which is how its checks fail.
func attempt(s session, scenario func(*session)) (problem any) {
	ctx, stop := context.WithTimeout(context.Background(), scenarioTimeout)
	defer stop()
	defer func() { problem = recover() }()
	s.ctx = ctx
	// How the SDK finds the card is part of what is tested.
	s.card, s.client = s.connect(s.base, "")
	scenario(&s)
	return nil
}
