package kit

import (
	"encoding/json"
	"errors"
	"fmt"
)

func check(condition bool, format string, values ...any) {
	if !condition {
		panic(fmt.Sprintf(format, values...))
	}
}

func must(err error) {
	check(err == nil, "%v", err)
}

func got[T any](value T, err error) T {
	must(err)
	return value
}

// same compares two values by their JSON forms.
func same(actual, expected any, what string) {
	left, right := string(got(json.Marshal(actual))), string(got(json.Marshal(expected)))
	check(left == right, "%s: expected %s, got %s", what, right, left)
}

func as[T any](value any) T {
	typed, ok := value.(T)
	check(ok, "expected %T, got %T", typed, value)
	return typed
}

func failsWith(err, expected error) {
	check(err != nil, "expected the error %q, got success", expected)
	check(errors.Is(err, expected), "expected the error %q, got another type: %v", expected, err)
}
