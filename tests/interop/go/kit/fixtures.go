// Package kit holds what the Go agents and clients of every SDK line share. It works in the types of the 1.0 line.
package kit

import (
	"crypto/sha256"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

const (
	host        = "127.0.0.1"
	missingTask = "00000000-0000-4000-8000-000000000000"
	pushToken   = "token-1"
)

var (
	chunks = []string{"one ", "two ", "three"}
	// Neither file is valid UTF-8, and their base64 forms have '+', '/' and padding.
	clientFile = []byte("\x00\xfb\xef\xbe\xff\xff\xfe binary")
	agentFile  = []byte("\xfb\xff\xbf\x00\x80 from the agent")
	// These keys look like protocol fields, and a translator must leave them alone.
	metadata = map[string]any{"trace_id": "t-1", "parts": map[string]any{"state": "TASK_STATE_WORKING"}}
	data     = map[string]any{
		"kind":       "text",
		"snake_case": []any{1, 2.5, nil, true},
		"nested":     map[string]any{"role": "user", "empty": map[string]any{}},
	}
)

func digest(content []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(content))
}

func filePart(content []byte) *a2a.Part {
	return &a2a.Part{Content: a2a.Raw(content), MediaType: "application/octet-stream"}
}

// richParts returns one part of each kind. With details, they also have file names and metadata.
func richParts(details bool) []*a2a.Part {
	// U+2028 breaks SSE parsers that split on Unicode line ends, and the newline tests framing.
	text := a2a.NewTextPart("héllo 世界 🙂\u2028second\nthird")
	blob := filePart(clientFile)
	report := a2a.NewFileURLPart("https://files.example/report.pdf?a=1&b=%20", "application/pdf")
	if details {
		text.Metadata, blob.Filename, report.Filename = map[string]any{"lang": "mixed"}, "blöb.bin", "report.pdf"
	}
	return []*a2a.Part{text, blob, report, a2a.NewDataPart(data)}
}
