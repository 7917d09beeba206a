package client

import (
	"cmp"
	"os"
	"strings"
	"unicode"
)

// FromEnv returns the settings that the latchkey command takes from its environment:
// LATCHKEY_ENDPOINTS, with commas or spaces between its entries, LATCHKEY_TOKEN,
// LATCHKEY_CA_FILE, LATCHKEY_CERT_FILE and LATCHKEY_KEY_FILE.
func FromEnv() Config {
	endpoints := cmp.Or(strings.TrimSpace(os.Getenv("LATCHKEY_ENDPOINTS")), defaultEndpoint)
	return Config{
		Endpoints: strings.FieldsFunc(endpoints, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }),
		Token:     os.Getenv("LATCHKEY_TOKEN"),
		CAFile:    os.Getenv("LATCHKEY_CA_FILE"),
		CertFile:  os.Getenv("LATCHKEY_CERT_FILE"),
		KeyFile:   os.Getenv("LATCHKEY_KEY_FILE"),
	}
}
