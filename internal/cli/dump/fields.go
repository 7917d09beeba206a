package dump

import "unicode/utf8"

// KeyJSON is a key as Latchkey's JSON carries it. Embed it in an object.
type KeyJSON struct {
	TextKey   string `json:"key,omitempty"`
	BinaryKey []byte `json:"key_base64,omitempty"`
}

// KeyOf gives a key as text if it is that, and else in base64.
func KeyOf(key string) KeyJSON {
	if utf8.ValidString(key) {
		return KeyJSON{TextKey: key}
	}
	return KeyJSON{BinaryKey: []byte(key)}
}

// ValueJSON is the same for a value.
type ValueJSON struct {
	Text   *string `json:"value,omitempty"`
	Binary []byte  `json:"value_base64,omitempty"`
}

// ValueOf is like KeyOf.
func ValueOf(value []byte) ValueJSON {
	if utf8.Valid(value) {
		return ValueJSON{Text: new(string(value))}
	}
	return ValueJSON{Binary: value}
}
