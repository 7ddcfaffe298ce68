package command

import "unicode/utf8"

// Text is s in valid UTF-8: each byte that is not is written as \xNN.
func Text(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	const digits = "0123456789abcdef"
	text := make([]byte, 0, 2*len(s))
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			text = append(text, '\\', 'x', digits[s[0]>>4], digits[s[0]&15])
		} else {
			text = append(text, s[:size]...)
		}
		s = s[size:]
	}
	return string(text)
}

// Clip is at most limit bytes from the start of s. It splits no character.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for end := limit; end >= max(0, limit-utf8.UTFMax+1); end-- {
		if utf8.RuneStart(s[end]) {
			return s[:end]
		}
	}
	return s[:limit]
}
