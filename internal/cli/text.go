package cli

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// printable returns text as it is if that is safe and unambiguous in a line of
// output, and else as a quoted Go string. Keys and values come from other
// people, and must not steer the reader's terminal.
func printable(text string) string {
	if strings.HasPrefix(text, `"`) || !plain(text) {
		return strconv.Quote(text)
	}
	return text
}

// printableLines escapes all that is unsafe in text, but for tabs and newlines.
func printableLines(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		_, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if char != "\n" && char != "\t" && !plain(char) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
		text = text[size:]
	}
	return out.String()
}

func plain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) })
}
