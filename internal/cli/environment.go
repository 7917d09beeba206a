package cli

import (
	"cmp"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/latchkey-kv/latchkey/internal/config"
)

const (
	variablePrefix = "LATCHKEY_"
	configVariable = "LATCHKEY_CONFIG"
)

// commandVariables are no settings, but other commands read or set them.
var commandVariables = []string{
	configVariable, "LATCHKEY_ENDPOINTS", "LATCHKEY_TOKEN", "LATCHKEY_CA_FILE", "LATCHKEY_CERT_FILE", "LATCHKEY_KEY_FILE",
	"LATCHKEY_LOCK_NAME", "LATCHKEY_LOCK_TOKEN", revisionVariable,
}

// serviceLink matches the variables that Kubernetes gives a pod for each service
// whose name begins with latchkey. Only its value tells its LATCHKEY_HTTP_PORT from
// a user's guess at a setting.
var serviceLink = regexp.MustCompile(`^\w+_(SERVICE_(HOST|PORT(_\w+)?)=|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=|PORT=(tcp|udp|sctp)://)`)

// configPath returns the config file that the flag --config names, or else the environment.
func configPath(flag string) string { return cmp.Or(flag, os.Getenv(configVariable)) }

// warnOfUnknownVariables names those that look like settings and are none. It never
// shows a value, which may be a secret.
func warnOfUnknownVariables(log *slog.Logger) {
	settings := config.Variables()
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(entry, "=")
		known := slices.Contains(settings, name) || slices.Contains(commandVariables, name) || serviceLink.MatchString(entry)
		if !known && value != "" && strings.HasPrefix(strings.ToUpper(name), variablePrefix) {
			log.Warn("this variable names no setting, and is ignored", "variable", name, "similar", closest(strings.ToUpper(name), settings))
		}
	}
}

// closest returns the choices that begin most nearly as name does.
func closest(name string, choices []string) []string {
	byShared := make(map[int][]string)
	for _, choice := range choices {
		shared := 0
		for shared < min(len(name), len(choice)) && name[shared] == choice[shared] {
			shared++
		}
		byShared[shared] = append(byShared[shared], choice)
	}
	return byShared[slices.Max(slices.Collect(maps.Keys(byShared)))]
}
